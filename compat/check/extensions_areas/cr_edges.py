"""Custom resources at their edges: odd routes, ratcheting, stored objects from elsewhere, and deleting a definition."""

from __future__ import annotations

import json
from typing import Any

import requests

from extensions_areas.custom import (
    EMBEDDED,
    OPEN,
    PRESERVE,
    STRING,
    Custom,
    array,
    definition,
    group_of,
    keyed,
    obj,
    ruled,
    version,
)
from extensions_areas.kit import CRDS, DRY, Case, Json, area, b64, conditions, content, dig, pick

scenario = area("cr_edges")
STATUS: Json = {"status": {}}


def put_in_store(t: Case, key: str, value: Json) -> None:
    assert t.api.store
    body = {"key": b64(f"/registry/{key}"), "value": b64(json.dumps(value))}
    requests.post(f"{t.api.store.url}/v3/kv/put", json=body, timeout=20).raise_for_status()


@scenario
def routes(t: Case) -> None:
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    widgets = Custom(t, version(subresources=STATUS | {"scale": scale}))
    path, name = widgets.make("a", {"size": 1}), pick("kind", "metadata.name")
    for label, url, body in [
        ("its own path", f"{widgets.path}/b", widgets.new("b")),
        ("another's path", f"{widgets.path}/c", widgets.new("d")),
        ("an existing one's path", path, widgets.new("e")),
        ("a path, without a name", f"{widgets.path}/f", widgets.new("")),
        ("a status", f"{path}/status", widgets.new("a")),
        ("an unknown subresource", f"{path}/other", widgets.new("a")),
    ]:
        t.call("POST", url, body, f"post to {label}", name)
    for rest in ("status/more", "status/more/yet", "scale/more", "other/more", "status/"):
        t.call("GET", f"{path}/{rest}", label=f"get {rest}", view=name)
        t.patch(f"patch {rest}", f"{path}/{rest}{DRY}", {"status": {"size": 2}}, pick("status"))
        t.call("DELETE", f"{path}/{rest}{DRY}", label=f"delete {rest}")
    t.call("PUT", widgets.path, widgets.new("a"), "put to the collection")
    t.patch("patch the collection", widgets.path, {})


@scenario
def invalid_bundle(t: Case) -> None:
    """A placeholder for an injector keeps the definition from being established."""
    client = {"url": "https://127.0.0.1:1/", "caBundle": b64("\n")}
    webhook = {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}}
    crd = t.make(CRDS, definition(group_of(t), version(), version("v2"), conversion=webhook))
    t.until(lambda: dig(conditions(t.get(crd)), "Established.1") == "InvalidCABundle")
    path = f"/apis/{group_of(t)}/v1/namespaces/{{ns}}/widgets"
    new = {"apiVersion": f"{group_of(t)}/v1", "kind": "Widget", "metadata": {"name": "a"}}
    t.see("create", t.code("POST", path, new))
    t.see("get", t.code("GET", f"{path}/a"))
    t.see("list", t.code("GET", path))
    t.see("get as v2", t.code("GET", f"{path}/a".replace("/v1/", "/v2/")))
    t.see("discovery", [t.code("GET", f"/apis/{group_of(t)}{rest}") for rest in ("", "/v1")])
    t.see("OpenAPI", t.code("GET", f"/openapi/v3/apis/{group_of(t)}/v1"))


@scenario
def propagation(t: Case) -> None:
    widgets = Custom(t)
    path = widgets.make("a", metadata={"name": "a", "finalizers": ["a.b/c"]})
    view = pick("metadata.finalizers", "metadata.generation", "metadata.deletionGracePeriodSeconds")
    for policy in ("Foreground", "Foreground", "Orphan", "", "Background"):
        t.call("DELETE", widgets.crd, {"propagationPolicy": policy} if policy else {}, f"delete {policy}", view)
        t.until(lambda: dig(conditions(t.get(widgets.crd)), "Terminating.1") == "InstanceDeletionInProgress")
    t.merge(path, {"metadata": {"finalizers": None}})


