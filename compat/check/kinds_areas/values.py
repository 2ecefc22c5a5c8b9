"""Area `values`: empty against absent against null, `n.0`, and bytes that are not UTF-8, through every verb.

Each drawn spelling goes through one verb, as a dry run. Seed 0 sends every spelling through every verb.
"""

from __future__ import annotations

import random
from collections.abc import Callable

from differential import Tester, scenario
from kinds_areas import spellings
from kinds_areas.catalogue import KINDS, Kind, each_kind
from kinds_areas.client import APPLY, JSON_PATCH, MERGE, STRATEGIC, Json, ask, at, changes_from, must
from kinds_areas.mutated import answerable, by_sample
from kinds_areas.mutations import Mutation, draw, walk
from machinery_areas import wire

VERBS = ("create", "put", "merge", "json", "strategic", "apply")
QUERY = "?dryRun=All&fieldManager=speller"
PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
# The envelope's field 2 is the object, whose field 1 is its metadata.
METADATA = (2, 1)
VERSION, ANNOTATIONS, MANAGED_FIELDS = 6, 12, 17


def with_owned(base: Json) -> Callable[[Json], Json]:
    """A view of what differs from base, in the object and in the fields that the writer owns."""

    def owned(reply: Json) -> Json:
        entries = at("metadata", "managedFields")(reply) or []
        return {**reply, "owned": next((each["fieldsV1"] for each in entries if each["manager"] == "speller"), {})}

    changes = changes_from(owned(base))
    return lambda reply: changes(owned(reply))


def as_json_patch(mutation: Mutation) -> Json:
    pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in mutation.where)
    return [{"op": "remove" if mutation.action == "delete" else "add", "path": pointer, "value": mutation.value}]


def change(t: Tester, kind: Kind, verb: str, mutation: Mutation, sample: Json, item: Json) -> None:
    path = kind.path_of(item) + "/status" * (mutation.where[0] == "status") + QUERY
    label, view = f"{verb} {mutation}", with_owned(item)
    if verb == "put":
        ask(t, label, "PUT", path, mutation.apply(item), view)
    elif verb == "json":
        ask(t, label, "PATCH", path, as_json_patch(mutation), view, headers=JSON_PATCH)
    else:
        headers = {"merge": MERGE, "strategic": STRATEGIC, "apply": APPLY}[verb]
        ask(t, label, "PATCH", path + "&force=true" * (verb == "apply"), mutation.apply(sample), view, headers=headers)


@each_kind("values")
def spelt(t: Tester, kind: Kind) -> None:
    samples = {key: kind.sample(t, key) for key in kind.samples}
    chance = random.Random(f"{t.seed}/{t.ns}")
    drawn = draw(answerable(kind, spellings.generate(kind, samples)), t.seed, t.ns, effort=0.45)
    for key, mutations in by_sample(drawn):
        sample = samples[key]
        plan = [(verb, each) for each in mutations for verb in (VERBS if t.seed == 0 else [chance.choice(VERBS)])]
        view = with_owned(must(t, "POST", kind.path + QUERY, sample))
        for verb, mutation in plan:
            if verb == "create":
                ask(t, f"create {mutation}", "POST", kind.path + QUERY, mutation.apply(sample), view)
        with kind.stored(t, key, with_status=True) as item:
            for verb, mutation in plan:
                if verb != "create":
                    change(t, kind, verb, mutation, sample, item)


@each_kind("values", "/bytes")
def not_utf8(t: Tester, kind: Kind) -> None:
    """Only protobuf can carry such bytes. A patch that works on text loses them, and one on trees does not."""
    raw = b"\x1f\x8b\xff\xef\xb7\x9f\xef\xb7\xaf\xe2\x82"
    in_protobuf = {"Content-Type": PROTOBUF, "Accept": PROTOBUF}
    with kind.stored(t, "rich") as item:
        path = kind.path_of(item)
        stored = t.quiet("GET", path, headers=in_protobuf).content.removeprefix(MAGIC)
        stored = wire.replace(stored, METADATA, {VERSION: [], MANAGED_FIELDS: []})
        version: wire.Fields = {VERSION: [item["metadata"]["resourceVersion"].encode()]}

        texts = sorted({text for _, text in walk(kind.samples["rich"]) if isinstance(text, str) and len(text) > 2})
        for text in texts if t.seed == 0 else random.Random(f"{t.seed}/{t.ns}").sample(texts, min(2, len(texts))):
            framed = wire.varint(len(text.encode())) + text.encode()
            body = MAGIC + wire.replace(stored.replace(framed, framed[:-1] + b"\xff"), METADATA, version)
            view = changes_from(item)
            ask(t, f"put {text[:60]!r}, spoilt", "PUT", path + QUERY, body, view, headers={"Content-Type": PROTOBUF})

        entry = wire.encode({1: [b"packed"], 2: [raw]})
        annotations = [*wire.select(stored, *METADATA, ANNOTATIONS), entry]
        body = MAGIC + wire.replace(stored, METADATA, {**version, ANNOTATIONS: [*annotations]})
        written = t.quiet("PUT", path, body, headers=in_protobuf)
        t.see("put", [written.status_code, raw in written.content])
        ask(t, "in JSON", "GET", path, view=at("metadata", "annotations", "packed"))
        labelled = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"labels": {"patched": "yes"}}}
        for headers in (MERGE, STRATEGIC, APPLY):
            reply = t.quiet("PATCH", path + QUERY, labelled, headers={**headers, "Accept": PROTOBUF})
            t.see(headers["Content-Type"], [reply.status_code, raw in reply.content])


@scenario("values", "pods/set-but-empty")
def set_but_empty(t: Tester) -> None:
    """Rules that no sample reaches, and to which an empty list or map may count as set."""
    pods = KINDS["pods"]
    sample = pods.sample(t)
    specs: list[Json] = [
        *({"os": {"name": "windows"}, "securityContext": {name: []}} for name in ("supplementalGroups", "sysctls")),
        *({"resources": {name: empty}} for name, empty in (("claims", []), ("limits", {}))),
        {"os": {"name": "windows"}, "resources": {}},
        {"overhead": {}, "runtimeClassName": t.ns},
        {"overhead": {}, "runtimeClassName": f"{t.ns}-heavy"},
    ]
    classes = KINDS["runtimeclasses"]
    for name, rest in ((t.ns, {}), (f"{t.ns}-heavy", {"overhead": {"podFixed": {"cpu": "1"}}})):
        must(t, "POST", classes.path, {"metadata": {"name": name}, "handler": "a", **rest})
    for spec in specs:
        ask(t, str(spec), "POST", pods.path + QUERY, {**sample, "spec": sample["spec"] | spec}, at("spec", "overhead"))
    for name in (t.ns, f"{t.ns}-heavy"):
        must(t, "DELETE", f"{classes.path}/{name}")
    with pods.stored(t) as item:
        extras: list[Json] = [{name: []} for name in ("ports", "resizePolicy", "restartPolicyRules", "env")]
        for extra in [*extras, {"resources": {}}, {"resources": {"limits": {}}}]:
            patch = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug", **extra}]}}
            path = f"{pods.path_of(item)}/ephemeralcontainers{QUERY}"
            ask(t, str(extra), "PATCH", path, patch, at("spec", "ephemeralContainers"), headers=MERGE)
