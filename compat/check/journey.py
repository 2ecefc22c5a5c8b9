"""Replays a real cluster's operator installs from the corpus, and a Helm release's whole life.

For each project: its definitions by server-side apply, its own manifests, then its example custom
resources. No pod runs, so no webhook answers: those that fail closed must refuse, until they are
told to fail open.
"""

from __future__ import annotations

import base64
import contextlib
import json
import random
import re
from collections.abc import Callable
from typing import Any

import requests

import corpus
import outside
from steps import PATIENCE, Failure, User, equal, eventually, expect, run, shows

KINDS = {"gateway-api": "Gateway|GatewayClass|.*Route|ReferenceGrant", "envoy-gateway": "EnvoyProxy|Backend|.*Policy",
         "cilium": "Cilium.*Policy", "cert-manager": "Issuer|Certificate", "ingress-nginx": "Ingress",
         "rabbitmq": "RabbitmqCluster|Queue|Exchange|User|Vhost", "percona": "PerconaXtraDBCluster",
         "secretgen": "Password|RSAKey|SecretTemplate", "kube-prometheus": "Prometheus|Alertmanager|.*Monitor"}
NEEDS = {"envoy-gateway": "gateway-api", "rabbitmq": "cert-manager"}
installed: set[str] = set()


def identity(item: corpus.Object) -> str:
    return f"{item['kind']} {item['metadata'].get('namespace') or 'default'}/{item['metadata']['name']}"


def versions(listing: corpus.Object) -> dict[str, str]:
    return {identity(item): item["metadata"]["resourceVersion"] for item in listing["items"]}


def manifests(project: str, folder: str) -> list[corpus.Object]:
    """The folder's objects; of several with one name, the last."""
    items = (item for path in corpus.files(outside.corpus(project) / folder) for item in corpus.read(path))
    return list({identity(item): item for item in items}.values())


def apply(u: User, items: list[corpus.Object], options: str = "", code: int = 0) -> str:
    for name in {item["metadata"].get("namespace") or "default" for item in items}:
        u.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    return u.sh(f"kubectl apply --server-side -f - {options}", "\n".join(map(json.dumps, items)), code)


def install(project: str, u: User) -> None:
    """Installs a project with its examples, then applies both again, which must change nothing."""
    def webhook_refuses() -> bool:
        with contextlib.suppress(Failure):
            apply(u, examples[:1], "--dry-run=server")
        return "failed calling webhook" in u.stderr

    if project in installed:
        return
    outside.corpus(project)
    if project in NEEDS:
        install(NEEDS[project], u)
    if definitions := manifests(project, "crds"):
        u.k(f"wait --for=condition=Established --timeout={PATIENCE}s {apply(u, definitions, '-o name')}")
    # The log's chart has no metrics adapter, whose APIService would break discovery for later steps.
    own = [item for item in manifests(project, "install") if item["kind"] != "APIService"]
    examples = [item for item in manifests(project, "examples") if re.fullmatch(KINDS[project], item["kind"])]
    if own:
        apply(u, own)
    if closed := [item for item in own if any(hook["failurePolicy"] == "Fail" for hook in item.get("webhooks", []))]:
        eventually("a webhook to refuse", webhook_refuses)
        for item in closed:
            item["webhooks"] = [{**hook, "failurePolicy": "Ignore"} for hook in item["webhooks"]]
        apply(u, closed)
        eventually("the webhooks to fail open", lambda: not webhook_refuses())
    first, second = (versions(json.loads(apply(u, own + examples, "-o json"))) for _ in range(2))
    # The reference stores the default status of a Gateway or a GatewayClass on its first update.
    equal([name for name in first if first[name] != second.get(name) and not name.startswith("Gateway")], [])
    kind, name = examples[0]["kind"], examples[0]["metadata"]["name"]
    shows(u.k(f"get {kind} --all-namespaces"), rf"\b{name} ")
    shows(u.k(f"explain {kind}.spec"), "^FIELDS:")
    installed.add(project)


def project_step(project: str) -> Callable[[User], None]:
    def step(u: User) -> None:
        install(project, u)
    step.__name__ = project
    return step