@scenario
def ratcheting(t: Case) -> None:
    """Which values count as unchanged, once a stricter schema refuses them."""
    stops = keyed(obj(port=STRING, note=STRING), "port")
    need: Json = {"required": ["flag"]}
    never = {"x-kubernetes-validations": [{"rule": "false"}]}
    ports = [{"port": "a"}, {"port": "b"}]
    # The schema, what it gains, the old value and the new one.
    cases: dict[str, tuple[Json, Json, Any, Any]] = {
        "reordered": (stops, {"maxItems": 1}, ports, ports[::-1]),
        "reordered and edited": (stops, {"maxItems": 1}, ports, [ports[1], {"port": "a", "note": "n"}]),
        "reordered below": (obj(stops=stops, flag=STRING), need, {"stops": ports}, {"stops": ports[::-1]}),
        "reordered in an atomic list": (array(stops), {"minItems": 2}, [ports], [ports[::-1]]),
        "reordered set": (array(STRING) | {"x-kubernetes-list-type": "set"}, {"maxItems": 1}, ["a", "b"], ["b", "a"]),
        "preserved field": (obj(flag=STRING) | PRESERVE, need, {"x": 1}, {"x": 1}),
        "preserved field below": (obj(flag=STRING, open=OPEN), need, {"open": {"x": 1}}, {"open": {"x": 1}}),
        "preserved in an atomic list": (array(OPEN), {"minItems": 2}, [{"x": 1}], [{"x": 1}]),
        "nothing preserved": (obj(flag=STRING) | PRESERVE, need, {}, {}),
        "untyped map": (PRESERVE, {"minProperties": 2}, {"x": 1}, {"x": 1}),
        "embedded": (obj(flag=STRING) | EMBEDDED, need, *[{"apiVersion": "v1", "kind": "A"}] * 2),
        "kind below the top": (obj(kind=STRING), obj(kind=STRING | {"enum": ["B"]}), {"kind": "A"}, {"kind": "A"}),
    }
    tops: dict[str, Json] = {
        "required at the top": need | obj(flag=STRING),
        "kind": obj(kind=STRING | {"enum": ["Other"]}),
        "rule on kind": obj(kind=STRING | never),
        "rule on apiVersion": obj(apiVersion=STRING | never),
        "rule at the top": ruled(obj(), "false"),
        "name": obj(metadata=obj(name=STRING | {"maxLength": 1})),
        "kind in the status": obj(status=obj(kind=STRING | {"enum": ["B"]}, n=STRING)),
    }
    fields = {f"f{index}": case for index, case in enumerate(cases.values())}
    loose = {name: case[0] for name, case in fields.items()}
    widgets = Custom(t, version(schema=obj(**loose, status=OPEN), subresources=STATUS))
    for name, (_, _, old, _) in fields.items():
        widgets.make(name, **{name: old})
    plain = widgets.make("plain")
    t.merge(f"{plain}/status", {"status": {"kind": "A"}})
    widgets.redefine(version(schema=obj(**{name: case[0] | case[1] for name, case in fields.items()})))
    for label, (name, (_, _, _, new)) in zip(cases, fields.items()):
        t.patch(label, f"{widgets.path}/{name}{DRY}", {name: new, "metadata": {"labels": {"a": "b"}}})
    for label, schema in tops.items():
        widgets.redefine(version(schema=schema, subresources=STATUS))
        t.patch(f"{label}, nothing changed", plain + DRY, {})
        t.patch(f"{label}, labelled", plain + DRY, {"metadata": {"labels": {"a": "b"}}})
        t.patch(f"{label}, status", f"{plain}/status{DRY}", {"status": {"n": "1"}})


@scenario
def defaults_in_embedded_metadata(t: Case) -> None:
    whole = {"apiVersion": "v1", "kind": "A", "metadata": {"name": "a", "depth": "9"}}
    single = obj(metadata=obj(name=STRING, depth=STRING | {"default": "9"}))
    resource = EMBEDDED | PRESERVE
    widgets = Custom(t, version(schema=obj(whole=resource | {"default": whole}, single=resource | single)))
    view = pick("whole", "single", "metadata.generation")
    t.call("POST", widgets.path, widgets.new("a", single=whole | {"metadata": {"name": "a"}}), "create", view)
    t.patch("label", f"{widgets.path}/a", {"metadata": {"labels": {"a": "b"}}}, view)
    t.call("GET", f"{widgets.path}/a", label="get", view=view)


@scenario
def stored_metadata(t: Case) -> None:
    if not t.api.store:
        return
    widgets = Custom(t)
    for index, odd in enumerate([
        {"generation": 0},
        {"generation": "7"},
        {"generation": -1},
        {"labels": {"a": 3, "b": "c"}, "annotations": {"a": "b"}},
        {"labels": {"a": None}},
        {"finalizers": ["a/b", 1]},
        {"ownerReferences": [{"name": 1, "uid": "2"}]},
        {"deletionTimestamp": "soon", "unknown": 1},
    ]):
        stored = widgets.new(f"w{index}")
        stored["metadata"] |= {"namespace": t.ns, "uid": "1", "creationTimestamp": "2020-01-01T00:00:00Z", **odd}
        put_in_store(t, f"{widgets.group}/widgets/{t.ns}/w{index}", stored)
        t.call("GET", f"{widgets.path}/w{index}", label=json.dumps(odd), view=content)
    t.call("GET", widgets.path + "?labelSelector=b", label="by a label that was dropped", view=pick("items"))
    t.patch("patch", f"{widgets.path}/w0", {"spec": 1}, content)


@scenario
def stored_definition(t: Case) -> None:
    """A definition from before pruning, whose schema is not structural."""
    if not t.api.store:
        return
    names = {"plural": "widgets", "singular": "widget", "kind": "Widget", "listKind": "WidgetList"}
    name, untyped = f"widgets.{group_of(t)}", {"type": "object", "properties": {"spec": {"description": "untyped"}}}
    put_in_store(t, f"apiextensions.k8s.io/customresourcedefinitions/{name}", {
        "apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "uid": "1", "generation": 1, "creationTimestamp": "2020-01-01T00:00:00Z"},
        "spec": {"group": group_of(t), "names": names, "scope": "Namespaced", "version": "v1",
                 "versions": [{"name": "v1", "served": True, "storage": True}],
                 "preserveUnknownFields": True, "validation": {"openAPIV3Schema": untyped}},
        "status": {"storedVersions": ["v1"], "acceptedNames": names,
                   "conditions": [{"type": each, "status": "True"} for each in ("NamesAccepted", "Established")]}})
    path = f"{CRDS}/{name}"
    t.cleanup.callback(t.quiet, "DELETE", path)
    t.until(lambda: dig(conditions(t.quiet("GET", path).json()), "Established.0") == "True")
    for label, spec in {
        "a short name": {"names": {"shortNames": ["w"]}},
        "pruning": {"preserveUnknownFields": False},
        "another loose schema": {"versions": [version(schema=untyped | {"description": "new"})]},
        "both": {"preserveUnknownFields": False, "versions": [version(schema=untyped | {"description": "new"})]},
        "an extension": {"versions": [version(schema=untyped | PRESERVE)]},
        "pruning and a sound schema": {"preserveUnknownFields": False, "versions": [version()]},
    }.items():
        t.patch(label, path + DRY, {"spec": spec})
