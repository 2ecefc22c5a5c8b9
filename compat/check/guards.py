"""Calls to webhooks and issuers, what must not get past a check, and the habits of clients.

The server needs flags, so `--target up` is out.
"""

from __future__ import annotations

import base64
import contextlib
import json
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import requests
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa

import outside
import servers
from access_areas.world import b64url, jwt, write
from extensions_areas.kit import b64
from extensions_areas.mock import Mock, Reply, Request
from steps import User, equal, eventually, expect, run

MAPS = "/api/v1/namespaces/{ns}/configmaps"
PODS = "/api/v1/namespaces/{ns}/pods"
POD = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "c"}]}}
PASSWORD = "open-sesame"
# What the authorization webhook answers for `asks-N`, and whether that is a failure.
REVIEW_REPLIES: list[tuple[Any, bool]] = [
    ({}, False), ("status: {allowed: true}", False), ({"kind": "SubjectAccessReview", "status": {}}, False),
    ({"status": "error"}, True), ({"status": {"reason": 1}}, True), ([], True), ("", True), ("<html>", True),
    ({"kind": "Status", "apiVersion": "v1", "status": "Success"}, True),
    ({"kind": "TokenReview", "apiVersion": "authentication.k8s.io/v1", "status": {}}, True),
    ({"kind": "SubjectAccessReview", "apiVersion": "authorization.k8s.io/v1beta1", "status": {}}, True),
]


class World:
    """The mocks and the files that the server's flags and environment name."""

    def __init__(self, target: str, folder: Path, stack: contextlib.ExitStack) -> None:
        self.target, self.folder, self.pki = target, folder, servers.Pki(folder / "mocks")
        self.key, self.issuer_is_up = rsa.generate_private_key(65537, 2048), True
        self.together = threading.Barrier(4, timeout=2)
        self.issuer = stack.enter_context(Mock(self.answer_issuer, self.pki))
        self.authorizer = stack.enter_context(Mock(self.answer_review, self.pki))
        self.proxy = stack.enter_context(Mock(lambda _: Reply("", 502), None))
        url = self.authorizer.url.replace("//", f"//api:{PASSWORD}@")
        cluster = {"server": url, "certificate-authority": self.pki.ca}
        kubeconfig = write(folder / "hook.json", {"clusters": [{"cluster": cluster}], "users": [{"user": {}}]})
        webhook = {"timeout": "3s", "subjectAccessReviewVersion": "v1", "failurePolicy": "Deny",
                   "matchConditionSubjectAccessReviewVersion": "v1",
                   "matchConditions": [{"expression": "request.user.startsWith('asks-')"}],
                   "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": str(kubeconfig)}}
        authorizers = write(folder / "authorizers.json", {
            "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthorizationConfiguration",
            "authorizers": [{"type": "Webhook", "name": "veto", "webhook": webhook}, {"type": "RBAC", "name": "rbac"}]})
        policy = write(folder / "policy.json", {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [
            {"level": "RequestResponse", "verbs": ["list"], "resources": [{"resources": ["secrets"]}]}]})
        self.flags = [f"--authentication-config={self.configure('cluster')}", f"--authorization-config={authorizers}",
                      f"--audit-policy-file={policy}", f"--audit-log-path={folder / 'audit.log'}"]

    def configure(self, *audiences: str) -> Path:
        issuer = {"url": self.issuer.url, "certificateAuthority": Path(self.pki.ca).read_text(),
                  "audiences": audiences, "audienceMatchPolicy": "MatchAny"}
        mappings = {"username": {"claim": "sub", "prefix": "sso:"}, "groups": {"claim": "groups", "prefix": ""}}
        return write(self.folder / "authentication.json", {
            "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration",
            "jwt": [{"issuer": issuer, "claimMappings": mappings}]})

    def token(self, **claims: Any) -> str:
        usual = {"iss": self.issuer.url, "aud": "cluster", "sub": "someone", "exp": int(time.time()) + 600}
        return jwt(usual | claims, self.key, kid="one")

    def answer_issuer(self, request: Request) -> Reply:
        """Behind a firewall that wants a User-Agent, in a framework that wants a final slash."""
        if not self.issuer_is_up or not request.headers["User-Agent"]:
            return Reply("", 503)
        if not request.path.endswith("/"):
            return Reply("", 301, {"Location": f"{request.path}/"})
        if request.path == "/groups/":
            return Reply(self.token(groups=[request.headers["Authorization"]]))
        modulus = b64url(self.key.public_key().public_numbers().n.to_bytes(256))
        return Reply({"issuer": self.issuer.url, "jwks_uri": f"{self.issuer.url}/keys",
                      "keys": [{"kty": "RSA", "kid": "one", "e": "AQAB", "n": modulus}]})

    def answer_review(self, request: Request) -> Reply | None:
        match request.body["spec"]["user"].removeprefix("asks-"):
            case "in-vain":
                return None
            case "together":
                self.together.wait()
                return Reply({"status": {"allowed": True}})
            case index:
                return Reply(REVIEW_REPLIES[int(index)][0])


