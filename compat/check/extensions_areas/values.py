"""Empty against absent against null, `n.0` and repeated applies for custom resources, and their managed fields."""

from __future__ import annotations

import json
from typing import Any

from extensions_areas.custom import (
    INT_OR_STRING,
    INTEGER,
    NUMBER,
    OPEN,
    PRESERVE,
    SET,
    STRING,
    Custom,
    array,
    definition,
    group_of,
    keyed,
    mapping,
    obj,
    version,
    with_spec,
)
from extensions_areas.kit import CRDS, DRY, Case, Json, area

scenario = area("values")
STORED: Json = {"count": 1, "ratio": 2, "port": 3, "slots": [1], "open": {"a": 1}, "ports": [{"id": 1, "name": "a"}]}
SCHEMA = obj(
    count=INTEGER,
    ratio=NUMBER,
    port=INT_OR_STRING,
    slots=array(INTEGER | {"nullable": True}),
    strict=array(INTEGER),
    unique=array(NUMBER) | SET,
    ports=keyed(obj(id=NUMBER, name=STRING), "id"),
    pairs=keyed(obj(id=NUMBER, name=STRING), "id", "name"),
    labels=mapping(STRING),
    open=OPEN,
    anything=PRESERVE,
)
SPELLINGS: dict[str, list[Any]] = {
    "count": [1.0, None],
    "ratio": [2.0, 2.5],
    "port": [3.0],
    "slots": [[1.0], [], None, [3, None, None, 8]],
    "strict": [[], [None]],
    "unique": [[], [1, 1.0], [1.0, 1.0]],
    "ports": [[], [{"id": 1.0, "name": "a"}], [{"id": 1}, {"id": 1.0}]],
    "pairs": [[{"id": 1, "name": "a"}, {"id": 1.0, "name": "a"}]],
    "labels": [{}, None, {"a": None}],
    "open": [{"a": 1.0}, {}, {"a": [None, {"b": None}]}, {"a": "\ufddf\ufdef"}],
    "anything": [[], {}, [[None]]],
}


def outcome(reply: Json) -> Json:
    metadata = reply["metadata"]
    owners = {f"{each['manager']} {each['apiVersion']}": each["fieldsV1"] for each in metadata.get("managedFields", [])}
    return {"spec": reply.get("spec"), "generation": metadata["generation"], "owners": owners}


@scenario
def spellings(t: Case) -> None:
    widgets = with_spec(t, SCHEMA)
    path = widgets.make(spec=STORED)
    stored, dry = t.get(path), f"{path}{DRY}&fieldManager=speller"
    for field, values in SPELLINGS.items():
        for value in values:
            label, spec = f"{field} = {json.dumps(value)}", {field: value}
            widgets.attempt(f"create {label}", spec, outcome)
            t.call("PUT", dry, stored | {"spec": STORED | spec}, f"put {label}", outcome)
            t.patch(f"merge {label}", dry, {"spec": spec}, outcome)
            t.patch(f"add {label}", dry, [{"op": "add", "path": f"/spec/{field}", "value": value}], outcome, "json")
            t.patch(f"apply {label}", dry, widgets.new(spec=spec), outcome, "apply")
    body = json.dumps(widgets.new("bytes", {"open": {"a": "?"}})).encode().replace(b"?", b"\xff\xe2\x82")
    t.attempt("bytes that are not UTF-8", widgets.path, body, outcome)


@scenario
def a_definition_applied_again(t: Case) -> None:
    limited = obj(size=NUMBER | {"minimum": 1, "maximum": 2.0, "multipleOf": 1, "default": 1, "enum": [1, 2.0]})
    body = definition(group_of(t), version(schema=obj(spec=limited | {"required": []})))
    path = t.make(CRDS, body)
    for manager in "aab":
        generation = lambda reply: reply["metadata"]["generation"]
        t.patch(f"by {manager}", f"{path}?fieldManager={manager}", body, generation, "apply")
    pointer = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size/minimum"
    for number in (1, 1.0):
        t.patch(f"test for {number}", path, [{"op": "test", "path": pointer, "value": number}], kind="json")


@scenario
def objects_that_do_not_fit(t: Case) -> None:
    """Fields are tracked only while the object fits the schema of every manager's version."""
    rows = array(obj(a=STRING) | {"x-kubernetes-map-type": "atomic"}) | SET
    newer = obj(spec=obj(colour=STRING, size=INTEGER, rows=rows))
    widgets = Custom(t, version("v1", newer), version("v1beta1", obj(spec=obj(colour=STRING))))
    for name, spec in {"lacking": {"size": 1}, "rows": {"rows": [{"a": "b"}]}}.items():
        first = "v1beta1" if name == "lacking" else "v1"
        t.must("POST", f"{widgets.at(first)}?fieldManager=old", widgets.new(name, {"colour": "red"}, first))
        path = f"{widgets.path}/{name}?fieldManager=new"
        t.patch(f"{name}: apply", path, widgets.new(name, spec), outcome, "apply")
        t.patch(f"{name}: merge", path, {"spec": spec}, outcome)
        t.patch(f"{name}: merge something else", path, {"spec": {"colour": "blue"}}, outcome)
        t.patch(f"{name}: apply something else", path, widgets.new(name, {"colour": "blue"}), outcome, "apply")
    widgets.attempt("created with a set of objects", {"rows": [{"a": "b"}]}, outcome)


@scenario
def scaling_across_versions(t: Case) -> None:
    def scaled(name: str, field: str) -> Json:
        scale = {"specReplicasPath": f".spec.{field}", "statusReplicasPath": ".status.count"}
        return version(name, obj(spec=obj(boats=INTEGER, hulls=INTEGER, line=STRING)), subresources={"scale": scale})

    widgets = Custom(t, scaled("v1", "boats"), scaled("v2", "hulls"))
    t.must("POST", f"{widgets.path}?fieldManager=builder", widgets.new(spec={"boats": 2, "line": "west"}))
    for count, name in enumerate(("v2", "v1", "v1")):
        t.patch(f"through {name}", f"{widgets.at(name)}/w/scale?fieldManager=scaler", {"spec": {"replicas": 6 + count}})
        t.call("GET", f"{widgets.path}/w", label="owners", view=outcome)
