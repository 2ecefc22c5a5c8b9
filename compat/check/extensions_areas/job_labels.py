"""A Job without labels has its template's, from before admission. Whether it gains the generated ones depends on more."""

from __future__ import annotations

import json

from extensions_areas import mock
from extensions_areas.kit import DRY, Case, Json, area, b64, dig, named, pod

scenario = area("job_labels")
JOBS = "/apis/batch/v1/namespaces/{ns}/jobs"
TEAM = {"team": "a"}


def job(labels: Json | None = TEAM, /, **metadata: object) -> Json:
    template = {"metadata": {"labels": labels}, "spec": pod(restartPolicy="Never")["spec"]}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}


def labels_and_owners(reply: Json) -> Json:
    owned = [dig(entry, "fieldsV1.f:metadata.f:labels") for entry in reply["metadata"]["managedFields"]]
    return {"labels": sorted(reply["metadata"].get("labels", {})), "owned": owned}


@scenario
def inherited(t: Case) -> None:
    for label, body in {
        "from the template": job(name="a"),
        "with a uid": job(name="b", uid="1"),
        "with a generated name": job(generateName="c-"),
        "equal to the template's": job(name="d", labels=TEAM),
        "none anywhere": job(None, name="e"),
    }.items():
        t.attempt(f"{label}, dry", JOBS, body, labels_and_owners)
        t.call("POST", JOBS, body, label, labels_and_owners)
    for label in ("apply", "apply again"):
        t.patch(label, f"{JOBS}/f?fieldManager=one", job(name="f"), labels_and_owners, "apply")
    t.patch("removed", f"{JOBS}/d", {"metadata": {"labels": None}}, labels_and_owners)


@scenario
def admitted(t: Case) -> None:
    patch: list[Json] = []

    def answer(request: mock.Request) -> mock.Reply:
        response = {"uid": request.body["request"]["uid"], "allowed": True}
        response |= {"patchType": "JSONPatch", "patch": b64(json.dumps(patch))}
        return mock.Reply({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    server = mock.start(t, answer)
    t.make("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", named(t.ns, webhooks=[{
        "name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": server.url, "caBundle": server.ca_bundle},
        "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}]}]))
    t.until(lambda: t.quiet("POST", JOBS + DRY, job(name="a")).ok and server.take())
    operations: dict[str, list[Json]] = {
        "no patch": [],
        "a patch elsewhere": [{"op": "add", "path": "/spec/suspend", "value": True}],
        "a label added": [{"op": "add", "path": "/metadata/labels/more", "value": "b"}],
        "the labels removed": [{"op": "remove", "path": "/metadata/labels"}],
    }
    for label, patch[:] in operations.items():
        t.attempt(label, JOBS, job(name="a"), labels_and_owners)
        t.see(f"{label}: reviewed", dig(server.take()[-1].body, "request.object.metadata.labels"))
