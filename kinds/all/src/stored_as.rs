//! The plain kinds that are stored in an older version than the one served.

use pintle_registry::{Version, Versions};
use pintle_types::resource;

pub struct Older;

macro_rules! alike {
    ($group:ident::$version:ident, $api_version:literal, $($kind:ident),*) => {$(
        impl Versions<$group::v1::$kind> for Older {
            const ALL: &'static [Version<$group::v1::$kind>] = &[Version::alike::<$group::$version::$kind>($api_version)];
        }
    )*};
}

alike!(resource::v1beta2, "resource.k8s.io/v1beta2", DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice);
