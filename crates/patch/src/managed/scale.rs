//! Carries the ownership of the replica count between an object and its `scale` subresource.

use pintle_object::Value;

use super::owners::{self, Operation, Owner};
use crate::fields::Set;

const SCALE_VERSION: &str = "autoscaling/v1";
const SCALE_REPLICAS: &[&str] = &["spec", "replicas"];

/// The `managedFields` of the Scale: those of the parent's owners who own its replica count.
pub fn to_subresource(parent_managed_fields: &Value, replicas_path: &[&str]) -> Value {
    let (in_parent, in_scale) = (Set::of_path(replicas_path), Set::of_path(SCALE_REPLICAS));
    let owners =
        owners::stored(parent_managed_fields).into_iter().filter(|owner| owner.fields.contains_all(&in_parent));
    let owners = owners.map(|owner| Owner { api_version: SCALE_VERSION.into(), fields: in_scale.clone(), ..owner });
    owners::to_value(owners.collect())
}

/// The parent's `managedFields` after a write to the Scale, whose owners now are those of the replica count.
pub fn to_parent(
    parent_managed_fields: &Value,
    scale_managed_fields: &Value,
    parent_api_version: &str,
    replicas_path: &[&str],
) -> Value {
    let (in_parent, in_scale) = (Set::of_path(replicas_path), Set::of_path(SCALE_REPLICAS));
    let mut scalers = owners::parse(scale_managed_fields).unwrap_or_default();
    scalers.retain(|owner| owner.fields.contains_all(&in_scale));
    let mut owners = owners::stored(parent_managed_fields);
    for owner in &mut owners {
        // The version of an entry does not survive the way through the Scale.
        let position = scalers.iter().position(|it| {
            (&it.manager, it.operation, &it.subresource) == (&owner.manager, owner.operation, &owner.subresource)
                && (owner.operation == Operation::Apply
                    || owner.api_version == parent_api_version
                    || owner.fields.contains_all(&in_parent))
        });
        let Some(scaler) = position.map(|position| scalers.swap_remove(position)) else {
            owner.fields = owner.fields.minus(&in_parent);
            continue;
        };
        owner.fields = owner.fields.union(&in_parent);
        if owner.operation == Operation::Update {
            owner.time = scaler.time;
        }
    }
    let newcomers = scalers.into_iter();
    owners.extend(newcomers.map(|it| Owner {
        api_version: parent_api_version.into(),
        fields: in_parent.clone(),
        ..it
    }));
    owners::to_value(owners)
}
