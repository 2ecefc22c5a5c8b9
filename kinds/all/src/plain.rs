//! The kinds that have no rules of their own yet. They are stored as they come, once their metadata is valid.

use pintle_registry::{Plain, Setup};
use pintle_types::*;

use crate::stored_as::Older;

pub fn install(setup: &mut Setup) {
    setup.kind(Plain::<apiregistration::v1::APIService>::default());
    setup.kind(Plain::<certificates::v1::CertificateSigningRequest>::default());
    setup.kind(Plain::<admissionregistration::v1::MutatingWebhookConfiguration>::default());
    setup.kind(Plain::<admissionregistration::v1::ValidatingAdmissionPolicy>::default());
    setup.kind(Plain::<admissionregistration::v1::ValidatingAdmissionPolicyBinding>::default());
    setup.kind(Plain::<admissionregistration::v1::ValidatingWebhookConfiguration>::default());
    setup.kind(Plain::<resource::v1::DeviceClass, Older>::default());
    setup.kind(Plain::<resource::v1::ResourceClaim, Older>::default());
    setup.kind(Plain::<resource::v1::ResourceClaimTemplate, Older>::default());
    setup.kind(Plain::<resource::v1::ResourceSlice, Older>::default());
    setup.kind(Plain::<flowcontrol::v1::FlowSchema>::default());
    setup.kind(Plain::<flowcontrol::v1::PriorityLevelConfiguration>::default());
}
