//! Which objects of a collection a list or a watch is about.

use pintle_object::Str;
use pintle_object::selector::LabelSelector;

use crate::Item;

/// Something of an item that a field selector can ask about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Selectable {
    Name,
    Namespace,
    /// An index into [`crate::Content::fields`].
    Field(usize),
}

impl Selectable {
    pub(crate) fn of(self, item: &Item) -> &Str {
        static EMPTY: Str = Str::new_static("");
        match self {
            Selectable::Name => &item.name,
            Selectable::Namespace => &item.namespace,
            Selectable::Field(index) => item.fields.get(index).unwrap_or(&EMPTY),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty for all namespaces.
    pub namespace: Str,
    pub labels: LabelSelector,
    /// A field, whether it must have the value or must not, and the value.
    pub fields: Vec<(Selectable, bool, Str)>,
}

impl Filter {
    pub fn namespace(namespace: &str) -> Filter {
        Filter { namespace: namespace.into(), ..Filter::default() }
    }

    pub fn matches(&self, item: &Item) -> bool {
        (self.namespace.is_empty() || self.namespace == item.namespace)
            && self.fields.iter().all(|(field, equal, value)| (field.of(item) == value) == *equal)
            && self.labels.matches_with(|key| item.label(key))
    }

    pub(crate) fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub(crate) fn exact(&self, field: Selectable) -> Option<&Str> {
        self.fields.iter().find(|(each, equal, _)| *equal && *each == field).map(|(_, _, value)| value)
    }

    /// A value that everything selected has, chosen so that little else has it.
    pub(crate) fn narrowest(&self) -> Option<(Selectable, Str)> {
        let by_name = self.exact(Selectable::Name).map(|name| (Selectable::Name, name));
        let by_field = || self.fields.iter().find(|(_, equal, _)| *equal).map(|(field, _, value)| (*field, value));
        let by_namespace = || (!self.namespace.is_empty()).then_some((Selectable::Namespace, &self.namespace));
        by_name.or_else(by_field).or_else(by_namespace).map(|(field, value)| (field, value.clone()))
    }
}
