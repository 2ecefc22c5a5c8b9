//! What the generic code knows about a kind: the facts of its fields.
//!
//! Built-in kinds are constants, so they cost nothing at start and may refer to themselves.
//! A schema built at run time has the same form, and is freed with its last user.

use std::sync::Arc;

use crate::Str;

/// A constant, or something built at run time.
#[derive(Debug)]
pub enum Shared<T: ?Sized + 'static> {
    Static(&'static T),
    Owned(Arc<T>),
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        match self {
            Shared::Static(value) => Shared::Static(value),
            Shared::Owned(value) => Shared::Owned(value.clone()),
        }
    }
}

impl<T: ?Sized> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Shared::Static(value) => value,
            Shared::Owned(value) => value,
        }
    }
}

/// The type of a value. In a tree, bytes are base64, and quantities and times are their canonical text.
#[derive(Clone)]
pub enum Type {
    Bool,
    Int32,
    Int64,
    Float,
    String,
    Bytes,
    IntOrString,
    Quantity,
    Time,
    MicroTime,
    /// Any JSON, kept as it is.
    Any(Opaque),
    List(Shared<ListType>),
    Map(Shared<MapType>),
    Struct(Shared<Struct>),
}

/// The kinds of value whose content the schema does not describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opaque {
    /// The field set of a manager.
    FieldsV1,
    /// An embedded object.
    RawExtension,
    /// Any JSON value.
    Json,
}

pub struct ListType {
    pub item: Type,
    pub relation: ListRelation,
}

/// How server-side apply tells the items of a list apart.
pub enum ListRelation {
    /// The list is one value.
    Atomic,
    /// Items are distinct scalars.
    Set,
    /// Items are structs, identified by these fields.
    Keyed(Shared<[Str]>),
}

pub struct MapType {
    pub value: Type,
    /// Server-side apply treats the map as one value.
    pub atomic: bool,
}

pub struct Struct {
    /// The name of its OpenAPI definition, such as `io.k8s.api.core.v1.Pod`.
    pub name: Str,
    /// In the order in which JSON shows them. The fields of an embedded struct stand here as its own.
    pub fields: Shared<[Field]>,
    /// Indexes into `fields`, in the order of their names.
    pub by_name: Shared<[u16]>,
    /// Server-side apply treats the struct as one value.
    pub atomic: bool,
    /// The type of fields that `fields` does not name, if such fields are kept.
    pub others: Option<Type>,
}

impl Struct {
    pub fn field(&self, name: &str) -> Option<&Field> {
        let found = self.by_name.binary_search_by(|&index| self.fields[usize::from(index)].name.as_str().cmp(name));
        found.ok().map(|position| &self.fields[usize::from(self.by_name[position])])
    }

    /// The fields in the order of a [`crate::Map`]'s entries.
    pub fn sorted_fields(&self) -> impl Iterator<Item = &Field> {
        self.by_name.iter().map(|&index| &self.fields[usize::from(index)])
    }
}

pub struct Field {
    pub name: Str,
    pub ty: Type,
    /// Absent differs from the zero value.
    pub pointer: bool,
    /// JSON leaves out the zero value. As in Go, a struct that is no pointer never counts as empty.
    pub omit_empty: bool,
    /// The default that OpenAPI publishes, as JSON. Apply fills a list item's missing key from it.
    pub default: Option<Str>,
    pub patch: PatchStrategy,
}

/// How a strategic merge patch treats a field.
#[derive(Clone, Default)]
pub struct PatchStrategy {
    /// A list is merged, not replaced.
    pub merge: bool,
    /// A map is replaced, not merged.
    pub replace: bool,
    pub retain_keys: bool,
    /// The field that identifies the items of a merged list of structs.
    pub merge_key: Option<Str>,
}
