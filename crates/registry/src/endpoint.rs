//! One resource in one version, ready to serve.

use std::sync::Arc;

use pintle_object::resource::{Resource, Verbs};
use pintle_object::schema::Shared;
use pintle_object::{ApiError, GroupName, Str, Value};
use pintle_storage::{Backend, Collection, Item, Layout, Revision};
use pintle_types::Object;

use crate::action::Mounted;
use crate::codec::Codec;
use crate::metadata::Scope;
use crate::{Encoded, Kind, Result};

pub(crate) const SCALE: &str = "scale";

pub struct Endpoint {
    pub resource: Shared<Resource>,
    pub(crate) stored: Option<Stored>,
    /// By subresource; the empty name is the resource itself.
    pub(crate) actions: Vec<(Str, Mounted)>,
}

/// A resource whose objects are kept.
pub struct Stored {
    pub resource: Shared<Resource>,
    pub kind: Arc<dyn Kind>,
    pub(crate) codec: Arc<Codec>,
    pub(crate) objects: Arc<Collection>,
}

impl Endpoint {
    /// What can be done to the resource, or to a subresource of it. `None` if that is not served.
    pub fn verbs(&self, subresource: &str) -> Option<Verbs> {
        let served = self.action(subresource).is_some()
            || self.stored.as_ref().is_some_and(|stored| {
                stored.kind.ignored(subresource).is_some()
                    || (subresource == SCALE && stored.kind.replicas_path().is_some())
            });
        let listed = || self.resource.subresource(subresource).map(|each| each.verbs);
        if subresource.is_empty() { Some(self.resource.verbs) } else { listed() }.filter(|_| served)
    }

    /// Whether replies about the resource, or a subresource of it, can be tables.
    pub fn has_tables(&self, subresource: &str) -> bool {
        self.stored.as_ref().is_some_and(|stored| subresource == SCALE || stored.kind.ignored(subresource).is_some())
    }

    pub fn deprecation(&self) -> Option<&str> {
        self.stored.as_ref()?.kind.traits().deprecation
    }

    pub fn stored(&self) -> Result<&Stored> {
        self.stored.as_ref().ok_or_else(|| ApiError::method_not_supported(&self.resource.group_resource(), "storage"))
    }

    pub(crate) fn action(&self, subresource: &str) -> Option<&Mounted> {
        self.actions.iter().find(|(name, _)| name == subresource).map(|(_, action)| action)
    }
}

impl Stored {
    /// `None` if the resource has no place in the store. `root` is what all keys begin with.
    pub(crate) fn new(
        resource: Shared<Resource>,
        kind: Arc<dyn Kind>,
        backend: &Arc<dyn Backend>,
        root: &str,
    ) -> Option<Stored> {
        let codec = Arc::new(Codec { kind: kind.clone(), layout: resource.storage.clone()? });
        let folder = format!("{root}/{}/", codec.layout.prefix).into();
        let layout = Layout { folder, namespaced: resource.namespaced, lifetime: kind.lifetime() };
        let objects = Collection::new(backend.clone(), codec.clone(), layout);
        Some(Stored { resource, kind, codec, objects })
    }

    pub fn tree(&self, item: &Item) -> Result<Value> {
        self.codec.tree(item)
    }

    pub fn object(&self, item: &Item) -> Result<Box<dyn Object>> {
        self.codec.object(item)
    }

    pub fn encoded(&self, item: &Item) -> Encoded {
        let shape = self.kind.shape();
        let (api_version, kind) = (shape.api_version.clone(), shape.kind.clone());
        Encoded { api_version, kind, schema: shape.schema.clone(), message: item.body.clone() }
    }

    /// The item as a deletion at `revision` shows it.
    pub fn restamped(&self, item: &Item, revision: Revision) -> Arc<Item> {
        item.restamped(&*self.codec, revision)
    }

    /// The resource, as errors name it.
    pub fn what(&self) -> GroupName {
        self.resource.group_resource()
    }

    pub(crate) fn scope(&self) -> Scope {
        if self.resource.namespaced { Scope::Namespaced } else { Scope::Cluster }
    }
}
