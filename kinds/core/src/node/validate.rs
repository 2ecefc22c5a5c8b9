//! Validation of a node.

use pintle_kinds_network::ip;
use pintle_object::field::Problem;
use pintle_object::{At, Str, Value, json, names};
use pintle_pod_template::{Checks, Seen, resources, shown};
use pintle_registry::metadata::{self, Scope};
use pintle_types::Typed;
use pintle_types::core::v1::{Node, Taint};

const TAINTS: &str = "scheduler.alpha.kubernetes.io/taints";
const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

pub fn whole(node: &Node, at: At<'_>) {
    metadata::validate(&node.metadata, Scope::Cluster, names::dns_subdomain, at.field("metadata"));
    contents(node, at);
    let swap = node.status.node_info.swap.as_ref().and_then(|swap| swap.capacity);
    if let Some(capacity) = swap.filter(|&capacity| capacity <= 0) {
        at.field("metadata.nodeSwapStatus.capacity").invalid(capacity, "must be greater than zero");
    }
    pod_ranges(&node.spec.pod_cidrs, at.field("spec.podCIDRs"));
}

pub fn change(new: &Node, old: &Node, at: At<'_>) {
    metadata::validate_change(&new.metadata, &old.metadata, at.field("metadata"));
    contents(new, at);
    let mut seen = Seen::default();
    for (address, at) in at.field("status.addresses").each(&new.status.addresses) {
        if seen.again([&address.r#type, &address.address]) {
            at.report(Problem::Duplicate, None, shown::whole(Some(address)));
        }
    }
    let (new, old) = (&new.spec, &old.spec);
    at.field("spec.podCIDRs").forbidden_if(
        !old.pod_cidrs.is_empty() && new.pod_cidrs != old.pod_cidrs,
        r#"node updates may not change podCIDR except from "" to valid"#,
    );
    at.field("spec.providerID").forbidden_if(
        !old.provider_id.is_empty() && new.provider_id != old.provider_id,
        r#"node updates may not change providerID except from "" to valid"#,
    );
    at.field("spec.externalID").forbidden_if(new.external_id != old.external_id, "may not be updated");
}

/// What every write is checked for, also one to the status.
fn contents(node: &Node, at: At<'_>) {
    annotations(node, at.field("metadata.annotations"));
    taints(&node.spec.taints, at.field("metadata.taints"));
    for (field, amounts) in
        [("status.capacity", &node.status.capacity), ("status.allocatable", &node.status.allocatable)]
    {
        amounts.iter().for_each(|(name, amount)| resources::validate_amount(name, amount, at.field(field).field(name)));
    }
}

fn taints(taints: &[Taint], at: At<'_>) {
    let mut seen = Seen::default();
    for (taint, at) in at.each(taints) {
        at.field("key").named(&taint.key, names::qualified_name);
        let problems = names::label_value(&taint.value);
        if !problems.is_empty() {
            at.field("value").invalid(&taint.value, problems.join(";"));
        }
        at.field("effect").required_choice(&taint.effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
        if seen.again([&taint.key, &taint.effect]) {
            let taint = shown::whole(Some(taint));
            at.report(Problem::Duplicate, None, format_args!("{taint}: taints must be unique by key and effect pair"));
        }
    }
}

fn pod_ranges(ranges: &[Str], at: At<'_>) {
    let parsed: Vec<_> = at.each(ranges).map(|(range, at)| ip::validate_cidr(range, at)).collect();
    match parsed[..] {
        [] | [_] => return,
        [Some(first), Some(second)] if first.family() != second.family() => return,
        _ => {}
    }
    if let Some(index) = parsed.iter().position(Option::is_none) {
        let why = format!("invalid CIDR[{index}]: <nil> (invalid CIDR address: {})", ranges[index]);
        let why = format_args!("invalid PodCIDRs. failed to check with dual stack with error:{why}");
        at.report(Problem::Internal, None, why);
    }
    at.invalid(ranges, "may specify no more than one CIDR for each IP family");
}

/// The annotations that came before the fields, and hold JSON.
fn annotations(node: &Node, at: At<'_>) {
    let parsed = |key: &str| {
        node.metadata.annotations.get(key).filter(|text| !text.is_empty()).map(|text| json::parse(text.as_bytes()))
    };
    match parsed(TAINTS) {
        None | Some(Ok(Value::Null)) => {}
        Some(Ok(Value::List(list))) => {
            taints(&list.iter().map(Taint::from_value).collect::<Vec<_>>(), at.field(TAINTS))
        }
        Some(Ok(_)) => at.invalid(TAINTS, "must be a list of taints"),
        Some(Err(error)) => at.invalid(TAINTS, error),
    }
    match parsed(AVOID_PODS) {
        None | Some(Ok(Value::Null)) => {}
        Some(Ok(avoided @ Value::Map(_))) => avoided_pods(avoided["preferAvoidPods"].items(), at.field(AVOID_PODS)),
        Some(Ok(_)) => at.field("AvoidPods").invalid(AVOID_PODS, "must be an object"),
        Some(Err(error)) => at.field("AvoidPods").invalid(AVOID_PODS, error),
    }
}

fn avoided_pods(entries: &[Value], at: At<'_>) {
    for (entry, at) in at.each(entries) {
        let owner = &entry["podSignature"]["podController"];
        if owner.is_null() {
            at.field("PodSignature").required("");
        } else if owner["controller"].as_bool() != Some(true) {
            at.field("PodSignature.PodController.Controller").invalid(false, "must point to a controller");
        }
    }
}
