//! How a container uses the pod's volumes: as mounts, or as block devices.

use pintle_object::At;
use pintle_types::core::v1::{Container, VolumeMount};

use super::volumes::Usable;
use crate::checks::{Checks, Seen};

pub fn validate(container: &Container, volumes: &Usable<'_>, at: At<'_>) {
    validate_mounts(container, volumes, at.field("volumeMounts"));
    validate_devices(container, volumes, at.field("volumeDevices"));
}

fn validate_mounts(container: &Container, volumes: &Usable<'_>, list: At<'_>) {
    let (mut paths, devices) = (Seen::default(), &container.volume_devices);
    for (mount, at) in list.each(&container.volume_mounts) {
        let (name, path) = (at.field("name"), at.field("mountPath"));
        name.filled(&mount.name);
        if volumes.get(&mount.name).is_none() {
            name.not_found(&mount.name);
        }
        path.filled(&mount.mount_path);
        if paths.again(&mount.mount_path) {
            path.invalid(&mount.mount_path, "must be unique");
        }
        if devices.iter().any(|device| device.name == mount.name) {
            name.invalid(&mount.name, "must not already exist in volumeDevices");
        }
        if devices.iter().any(|device| device.device_path == mount.mount_path) {
            path.invalid(&mount.mount_path, "must not already exist as a path in volumeDevices");
        }
        if !mount.sub_path.is_empty() && !mount.sub_path_expr.is_empty() {
            at.field("subPathExpr").invalid(&mount.sub_path_expr, "subPathExpr and subPath are mutually exclusive");
        }
        // These are reported without the mount's index.
        list.field("subPath").descending_path(&mount.sub_path);
        list.field("subPathExpr").descending_path(&mount.sub_path_expr);
        validate_propagation(mount, container, list.field("mountPropagation"));
        validate_recursion(mount, list.field("recursiveReadOnly"));
    }
}

fn validate_propagation(mount: &VolumeMount, container: &Container, at: At<'_>) {
    let mode = mount.mount_propagation.as_deref();
    at.optional_choice(mode, &["Bidirectional", "HostToContainer", "None"]);
    let privileged = container.security_context.as_ref().is_some_and(|context| context.privileged == Some(true));
    at.forbidden_if(
        mode == Some("Bidirectional") && !privileged,
        "Bidirectional mount propagation is available only to privileged containers",
    );
}

fn validate_recursion(mount: &VolumeMount, at: At<'_>) {
    let mode = mount.recursive_read_only.as_deref();
    at.optional_choice(mode, &["Disabled", "Enabled", "IfPossible"]);
    if matches!(mode, Some("Enabled" | "IfPossible")) {
        at.forbidden_if(!mount.read_only, "may only be specified when readOnly is true");
        at.forbidden_if(
            mount.mount_propagation.as_ref().is_some_and(|mode| mode != "None"),
            "may only be specified when mountPropagation is None or not specified",
        );
    }
}

fn validate_devices(container: &Container, volumes: &Usable<'_>, list: At<'_>) {
    let (mut names, mut paths, mounts) = (Seen::default(), Seen::default(), &container.volume_mounts);
    for (device, at) in list.each(&container.volume_devices) {
        let (name, path) = (at.field("name"), at.field("devicePath"));
        name.filled(&device.name);
        if names.again(&device.name) {
            name.invalid(&device.name, "must be unique");
        }
        match volumes.get(&device.name) {
            None => name.not_found(&device.name),
            Some(volume) if volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some() => {}
            Some(_) => name.invalid(
                &device.name,
                "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode",
            ),
        }
        path.filled(&device.device_path);
        if device.device_path.split('/').any(|step| step == "..") {
            path.invalid(&device.device_path, "can not contain backsteps ('..')");
        } else if paths.again(&device.device_path) {
            path.invalid(&device.device_path, "must be unique");
        }
        if mounts.iter().any(|mount| mount.name == device.name) {
            name.invalid(&device.name, "must not already exist in volumeMounts");
        }
        if mounts.iter().any(|mount| mount.mount_path == device.device_path) {
            path.invalid(&device.device_path, "must not already exist as a path in volumeMounts");
        }
    }
}
