//! All that is served, and those who have a say in it.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use pintle_object::Str;
use pintle_object::resource::Resource;
use pintle_object::schema::Shared;
use pintle_storage::Backend;
use pintle_types::{RESOURCES, TopLevel};

use crate::action::Mounted;
use crate::rules::Adapter;
use crate::{Access, Action, Admit, Authorize, Decision, Endpoint, Kind, Objects, Rulebook, Rules, Stored, User};

/// A registry under construction.
pub struct Setup {
    backend: Arc<dyn Backend>,
    root: Str,
    endpoints: Vec<(Option<TypeId>, Endpoint)>,
    admission: Vec<Box<dyn Admit>>,
}

impl Setup {
    /// `root` is what every key begins with, usually `/registry`.
    pub fn new(backend: Arc<dyn Backend>, root: &str) -> Setup {
        let root = root.trim_end_matches('/').into();
        let empty =
            |resource| (None, Endpoint { resource: Shared::Static(resource), stored: None, actions: Vec::new() });
        Setup { backend, root, endpoints: RESOURCES.iter().map(empty).collect(), admission: Vec::new() }
    }

    /// Serves a built-in kind under `rules`.
    pub fn kind<R: Rules>(&mut self, rules: R) -> &mut Self {
        self.add_kind(built_in::<R::Object>(), TypeId::of::<R::Object>(), Arc::new(Adapter::new(rules)))
    }

    /// Serves a resource that is only ever posted to, such as a review.
    pub fn action<A: Action>(&mut self, action: A) -> &mut Self {
        self.subresource::<A::Input, A>("", action)
    }

    /// Serves a subresource of `T` that is posted to.
    pub fn subresource<T: TopLevel, A: Action>(&mut self, name: &'static str, action: A) -> &mut Self {
        self.slot(built_in::<T>()).1.actions.push((Str::new_static(name), Mounted::new(action)));
        self
    }

    /// Adds a plugin to the end of the admission chain.
    pub fn admit(&mut self, plugin: Box<dyn Admit>) -> &mut Self {
        self.admission.push(plugin);
        self
    }

    pub fn finish(self, authorizer: Box<dyn Authorize>) -> Arc<Registry> {
        let mut registry = Registry {
            endpoints: Vec::new(),
            by_plural: HashMap::new(),
            by_type: HashMap::new(),
            admission: self.admission,
            authorizer,
            server: Arc::new(User { uid: crate::new_uid(), ..User::new("system:apiserver", &[User::MASTERS]) }),
            backend: self.backend,
            root: self.root,
        };
        for (type_id, endpoint) in self.endpoints.into_iter().filter(|(_, endpoint)| endpoint.verbs("").is_some()) {
            let endpoint = Arc::new(endpoint);
            registry.by_type.extend(type_id.map(|type_id| (type_id, endpoint.clone())));
            registry.by_plural.entry(endpoint.resource.plural.clone()).or_default().push(endpoint.clone());
            registry.endpoints.push(endpoint);
        }
        Arc::new(registry)
    }

    fn add_kind(&mut self, resource: &'static Resource, type_id: TypeId, kind: Arc<dyn Kind>) -> &mut Self {
        let stored = Stored::new(Shared::Static(resource), kind, &self.backend, &self.root);
        let slot = self.slot(resource);
        (slot.0, slot.1.stored) = (Some(type_id), stored);
        self
    }

    fn slot(&mut self, resource: &'static Resource) -> &mut (Option<TypeId>, Endpoint) {
        let found = self.endpoints.iter_mut().find(|(_, endpoint)| std::ptr::eq(&*endpoint.resource, resource));
        found.expect("every built-in resource has a slot")
    }
}

fn built_in<T: TopLevel>() -> &'static Resource {
    pintle_types::resource_of::<T>().expect("only the kind of a built-in resource is registered")
}

pub struct Registry {
    endpoints: Vec<Arc<Endpoint>>,
    by_plural: HashMap<Str, Vec<Arc<Endpoint>>>,
    by_type: HashMap<TypeId, Arc<Endpoint>>,
    admission: Vec<Box<dyn Admit>>,
    authorizer: Box<dyn Authorize>,
    /// The user as whom the server itself writes.
    pub(crate) server: Arc<User>,
    backend: Arc<dyn Backend>,
    root: Str,
}

impl Registry {
    /// In the order of discovery.
    pub fn endpoints(&self) -> &[Arc<Endpoint>] {
        &self.endpoints
    }

    pub fn endpoint(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Endpoint>> {
        let mut candidates = self.by_plural.get(plural)?.iter();
        candidates.find(|each| each.resource.group == group && each.resource.version == version).cloned()
    }

    /// The objects of a built-in kind, as the server itself reads and writes them.
    pub fn objects<T: TopLevel>(self: &Arc<Self>) -> Objects<T> {
        Objects::new(self.clone(), self.by_type.get(&TypeId::of::<T>()).cloned())
    }

    /// The store, for what is kept there but not served.
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    /// What every key begins with.
    pub fn root(&self) -> &str {
        &self.root
    }

    pub async fn authorize(self: &Arc<Self>, user: &User, access: &Access) -> Decision {
        if user.is_in(User::MASTERS) {
            return Decision { allowed: true, ..Decision::default() };
        }
        self.authorizer.authorize(self, user, access).await
    }

    pub async fn rules(self: &Arc<Self>, user: &User, namespace: &str) -> Rulebook {
        self.authorizer.rules(self, user, namespace).await
    }

    pub(crate) fn admission(&self) -> &[Box<dyn Admit>] {
        &self.admission
    }
}
