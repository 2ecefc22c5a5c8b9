//! The kinds that have no rules of their own yet. They are stored as they come, once their metadata is valid.

use pintle_registry::{Plain, Setup};
use pintle_types::*;

pub fn install(setup: &mut Setup) {
    setup.kind(Plain::<admissionregistration::v1::ValidatingAdmissionPolicy>::default());
    setup.kind(Plain::<admissionregistration::v1::ValidatingAdmissionPolicyBinding>::default());
}