def gateway_api_invalid(u: User) -> None:
    install("gateway-api", u)
    invalid = [item for path in corpus.files(outside.corpus("gateway-api/invalid")) for item in corpus.read(path)]
    printed = apply(u, invalid, "--dry-run=server", code=1)
    equal(re.findall(r".* serverside-applied.*", printed), [])
    shows(printed, "hostname must not be specified for protocols", "filter.externalAuth must be specified")


def write_chart(u: User, blob_bytes: int) -> None:
    """A chart that Helm stores in a Secret of 1.35 times blob_bytes, with a webhook that has no service."""
    def named(kind: str, version: str = "v1", **rest: Any) -> corpus.Object:
        return {"apiVersion": version, "kind": kind, "metadata": {"name": u.ns}, **rest}

    app, containers = {"app": "web"}, [{"name": "web", "image": "web:{{ .Values.tag }}"}]
    pods = {"metadata": {"labels": app}, "spec": {"containers": containers}}
    hook = {"name": "absent.example.com", "failurePolicy": "{{ .Values.policy }}", "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": u.ns, "name": "absent"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": u.ns}},
            "rules": [{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
                       "resources": ["configmaps", "deployments"]}]}
    chart = u.home / u.ns
    (chart / "templates").mkdir(parents=True)
    (chart / "blob.bin").write_bytes(random.Random(1).randbytes(blob_bytes))
    for name, content in {
        "Chart": {"apiVersion": "v2", "name": "shop", "version": "1.0.0", "kubeVersion": ">=1.34.0-0"},
        "values": {"tag": "1", "policy": "Ignore"},
        "templates/settings": named("ConfigMap", data={"tag": "{{ .Values.tag }}"}),
        "templates/service": named("Service", spec={"selector": app, "ports": [{"port": 80}]}),
        "templates/web": named("Deployment", "apps/v1", spec={"selector": {"matchLabels": app}, "template": pods}),
        "templates/hook": named("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1", webhooks=[hook]),
    }.items():
        (chart / f"{name}.yaml").write_text(json.dumps(content))


def helm_life(u: User) -> None:
    def helm(line: str) -> str:
        return u.sh(f"helm -n {u.ns} {line}")

    def live() -> tuple[str, str, str]:
        settings, web, service = u.get(f"configmap/{u.ns} deployment/{u.ns} service/{u.ns}")["items"]
        image = web["spec"]["template"]["spec"]["containers"][0]["image"]
        return settings["data"]["tag"], image, service["spec"]["clusterIP"]

    def probe() -> requests.Response:
        return u.request("POST", "/api/v1/namespaces/{ns}/configmaps?dryRun=All", {"metadata": {"name": "probe"}})

    write_chart(u, 740_000)
    helm(f"install shop ./{u.ns}")
    size = len(base64.b64decode(u.get("secret sh.helm.release.v1.shop.v1")["data"]["release"]))
    expect(size > 980_000, f"the release Secret has only {size} bytes")
    address = live()[2]
    helm(f"upgrade shop ./{u.ns} --set tag=2")
    equal(live(), ("2", "web:2", address))
    helm("rollback shop 1")
    equal(live(), ("1", "web:1", address))
    shows(helm("history shop"), r"^2\s.*superseded", r"^3\s.*deployed.*Rollback to 1")
    helm(f"upgrade shop ./{u.ns} --set policy=Fail")
    eventually("the webhook to fail closed", lambda: probe().status_code == 500)
    shows(probe().json()["message"], 'failed calling webhook "absent.example.com"')
    helm("uninstall shop --wait")
    equal(u.get("deployments,services,secrets")["items"], [])
    eventually("the webhook to go", lambda: probe().ok)


def helm_too_large(u: User) -> None:
    write_chart(u, 800_000)
    shows(u.sh(f"helm -n {u.ns} install shop ./{u.ns}", code=1), "Too long: may not be more than 1048576 bytes")
    equal(u.get("deployments,secrets")["items"], [])


if __name__ == "__main__":
    run([*map(project_step, KINDS), gateway_api_invalid, helm_life, helm_too_large])
