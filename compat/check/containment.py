"""Trouble stays where it is: a write ends with its request, and a bad object, a slow webhook or a store that is away
harms only those who need it. The target must have a store of its own, so it cannot be `up`."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import requests

import housekeeping
import servers
import steps
from extensions_areas import custom, mock
from extensions_areas.kit import CONFIGMAPS, CORE, CRDS, Json, b64, named, pod
from steps import User, equal, eventually, expect

SECRETS, SERVICES = f"{CORE}/secrets", f"{CORE}/services"
HOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@contextlib.contextmanager
def serving(answer: Callable[[mock.Request], mock.Reply]) -> Iterator[mock.Mock]:
    with servers.scratch() as folder, mock.Mock(answer, servers.Pki(folder / "mock")) as server:
        yield server


@contextlib.contextmanager
def held_admission(u: User) -> Iterator[tuple[threading.Event, threading.Event]]:
    """A webhook that holds each write labelled `held`. The first event says that it does, and the second lets go."""
    asked, released = threading.Event(), threading.Event()

    def answer(request: mock.Request) -> mock.Reply:
        if not request.body["request"]["dryRun"]:
            asked.set()
            released.wait(25)
        response = {"uid": request.body["request"]["uid"], "allowed": True}
        return mock.Reply({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    with serving(answer) as server:
        u.rest("POST", HOOKS, named(u.ns, webhooks=[{
            "name": "held.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
            "objectSelector": {"matchLabels": {"held": u.ns}},
            "clientConfig": {"url": server.url, "caBundle": server.ca_bundle},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["*"]}]}]))
        eventually("the webhook", lambda: u.request("POST", f"{SECRETS}?dryRun=All", held(u, "a")).ok and server.take())
        try:
            yield asked, released
        finally:
            released.set()
            u.rest("DELETE", f"{HOOKS}/{u.ns}")


def held(u: User, name: str, **fields: Any) -> Json:
    return named(name, {"held": u.ns}, **fields)


def names(u: User, path: str) -> list[str]:
    return [item["metadata"]["name"] for item in u.rest("GET", path)["items"]]


def write_ends_with_request(u: User) -> None:
    service = {"type": "NodePort", "clusterIP": "", "ports": [{"port": 80, "nodePort": 31234}]}
    u.rest("POST", CONFIGMAPS, named("patched"))
    with held_admission(u) as (_, released):
        expect(not u.request("POST", f"{CONFIGMAPS}?timeout=1s", held(u, "timed-out")).ok, "the create did not wait")
        expect(not u.request("POST", f"{SERVICES}?timeout=1s", held(u, "late", spec=service)).ok, "no wait")
        expect(not u.request("PATCH", f"{CONFIGMAPS}/patched?timeout=1s", held(u, "patched", data={"a": "late"})).ok, "no wait")
        with contextlib.suppress(requests.Timeout), u.api.session() as session:
            session.post(u.api.url + CONFIGMAPS.format(ns=u.ns), json=held(u, "hung-up"), timeout=1)
        u.rest("PATCH", f"{CONFIGMAPS}/patched", {"data": {"a": "acknowledged"}})
        eventually("the node port to be free", lambda: u.request("POST", SERVICES, named("next", spec=service)).ok, 10)
        released.set()
        time.sleep(1)
    equal({"timed-out", "hung-up"} & set(names(u, CONFIGMAPS)), set())
    equal(u.rest("GET", f"{CONFIGMAPS}/patched")["data"], {"a": "acknowledged"})


def nothing_outlives_namespace(u: User) -> None:
    with held_admission(u) as (asked, released), ThreadPoolExecutor() as pool:
        creation = pool.submit(u.request, "POST", SECRETS, held(u, "late"))
        asked.wait(10)
        u.rest("DELETE", CORE)
        time.sleep(1)
        released.set()
        creation.result()
    housekeeping.gone(u, CORE)
    u.rest("POST", "/api/v1/namespaces", named(u.ns))
    equal(names(u, SECRETS), [])


def owner_in_unserved_version(u: User) -> None:
    for name, api_version in (("kept", "apps/v1beta2"), ("collected", "apps/v1")):
        owner = {"apiVersion": api_version, "kind": "StatefulSet", "name": name, "uid": name}
        u.rest("POST", SECRETS, {"metadata": {"name": name, "ownerReferences": [owner]}})
    housekeeping.gone(u, f"{SECRETS}/collected")
    time.sleep(0.5)
    equal(names(u, SECRETS), ["kept"])


@contextlib.contextmanager
def widgets(u: User, convert: Callable[[list[Json]], list[Json] | None]) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The collection in v2, and a function that makes a widget in v1. `convert` gives the specs, or fails."""
    def answer(request: mock.Request) -> mock.Reply:
        asked = request.body["request"]
        specs = convert([each["spec"] for each in asked["objects"]])
        objects = [each | {"apiVersion": asked["desiredAPIVersion"], "spec": spec}
                   for each, spec in zip(asked["objects"], specs or [])]
        response = {"uid": asked["uid"], "result": {"status": "Success" if specs else "Failure"}, "convertedObjects": objects}
        return mock.Reply({"apiVersion": request.body["apiVersion"], "kind": "ConversionReview", "response": response})

    group = f"{u.ns}.example.com"
    older = f"/apis/{group}/v1/namespaces/{{ns}}/widgets"

    def make(user: User, name: str, **spec: Any) -> None:
        user.rest("POST", older, named(name, apiVersion=f"{group}/v1", kind="Widget", spec={"size": 1, **spec}))

    with serving(answer) as server:
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": server.url, "caBundle": server.ca_bundle}}
        conversion = {"strategy": "Webhook", "webhook": webhook}
        u.rest("POST", CRDS, custom.definition(group, custom.version(), custom.version("v2"), conversion=conversion))
        eventually("widgets", lambda: u.request("GET", older).ok)
        try:
            yield older.replace("/v1/", "/v2/"), make
        finally:
            u.rest("DELETE", f"{CRDS}/widgets.{group}")


