//! The plain kinds that are stored in an older version than the one served.

use pintle_registry::{Version, Versions};
use pintle_types::apiextensions::{v1, v1beta1};
use pintle_types::{Typed, resource};

pub struct Older;

macro_rules! alike {
    ($group:ident::$version:ident, $api_version:literal, $($kind:ident),*) => {$(
        impl Versions<$group::v1::$kind> for Older {
            const ALL: &'static [Version<$group::v1::$kind>] = &[Version::alike::<$group::$version::$kind>($api_version)];
        }
    )*};
}

alike!(resource::v1beta2, "resource.k8s.io/v1beta2", DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice);

impl Versions<v1::CustomResourceDefinition> for Older {
    const ALL: &'static [Version<v1::CustomResourceDefinition>] = &[Version {
        api_version: "apiextensions.k8s.io/v1beta1",
        schema: v1beta1::CustomResourceDefinition::schema,
        export: |definition| to_beta(definition).to_value(),
        import: |tree| from_beta(v1beta1::CustomResourceDefinition::from_value(tree)),
    }];
}

/// Whatever has the same name in both.
fn cast<A: Typed, B: Typed>(from: &A) -> B {
    B::from_value(&from.to_value())
}

/// The beta has what all versions share at the top of its spec, and its webhook's fields in the conversion.
fn to_beta(new: &v1::CustomResourceDefinition) -> v1beta1::CustomResourceDefinition {
    let mut old: v1beta1::CustomResourceDefinition = cast(new);
    let spec = &mut old.spec;
    for (old, new) in spec.versions.iter_mut().zip(&new.spec.versions) {
        for (old, new) in old.additional_printer_columns.iter_mut().zip(&new.additional_printer_columns) {
            old.json_path = new.json_path.clone();
        }
    }
    spec.version = spec.versions.first().map(|first| first.name.clone()).unwrap_or_default();
    spec.validation = hoist(&mut spec.versions, |version| &mut version.schema);
    spec.subresources = hoist(&mut spec.versions, |version| &mut version.subresources);
    spec.additional_printer_columns = hoist(&mut spec.versions, |version| &mut version.additional_printer_columns);
    spec.selectable_fields = hoist(&mut spec.versions, |version| &mut version.selectable_fields);
    spec.preserve_unknown_fields = Some(new.spec.preserve_unknown_fields);
    let webhook = new.spec.conversion.as_ref().and_then(|conversion| conversion.webhook.as_ref());
    if let (Some(conversion), Some(webhook)) = (&mut spec.conversion, webhook) {
        conversion.webhook_client_config = webhook.client_config.as_deref().map(cast).map(Box::new);
        conversion.conversion_review_versions = webhook.conversion_review_versions.clone();
    }
    old
}

/// Takes a field out of every version, if it is the same in all.
fn hoist<V, T: PartialEq + Default>(versions: &mut [V], field: fn(&mut V) -> &mut T) -> T {
    let Some((first, rest)) = versions.split_first_mut() else { return T::default() };
    if rest.iter_mut().any(|other| field(other) != field(first)) {
        return T::default();
    }
    rest.iter_mut().for_each(|other| *field(other) = T::default());
    std::mem::take(field(first))
}

fn from_beta(mut old: v1beta1::CustomResourceDefinition) -> v1::CustomResourceDefinition {
    let spec = &mut old.spec;
    if spec.versions.is_empty() && !spec.version.is_empty() {
        let name = spec.version.clone();
        spec.versions.push(v1beta1::CustomResourceDefinitionVersion {
            name,
            served: true,
            storage: true,
            ..Default::default()
        });
    }
    for version in &mut spec.versions {
        spread(&spec.validation, &mut version.schema);
        spread(&spec.subresources, &mut version.subresources);
        spread(&spec.additional_printer_columns, &mut version.additional_printer_columns);
        spread(&spec.selectable_fields, &mut version.selectable_fields);
    }
    let mut new: v1::CustomResourceDefinition = cast(&old);
    for (new, old) in new.spec.versions.iter_mut().zip(&old.spec.versions) {
        for (new, old) in new.additional_printer_columns.iter_mut().zip(&old.additional_printer_columns) {
            new.json_path = old.json_path.clone();
        }
    }
    new.spec.preserve_unknown_fields = old.spec.preserve_unknown_fields.unwrap_or(true);
    if let (Some(new), Some(old)) = (&mut new.spec.conversion, old.spec.conversion) {
        let webhook = v1::WebhookConversion {
            client_config: old.webhook_client_config.as_deref().map(cast).map(Box::new),
            conversion_review_versions: old.conversion_review_versions,
        };
        new.webhook = (webhook != Default::default()).then(|| Box::new(webhook));
    }
    new
}

fn spread<T: PartialEq + Default + Clone>(shared: &T, own: &mut T) {
    if *shared != T::default() {
        own.clone_from(shared);
    }
}
