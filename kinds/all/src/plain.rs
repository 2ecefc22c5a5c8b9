//! The kinds that have no rules of their own yet. They are stored as they come, once their metadata is valid.

use pintle_registry::{Plain, Setup};
use pintle_types::*;

use crate::stored_as::Older;

pub fn install(setup: &mut Setup) {
    setup.kind(Plain::<core::v1::LimitRange>::default());
    setup.kind(Plain::<core::v1::Node>::default());
    setup.kind(Plain::<core::v1::PersistentVolumeClaim>::default());
    setup.kind(Plain::<core::v1::PersistentVolume>::default());
    setup.kind(Plain::<core::v1::ResourceQuota>::default());
    setup.kind(Plain::<apiregistration::v1::APIService>::default());
    setup.kind(Plain::<certificates::v1::CertificateSigningRequest>::default());
    setup.kind(Plain::<storage::v1::CSIDriver>::default());
    setup.kind(Plain::<storage::v1::CSINode>::default());
    setup.kind(Plain::<storage::v1::CSIStorageCapacity>::default());
    setup.kind(Plain::<storage::v1::StorageClass>::default());
    setup.kind(Plain::<storage::v1::VolumeAttachment>::default());
    setup.kind(Plain::<storage::v1::VolumeAttributesClass, Older>::default());
    setup.kind(Plain::<admissionregistration::v1::MutatingWebhookConfiguration>::default());
    setup.kind(Plain::<admissionregistration::v1::ValidatingAdmissionPolicy>::default());
    setup.kind(Plain::<admissionregistration::v1::ValidatingAdmissionPolicyBinding>::default());
    setup.kind(Plain::<admissionregistration::v1::ValidatingWebhookConfiguration>::default());
    setup.kind(Plain::<apiextensions::v1::CustomResourceDefinition, Older>::default());
    setup.kind(Plain::<node::v1::RuntimeClass>::default());
    setup.kind(Plain::<resource::v1::DeviceClass, Older>::default());
    setup.kind(Plain::<resource::v1::ResourceClaim, Older>::default());
    setup.kind(Plain::<resource::v1::ResourceClaimTemplate, Older>::default());
    setup.kind(Plain::<resource::v1::ResourceSlice, Older>::default());
    setup.kind(Plain::<flowcontrol::v1::FlowSchema>::default());
    setup.kind(Plain::<flowcontrol::v1::PriorityLevelConfiguration>::default());
}
