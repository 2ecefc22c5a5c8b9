"""An API server whose store has a sick member, is restored, is full, or limits it to a prefix.

A step whose name ends in `-on-etcd` puts pintle's API server in front of the real etcd.
"""

from __future__ import annotations

import contextlib
import functools
import json
import shutil
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import grpc
import requests

import servers
from etcdcheck import harness
from etcdcheck.backup import restore, save
from etcdcheck.harness import Member, Run, expect, port, same, step, until
from etcdcheck.rpc import Json, prefix
from etcdcheck.topology import Cluster, delay_syncs

MAPS = "/api/v1/namespaces/default/configmaps"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
Body = Callable[[Run, str], None]


def on_both_stores(name: str, pintle_only: bool = False) -> Callable[[Body], Body]:
    """The body is given the store's implementation."""
    def register(body: Body) -> Body:
        step(name, pintle_only=pintle_only)(lambda t: body(t, t.impl))
        step(f"{name}-on-etcd", pintle_only=True)(lambda t: body(t, "ref"))
        return body
    return register


class Api:
    """A running API server, and its administrator."""

    def __init__(self, t: Run, endpoints: Sequence[str], flags: Sequence[str] = ()) -> None:
        unused = servers.Store(t.impl, t.folder)
        self.server = servers.ApiServer(t.impl, t.folder, unused, flags)
        self.server.argv[self.server.argv.index(f"--etcd-servers={unused.url}")] = (
            f"--etcd-servers={','.join(endpoints)}")
        t.stack.enter_context(servers.running(self.server))

    def request(self, method: str, path: str, body: Json | None = None, user: str = "") -> requests.Response:
        with self.server.session() as session:
            return session.request(method, self.server.url + path, json=body, timeout=20,
                                   headers={"Impersonate-User": user} if user else {})

    def code(self, method: str, path: str, user: str = "") -> int:
        return self.request(method, path, user=user).status_code

    def create(self, name: str, path: str = MAPS, **fields: object) -> None:
        reply = self.request("POST", path, {"metadata": {"name": name}, **fields})
        expect(reply.ok, f"creating {name}: {reply.text[:300]}")

    def grant(self, user: str) -> None:
        self.create(user, f"{RBAC}/clusterrolebindings", subjects=[{"kind": "User", "name": user}],
                    roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"})
        until(f"{user} to be allowed", lambda: self.code("GET", MAPS, user) == 200)

    def watch(self) -> list[object]:
        """A list that grows by the name of each ConfigMap that changes, and by the code of an error."""
        version = self.request("GET", MAPS).json()["metadata"]["resourceVersion"]
        reply = self.server.session().get(f"{self.server.url}{MAPS}?watch=1&resourceVersion={version}", stream=True)
        seen: list[object] = []

        def read() -> None:
            with contextlib.suppress(OSError):
                for event in map(json.loads, reply.iter_lines(chunk_size=None)):
                    seen.append(event["object"].get("code") or event["object"]["metadata"]["name"])
        threading.Thread(target=read, daemon=True).start()
        return seen


def three_members(t: Run, store: str) -> tuple[Cluster, list[Member]]:
    """The list has the leader last."""
    cluster = Cluster(t, cuttable=True, start=False)
    for member in cluster.members:
        member.impl = store
    cluster.start(cluster.members)
    leader = cluster.leader()
    return cluster, [*cluster.others(leader), leader]


def sick_member(t: Run, store: str, fault: str) -> None:
    """Reads, writes, authorization and watches go on without the first endpoint."""
    cluster, (sick, *well) = three_members(t, store)
    api = Api(t, [member.url for member in (sick, *well)])
    seen = api.watch()
    api.create("before")
    if fault == "stalled":
        delay_syncs(t, sick, 600_000)
        for number in range(36):  # more than a member of pintle's holds in memory
            cluster[well[-1]].put(f"elsewhere-{number}", "x" * 1_000_000)
    elif fault == "paused":
        assert sick.child
        sick.child.send_signal(signal.SIGSTOP)
    else:
        cluster.network.cut(sick, well)
    for _ in range(6):
        same(200, api.code("GET", f"{MAPS}/before"), "a get")
    api.create("after")
    api.grant("ann")
    until("the watch to go on", lambda: seen == ["before", "after"])
    same(200, api.code("GET", "/readyz"), "/readyz")


for each in ("stalled", "paused", "cut-off"):
    on_both_stores(f"member/{each}", pintle_only=True)(functools.partial(sick_member, fault=each))


@step("member/mute-at-the-start")
def mute_at_the_start(t: Run) -> None:
    """The first endpoint accepts connections, and never says a word."""
    mute = t.stack.enter_context(socket.create_server(("127.0.0.1", port())))
    Api(t, [f"http://127.0.0.1:{mute.getsockname()[1]}", t.member().url]).create("a")


@on_both_stores("member/all-slow")
def all_slow(t: Run, store: str) -> None:
    _, members = three_members(t, store)
    api = Api(t, [member.url for member in members])
    seen, names = api.watch(), [f"n{number}" for number in range(4)]
    logged = api.server.log.stat().st_size
    for member in members:
        delay_syncs(t, member, 600)
    for name in names:
        api.create(name)
    until("the events", lambda: seen == names)
    expect(b"is not available" not in api.server.log.read_bytes()[logged:], "a member was given up")


def restored(t: Run, store: str, options: Sequence[str]) -> None:
    """The store passes the old revision before the API server reaches it again."""
    member = t.member(impl=store)
    api = Api(t, [member.url])
    snapshot = save(member)
    seen = api.watch()
    api.grant("ann")
    api.create("lost")
    until("the event", lambda: seen == ["lost"])
    member.kill()
    shutil.rmtree(member.data)
    restore(snapshot, member, *options)
    aside = t.member({"data-dir": member.data}, impl=store)
    client = aside.client()
    for number in range(50):
        client.put(f"other/{number}")
    aside.stop()
    member.start()
    with contextlib.suppress(requests.ConnectionError):
        expect(api.code("GET", f"{MAPS}/lost") == 404, "a lost object is served")
    until("the watch to expire", lambda: seen == ["lost", 410])
    assert api.server.child
    same(1, api.server.child.wait(20), "the exit status")
    api.server.start()
    same([404, 403], [api.code("GET", f"{MAPS}/lost"), api.code("GET", MAPS, "ann")], "after the restart")


on_both_stores("restore/caught-up", pintle_only=True)(functools.partial(restored, options=[]))
on_both_stores("restore/bumped", pintle_only=True)(
    functools.partial(restored, options=["--bump-revision=1000", "--mark-compacted"]))


@on_both_stores("restore/none-after-a-compaction", pintle_only=True)
def restart_after_a_compaction(t: Run, store: str) -> None:
    """A compaction that takes the last write with it is no restore."""
    member = t.member(impl=store)
    api = Api(t, [member.url])
    seen = api.watch()
    api.create("gone")
    api.request("DELETE", f"{MAPS}/gone")
    until("the events", lambda: seen == ["gone", "gone"])
    client = member.client()
    client.call("Compact", revision=client.revision(), physical=True)
    api.request("GET", MAPS)
    member.restart()
    api.create("after")
    until("the watch to go on", lambda: seen == ["gone", "gone", "after"])


@on_both_stores("nospace/start")
def start_under_the_alarm(t: Run, store: str) -> None:
    """The server starts, reads and deletes. After the disarm it takes its lease again."""
    member = t.member(impl=store)
    api, client = Api(t, [member.url]), member.client()
    api.create("big")
    api.server.kill()
    leases = prefix("/registry/masterleases/")
    client.call("DeleteRange", **leases)
    alarm = {"memberID": client.call("Status")["header"]["member_id"], "alarm": "NOSPACE"}
    client.call("Alarm", action="ACTIVATE", **alarm)
    api.server.start(timeout=60)
    same([200, 200, 404], [api.code(method, f"{MAPS}/big") for method in ("GET", "DELETE", "GET")], "get, delete, get")
    same(500, api.request("POST", MAPS, {"metadata": {"name": "a"}}).status_code, "a create")
    client.call("Alarm", action="DEACTIVATE", **alarm)
    api.create("a")
    until("the server's lease", lambda: client.call("Range", **leases).get("kvs"))


@on_both_stores("user/limited-to-a-prefix")
def limited_user(t: Run, store: str) -> None:
    """The common name of the server's certificate is a user who may read and write only under `--etcd-prefix`."""
    pki = servers.Pki(t.folder / "store-pki")
    member, metrics = t.member({"bcrypt-cost": 4}, impl=store, start=False), f"http://127.0.0.1:{port()}"
    member.url, member.health = f"https://{member.address}", f"{metrics}/health"
    cert, key = pki.issue("root")
    member.flags |= {"listen-client-urls": member.url, "advertise-client-urls": member.url, "cert-file": cert,
                     "key-file": key, "trusted-ca-file": pki.ca, "client-cert-auth": "true",
                     "listen-metrics-urls": metrics}
    member.start()
    root = member.client(grpc.ssl_channel_credentials(*(Path(path).read_bytes() for path in (pki.ca, key, cert))))
    root.call("RoleAdd", name="tenant")
    root.call("RoleGrantPermission", name="tenant", perm={"permType": "READWRITE", **prefix("/tenant/")})
    for name in ("root", "tenant"):
        root.call("UserAdd", name=name, password="unused")
        root.call("UserGrantRole", user=name, role=name)
    root.call("AuthEnable")
    cert, key = pki.issue("tenant")
    api = Api(t, [member.url], ["--etcd-prefix=/tenant", f"--etcd-cafile={pki.ca}", f"--etcd-certfile={cert}",
                                f"--etcd-keyfile={key}"])
    seen = api.watch()
    api.create("before")
    api.create("expiring", "/api/v1/namespaces/default/events", involvedObject={"namespace": "default"})
    member.restart()
    until("another tenant's write", lambda: root.put("/other/key"))
    same(1, len(api.request("GET", MAPS).json()["items"]), "a list")
    api.create("after")
    api.grant("ann")
    until("the events", lambda: seen == ["before", "after"])


if __name__ == "__main__":
    harness.main(jobs=1)