def unconvertible_object(u: User) -> None:
    other = User(u.api, f"{u.ns}-other")
    with widgets(u, lambda specs: None if any("odd" in spec for spec in specs) else specs) as (newer, make):
        make(u, "good")
        make(other, "bad", odd=True)
        equal(names(u, f"{newer}?limit=500"), ["good"])
        equal(other.request("GET", f"{newer}?limit=500").status_code, 500)


def undecodable_object(u: User) -> None:
    assert u.api.store
    other = User(u.api, f"{u.ns}-other")
    key = b64(f"/registry/podtemplates/{other.ns}/bad")
    path = f"{CORE}/podtemplates"
    u.rest("POST", path, named("good", template={"spec": pod()["spec"]}))
    requests.post(f"{u.api.store.url}/v3/kv/put", json={"key": key, "value": b64(b"\xff")}, timeout=20)
    try:
        equal(names(u, f"{path}?limit=500"), ["good"])
        equal(other.request("GET", f"{path}?limit=500").status_code, 500)
    finally:
        requests.post(f"{u.api.store.url}/v3/kv/deleterange", json={"key": key}, timeout=20)
    eventually("the mended namespace", lambda: other.request("GET", path).ok)


def mended_conversion(u: User) -> None:
    edition = ["faulty"]
    with widgets(u, lambda specs: [spec | {"by": edition[0]} for spec in specs]) as (newer, make):
        make(u, "a")
        eventually("a list", lambda: u.request("GET", newer).ok)
        edition[0] = "mended"
        equal(u.rest("GET", f"{newer}/a")["spec"]["by"], "mended")


def slow_first_list(u: User) -> None:
    def slowly(specs: list[Json]) -> list[Json]:
        time.sleep(0.1 * len(specs))
        return specs

    with widgets(u, slowly) as (newer, make):
        for index in range(20):
            make(u, f"w{index}")
        eventually("a list", lambda: u.request("GET", f"{newer}?timeout=1s").ok, 30)


def store_away(u: User) -> None:
    """Tokens hold, and a write that timed out meanwhile is not made when the store is back."""
    assert u.api.store
    u.k("create serviceaccount reader")
    u.k("create role reader --verb=list --resource=configmaps")
    u.k(f"create rolebinding reader --role=reader --serviceaccount={u.ns}:reader")
    u.rest("POST", f"{CORE}/pods", pod("p", serviceAccountName="reader"))

    def lists(token: str) -> int:
        with u.api.session() as session:
            session.cert = None
            url = f"{u.api.url}{CONFIGMAPS.format(ns=u.ns)}?resourceVersion=0"
            return session.get(url, headers={"Authorization": f"Bearer {token}"}, timeout=45).status_code

    first, *unused = (u.k(f"create token reader {bound}").strip()
                      for bound in ("", "", "--bound-object-kind=Pod --bound-object-name=p"))
    eventually("the account to be allowed", lambda: lists(first) == 200)
    u.api.store.kill()
    try:
        equal([lists(token) for token in unused], [200, 200])
        expect(not u.request("POST", f"{CONFIGMAPS}?timeout=1s", named("late")).ok, "a create without a store")
    finally:
        u.api.store.start()
    eventually("the store", lambda: u.request("POST", CONFIGMAPS, named("next")).ok)
    time.sleep(1)
    expect("late" not in names(u, CONFIGMAPS), "the create that timed out was made later")


if __name__ == "__main__":
    steps.run([write_ends_with_request, nothing_outlives_namespace, owner_in_unserved_version, unconvertible_object,
               undecodable_object, mended_conversion, slow_first_list, store_away], housekeeping.plane)