world: World


@contextlib.contextmanager
def plane(target: str) -> Iterator[servers.Api]:
    global world
    with servers.scratch() as folder, contextlib.ExitStack() as stack:
        world, store = World(target, folder, stack), servers.Store(servers.TARGETS[target][1], folder)
        api = servers.ApiServer(servers.TARGETS[target][0], folder, store, world.flags)
        api.argv.remove("--authorization-mode=Node,RBAC")
        api.argv[:0] = ["env", f"HTTPS_PROXY={world.proxy.url}", "NO_PROXY=.svc,192.0.2.0/24"]
        for process in (store, api):
            stack.enter_context(servers.running(process))
        yield api


def verdict(request: Request, **response: Any) -> Reply:
    return Reply({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
                  "response": {"uid": request.body["request"]["uid"], "allowed": False, **response}})


def register(u: User, sort: str, url: str, bundle: bytes = b"", resource: str = "configmaps") -> None:
    rule = {"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE", "DELETE"], "resources": [resource]}
    u.rest("POST", f"/apis/admissionregistration.k8s.io/v1/{sort}webhookconfigurations", {
        "metadata": {"name": u.ns},
        "webhooks": [{"name": "guard.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                      "rules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": u.ns}},
                      "clientConfig": {"url": url, "caBundle": base64.b64encode(
                          bundle + Path(world.pki.ca).read_bytes()).decode()}}]})


def first_refusal(u: User) -> int:
    def code() -> int | None:
        reply = u.request("POST", f"{MAPS}?dryRun=All", {"metadata": {"name": "a"}})
        return None if reply.ok else reply.status_code
    return int(eventually("the webhook to be in force", code, 20))


def is_heard(u: User, answer: Callable[[Request], Reply], bundle: bytes = b"") -> None:
    with Mock(answer, world.pki) as hook:
        register(u, "validating", f"{hook.url}/check", bundle)
        equal(first_refusal(u), 400)


def a_webhook_may_redirect(u: User) -> None:
    is_heard(u, lambda it: verdict(it) if it.path == "/check/" else Reply("", 307, {"Location": "check/"}))


def a_busy_webhook_is_asked_again(u: User) -> None:
    busy = [Reply("", 429, {"Retry-After": "1"}), Reply("", 503, {"Retry-After": "0"})]
    is_heard(u, lambda it: busy.pop() if busy else verdict(it))


def a_webhook_may_answer_in_yaml(u: User) -> None:
    is_heard(u, lambda it: Reply(yaml.safe_dump(verdict(it).body)))


def bad_blocks_spoil_no_bundle(u: User) -> None:
    blocks = [b"-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----\n" % it for it in (b"<paste>", b"AAAA")]
    is_heard(u, verdict, b"".join(blocks) + Path(world.pki.ca).read_bytes()[:150] + b"\n")


def the_environment_names_a_proxy(u: User) -> None:
    register(u, "validating", "https://hook.invalid/check")
    equal(first_refusal(u), 500)
    equal({(it.method, it.target) for it in world.proxy.take()}, {("CONNECT", "hook.invalid:443")})


