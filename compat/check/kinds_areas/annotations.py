"""Area `annotations`: those that stand for a field, and that the server therefore reads."""

from __future__ import annotations

import json

from differential import Tester, scenario
from kinds_areas.catalogue import KINDS
from kinds_areas.client import MERGE, Json, ask, at, must, nothing

GENERATION = "deprecated.daemonset.template.generation"
TAINTS = "scheduler.alpha.kubernetes.io/taints"
AVOID_PODS = "scheduler.alpha.kubernetes.io/preferAvoidPods"
METRICS = "autoscaling.alpha.kubernetes.io/metrics"


def annotated(item: Json, key: str, text: str) -> Json:
    return {**item, "metadata": {**item["metadata"], "annotations": {key: text}}}


@scenario("annotations")
def template_generation(t: Tester) -> None:
    kind, view = KINDS["daemonsets"], at("metadata", "annotations")
    with kind.stored(t) as item:
        path = kind.path_of(item)
        for text in ("7", "+7", "-1", "0", "", "x", "1.5", "9223372036854775808"):
            ask(t, f"create {text}", "POST", f"{kind.path}?dryRun=All",
                annotated(kind.sample(t, name="other"), GENERATION, text), view)
            for part in ("", "/status"):
                ask(t, f"update{part} {text}", "PUT", f"{path}{part}?dryRun=All", annotated(item, GENERATION, text), view)
            ask(t, f"patch {text}", "PATCH", f"{path}?dryRun=All", {"metadata": {"annotations": {GENERATION: text}}},
                view, headers=MERGE)


@scenario("annotations")
def of_nodes(t: Tester) -> None:
    kind = KINDS["nodes"]
    owner = {"apiVersion": "v1", "kind": "ReplicationController", "name": "a", "uid": "u", "controller": True}
    entry = {"podSignature": {"podController": owner}}
    taints: list[Json] = [[{"key": "a", "effect": "NoSchedule"}], [{"KEY": "a", "Effect": "NoSchedule"}], [None], [1], {},
                          [{"key": "a", "effect": "NoSchedule", "value": 1}], None,
                          [{"key": "a", "effect": "NoSchedule", "timeAdded": "noon"}],
                          [{"key": "a", "effect": "NoSchedule", "other": 1}]]
    avoided: list[Json] = [[entry], [{**entry, "reason": 1}], [{**entry, "evictionTime": "noon"}], [None], [1], {}, "a",
                           [{"PodSignature": {"PodController": owner}}], [{"podSignature": {"podController": 1}}],
                           [{"podSignature": {"podController": {**owner, "name": 1}}}]]
    cases = [(TAINTS, value) for value in taints] + [(AVOID_PODS, {"preferAvoidPods": value}) for value in avoided]
    for key, value in [*cases, (AVOID_PODS, {"PreferAvoidPods": [{}]}), (AVOID_PODS, [])]:
        body = annotated(kind.sample(t), key, json.dumps(value))
        t.see(f"{key} {json.dumps(value)}", t.quiet("POST", f"{kind.path}?dryRun=All", body).status_code)


@scenario("annotations")
def metrics_of_autoscalers(t: Tester) -> None:
    old, new = (f"/apis/autoscaling/{each}/namespaces/{{ns}}/horizontalpodautoscalers" for each in ("v1", "v2"))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    for values in ({"averageValue": "1"}, {"targetValue": "2", "averageValue": "1"}, {"targetValue": "2"}):
        text = json.dumps([{"type": "Object", "object": {"target": target, "metricName": "m", **values}}])
        ask(t, f"create with {values}", "POST", f"{old}?dryRun=All",
            annotated({"metadata": {"name": "a"}, "spec": spec}, METRICS, text))
    metric = {"describedObject": target, "metric": {"name": "m"}, "target": {"type": "AverageValue", "averageValue": "1"}}
    must(t, "POST", new, {"metadata": {"name": "a"}, "spec": {**spec, "metrics": [{"type": "Object", "object": metric}]}})
    for part in ("/status", ""):
        ask(t, f"an unchanged write{part}", "PUT", f"{old}/a{part}", must(t, "GET", f"{old}/a"), nothing)
        ask(t, f"after the write{part}", "GET", f"{new}/a", view=at("spec"))
