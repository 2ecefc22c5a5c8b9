"""The target and upstream side by side on one store: endpoints, leases, and the authorities that both publish."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import servers
from corpus import Object
from steps import User, equal, eventually, expect, run
from takeover import twin

ADDRESS = "192.0.2.10"  # only announced, never dialled
ENDPOINTS = "/api/v1/namespaces/default/endpoints/kubernetes"
SLICE = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
AUTHORITIES = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
ROUND = 10  # seconds between two renewals
peer: list[servers.ApiServer] = []


@contextlib.contextmanager
def both(target: str) -> Iterator[servers.Api]:
    api_impl, store_impl = servers.TARGETS[target]
    expect(store_impl != "embedded", "this check needs a store that two servers can share")
    with servers.control_plane("ref" if store_impl == "ref" else "ref-on-pintle") as reference:
        assert isinstance(reference, servers.ApiServer) and reference.pki
        own = reference.log.with_name("own-ca.crt")
        own.write_bytes(Path(reference.pki.ca).read_bytes())
        peer.append(twin(reference, api_impl))
        peer[0].argv += [f"--advertise-address={ADDRESS}", f"--client-ca-file={own}"]
        with servers.running(peer[0]):
            yield reference


def listed(u: User) -> list[str]:
    """What the Endpoints and the EndpointSlice say, if they agree."""
    old = [each["ip"] for subset in u.rest("GET", ENDPOINTS).get("subsets", []) for each in subset["addresses"]]
    return old if old == [each["addresses"][0] for each in u.rest("GET", SLICE)["endpoints"] or []] else []


def both_are_listed(u: User) -> None:
    eventually("both addresses", lambda: listed(u) == [servers.HOST_IP, ADDRESS])


def one_identity_a_host(u: User) -> None:
    equal(len(u.rest("GET", LEASES)["items"]), 1)


def a_new_authority_is_published(u: User) -> None:
    added = Path(servers.Pki(u.home / "added").ca).read_text()
    with (u.home / "own-ca.crt").open("a", newline="\r\n") as file:
        file.write(f"# added later\n{added}")
    eventually("the new authority", lambda: added in u.rest("GET", AUTHORITIES)["data"]["client-ca-file"])


def neither_undoes_the_other(u: User) -> None:
    def read() -> list[Object]:
        flow = "/apis/flowcontrol.apiserver.k8s.io/v1"
        lists = [u.rest("GET", f"{flow}/{plural}") for plural in ("flowschemas", "prioritylevelconfigurations")]
        return [*(u.rest("GET", path) for path in (ENDPOINTS, SLICE, AUTHORITIES)), *(each["items"] for each in lists)]

    before = read()
    time.sleep(6.5 * ROUND)
    equal(read(), before)


def a_server_that_stops_leaves_at_once(u: User) -> None:
    peer[0].stop()
    equal(listed(u), [servers.HOST_IP])


def upstream_drops_a_killed_target(u: User) -> None:
    peer[0].start()
    both_are_listed(u)
    peer[0].kill()
    eventually("one address", lambda: listed(u) == [servers.HOST_IP])


def the_target_drops_a_killed_upstream(u: User) -> None:
    peer[0].start()
    both_are_listed(u)
    u.api.kill()
    u.api = peer[0]
    eventually("one address", lambda: listed(u) == [ADDRESS])


if __name__ == "__main__":
    run([both_are_listed, one_identity_a_host, a_new_authority_is_published, neither_undoes_the_other,
         a_server_that_stops_leaves_at_once, upstream_drops_a_killed_target, the_target_drops_a_killed_upstream], both)