def a_marked_deletion_is_reviewed_again(u: User) -> None:
    u.request("POST", "/api/v1/namespaces/{ns}/serviceaccounts", {"metadata": {"name": "default"}})
    u.rest("POST", PODS, POD)
    with Mock(lambda it: verdict(it, allowed=True), world.pki) as hook:
        register(u, "validating", hook.url, resource="pods")
        eventually("the webhook", lambda: u.request("DELETE", f"{PODS}/p?dryRun=All").ok and hook.take())
        u.rest("DELETE", f"{PODS}/p")
        # Upstream repeats the first review if its cache is behind.
        marked = ["deletionTimestamp" in it.body["request"]["oldObject"]["metadata"] for it in hook.take()]
        equal(marked[-2:], [False, True])


def define_racks(u: User) -> str:
    schema = {"type": "object", "properties": {"spec": {"type": "object"}}}
    u.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
        "metadata": {"name": "racks.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"plural": "racks", "kind": "Rack"},
                 "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]}})
    path = "/apis/example.com/v1/namespaces/{ns}/racks"
    eventually("the new kind", lambda: u.request("GET", path).ok, 20)
    return path


RACK = {"apiVersion": "example.com/v1", "kind": "Rack", "metadata": {"name": "wanted"}, "spec": {}}


def unknown_fields_of_a_patch_are_validated_and_not_stored(u: User) -> None:
    patch = base64.b64encode(json.dumps([{"op": "add", "path": "/spec/odd", "value": 1}]).encode()).decode()
    with (Mock(lambda it: verdict(it, allowed=True, patchType="JSONPatch", patch=patch), world.pki) as mutating,
          Mock(lambda it: verdict(it, allowed=True), world.pki) as validating):
        path = define_racks(u)
        register(u, "mutating", mutating.url, resource="racks")
        register(u, "validating", validating.url, resource="racks")
        eventually("both", lambda: u.rest("POST", f"{path}?dryRun=All", RACK) and mutating.take() and validating.take())
        equal(u.rest("POST", path, RACK)["spec"], {})
        equal(validating.take()[-1].body["request"]["object"]["spec"], {"odd": 1})


def groups_of(u: User, token: str) -> Any:
    reply = requests.post(f"{u.api.url}/apis/authentication.k8s.io/v1/selfsubjectreviews", json={}, timeout=20,
                          headers={"Authorization": f"Bearer {token}"}, verify=u.session.verify)
    return reply.ok and reply.json()["status"]["userInfo"]["groups"]


def an_issuers_habits_are_understood(u: User) -> None:
    now = int(time.time())
    eventually("a token to hold", lambda: groups_of(u, world.token()), 20)
    cases: list[tuple[dict[str, Any], bool]] = [
        ({"exp": str(now + 600), "nbf": f"{now - 10}.5", "iat": str(now)}, True), ({"exp": str(now - 600)}, False),
        ({"nbf": "soon"}, False), ({"iat": "then"}, False), ({"nonce": 1}, False)]
    equal([(claims, bool(groups_of(u, world.token(**claims)))) for claims, _ in cases], cases)
    source = {"endpoint": f"{world.issuer.url}/groups", "access_token": "ops"}
    distributed = world.token(_claim_names={"groups": "a"}, _claim_sources={"a": source})
    equal(eventually("the groups", lambda: groups_of(u, distributed), 20), ["Bearer ops", "system:authenticated"])


def an_edit_keeps_the_keys_of_an_issuer(u: User) -> None:
    eventually("a token to hold", lambda: groups_of(u, world.token()), 20)
    world.issuer_is_up = False
    world.configure("cluster", "dashboard")
    time.sleep(2.5)
    groups = groups_of(u, world.token(sub="eve"))
    world.issuer_is_up = True
    expect(groups, "after the edit a good token gets 401")


def as_user(u: User, name: str) -> requests.Response:
    """Asks for what RBAC allows to everyone."""
    return u.api.session().get(f"{u.api.url}/api", headers={"Impersonate-User": name}, timeout=20)


def a_garbled_review_is_a_failure(u: User) -> None:
    for index, (reply, is_failure) in enumerate(REVIEW_REPLIES):
        equal((reply, not as_user(u, f"asks-{index}").ok), (reply, is_failure))


def equal_reviews_do_not_queue(u: User) -> None:
    with ThreadPoolExecutor(4) as pool:
        equal(list(pool.map(lambda _: as_user(u, "asks-together").status_code, range(4))), [200] * 4)


def a_password_is_sent_and_not_shown(u: User) -> None:
    reply = as_user(u, "asks-in-vain")
    expect(not reply.ok and PASSWORD not in reply.text + u.api.log.read_text(), f"it is shown: {reply.text}")
    equal(world.authorizer.take()[-1].headers["Authorization"], "Basic " + b64(f"api:{PASSWORD}"))


def a_table_of_secrets_is_audited_without_their_values(u: User) -> None:
    made = u.rest("POST", "/api/v1/namespaces/{ns}/secrets",
                  {"metadata": {"name": "db"}, "stringData": {"a": PASSWORD}})
    u.k("get secrets")
    log = world.folder / "audit.log"
    eventually("the event", lambda: "columnDefinitions" in log.read_text(), 10)
    expect(made["data"]["a"] not in log.read_text(), "the Secret's value is in the audit log")


def an_allocation_cannot_grant_admin_access(u: User) -> None:
    path = "/apis/resource.k8s.io/v1/namespaces/{ns}/resourceclaims"
    u.rest("POST", path, {"metadata": {"name": "gpu"}, "spec": {"devices": {"requests": [
        {"name": "one", "exactly": {"deviceClassName": "gpu.example.com"}}]}}})
    result = {"request": "one", "driver": "gpu.example.com", "pool": "p", "device": "d", "adminAccess": True}
    allocated = {"status": {"allocation": {"devices": {"results": [result]}}}}
    equal(u.request("PATCH", f"{path}/gpu/status", allocated).status_code, 422)


def the_right_to_openapi_reaches_only_the_document(u: User) -> None:
    group, services = "things.example.com", "/apis/apiregistration.k8s.io/v1/apiservices"
    listed = {"kind": "APIResourceList", "groupVersion": f"{group}/v1", "resources": []}
    with Mock(lambda _: Reply(listed), world.pki) as api:
        u.rest("POST", "/api/v1/namespaces/{ns}/services", {
            "metadata": {"name": "api"}, "spec": {"type": "ExternalName", "externalName": servers.HOST_IP}})
        u.rest("POST", services, {"metadata": {"name": f"v1.{group}"}, "spec": {
            "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
            "insecureSkipTLSVerify": True, "service": {"namespace": u.ns, "name": "api", "port": api.port}}})
        eventually("the API to be available", lambda: u.request("GET", f"/apis/{group}/v1/things").ok, 30)
        request = u.session.prepare_request(requests.Request("GET", u.api.url, {"Impersonate-User": "nobody"}))
        request.url = f"{u.api.url}/openapi/v3/apis/{group}/v1{'/%2E%2E' * 5}/apis/{group}/v1/things"
        reply = u.session.send(request)
        u.rest("DELETE", f"{services}/v1.{group}")
        expect(not reply.ok, "it was passed on")


def a_proxied_request_has_no_deadline_of_ours(u: User) -> None:
    def slowly(_: Request) -> Reply:
        time.sleep(0.3)
        return Reply()

    with Mock(slowly, None) as pod:
        u.request("POST", "/api/v1/namespaces/{ns}/serviceaccounts", {"metadata": {"name": "default"}})
        u.rest("POST", PODS, POD)
        u.rest("PATCH", f"{PODS}/p/status", {"status": {"podIP": servers.HOST_IP}})
        for timeout in ("1ms", "30"):
            equal(u.request("GET", f"{PODS}/p:{pod.port}/proxy/?timeout={timeout}").status_code, 200)


def an_empty_namespace_means_every_namespace(u: User) -> None:
    u.rest("POST", define_racks(u), RACK)
    u.rest("POST", MAPS, {"metadata": {"name": "wanted"}})
    for path, code in (("/api/v1/namespaces//configmaps", 400), ("/apis/example.com/v1/namespaces//racks", 404)):
        for query in ("", "?watch=True&timeoutSeconds=1"):
            expect('"wanted"' in u.request("GET", path + query).text, f"{path}{query} lacks the object")
        equal([u.request(*it).status_code for it in (("GET", f"{path}/wanted"), ("DELETE", path))], [code, code])


def a_selector_of_over_64_kib_is_answered(u: User) -> None:
    """Over HTTP/1.1 after a request with a body, and by kubectl over HTTP/2."""
    ids = [f"{number:036}" for number in range(2000)]
    for name in (ids[-1], "other"):
        u.rest("POST", MAPS, {"metadata": {"name": name, "labels": {"id": name}}})
    selector = f"id in ({','.join(ids)})"
    equal([it["metadata"]["name"] for it in u.rest("GET", f"{MAPS}?labelSelector={selector}")["items"]], ids[-1:])
    equal(u.k(f"get configmaps,secrets,services -o name -l '{selector}'").strip(), f"configmap/{ids[-1]}")


def a_watch_over_websocket_ends_with_the_normal_code(u: User) -> None:
    assert isinstance(u.session.cert, tuple) and isinstance(u.session.verify, str)
    context = ssl.create_default_context(cafile=u.session.verify)
    context.load_cert_chain(*u.session.cert)
    address = ("127.0.0.1", int(u.api.url.rpartition(":")[2]))
    with context.wrap_socket(socket.create_connection(address, 10), server_hostname="localhost") as stream:
        stream.sendall(f"GET /api/v1/namespaces/{u.ns}/secrets?watch=1&timeoutSeconds=1 HTTP/1.1\r\n"
                       "Host: localhost\r\nOrigin: https://localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                       "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAECAwQFBgcICQoLDA0ODw==\r\n\r\n".encode())
        received = b"".join(iter(lambda: stream.recv(4096), b""))
    equal(received.partition(b"\r\n\r\n")[2][:4], b"\x88\x02" + (1000).to_bytes(2))


def an_open_quote_in_the_token_file_stops_the_start(u: User) -> None:
    (u.home / "tokens.csv").write_text('first,ann,1,"dev\nsecond,ben,2,"ops"\n')
    said = u.sh(" ".join([*u.api.argv, "--token-auth-file=tokens.csv", f"--secure-port={servers.free_port()}"]), code=1)
    expect("quote" in said, said)


def only_for_pintle() -> None:
    if servers.TARGETS[world.target][0] == "ref":
        raise outside.Absent("upstream has no such command")


def a_failed_env_never_reaches_the_usual_cluster(u: User) -> None:
    only_for_pintle()
    script = f'eval "$({servers.pintle()} env --data-dir=none)" || echo failed; kubectl -n {u.ns} create cm stray'
    done = subprocess.run(["bash", "-c", script], env=u.env, cwd=u.home, capture_output=True, text=True, timeout=45)
    equal((done.stdout, u.request("GET", f"{MAPS}/stray").status_code), ("failed\n", 404))


def the_key_of_a_kubeconfig_names_its_algorithm(_: User) -> None:
    only_for_pintle()
    with servers.control_plane("up") as api:
        key = yaml.safe_load(api.kubeconfig.read_text())["users"][0]["user"]["client-key-data"]
        equal(base64.b64decode(key).splitlines()[0], b"-----BEGIN EC PRIVATE KEY-----")


if __name__ == "__main__":
    run([a_webhook_may_redirect, a_busy_webhook_is_asked_again, a_webhook_may_answer_in_yaml,
         bad_blocks_spoil_no_bundle, the_environment_names_a_proxy, a_marked_deletion_is_reviewed_again,
         unknown_fields_of_a_patch_are_validated_and_not_stored, an_issuers_habits_are_understood,
         an_edit_keeps_the_keys_of_an_issuer, a_garbled_review_is_a_failure, equal_reviews_do_not_queue,
         a_password_is_sent_and_not_shown, a_table_of_secrets_is_audited_without_their_values,
         an_allocation_cannot_grant_admin_access, the_right_to_openapi_reaches_only_the_document,
         a_proxied_request_has_no_deadline_of_ours, an_empty_namespace_means_every_namespace,
         a_selector_of_over_64_kib_is_answered, a_watch_over_websocket_ends_with_the_normal_code,
         an_open_quote_in_the_token_file_stops_the_start, a_failed_env_never_reaches_the_usual_cluster,
         the_key_of_a_kubeconfig_names_its_algorithm], plane)
