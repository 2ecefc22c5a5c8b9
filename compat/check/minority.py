"""A member without a majority: it claims no readiness, draws no calls, and can still be backed up."""

from __future__ import annotations

import concurrent.futures
import contextlib
import socket
import time

import requests

import servers
from etcdcheck import harness
from etcdcheck.backup import contents, export, populate, restore, save
from etcdcheck.harness import Run, execute, expect, same, step, until
from etcdcheck.rpc import PATIENCE
from etcdcheck.topology import Cluster


@step("minority/says-ready-only-once-it-can-serve")
def says_ready(t: Run) -> None:
    systemd = t.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(str(t.folder / "notify"))
    systemd.setblocking(False)
    cluster, notes = Cluster(t, start=False), list[bytes]()
    first, second, _ = cluster.members
    first.prefix = ["env", f"NOTIFY_SOCKET={systemd.getsockname()}"]

    def claims() -> list[bool]:
        with contextlib.suppress(BlockingIOError):
            notes.append(systemd.recv(200))
        return [b"READY=1" in b"".join(notes), "ready to serve client requests" in first.log.read_text()]

    first.start(wait=False)
    time.sleep(3)
    same([False, False], claims(), "alone, it has told systemd and the log that it is ready")
    second.start()
    until("readiness", lambda: all(claims()))


@step("minority/draws-no-calls")
def draws_no_calls(t: Run) -> None:
    """While a restarted member has yet to reach the others, a client that was given all three loses no write."""
    cluster = Cluster(t, cuttable=True)
    late = cluster.others(cluster.leader())[0]
    late.kill()
    cluster.network.cut(late, cluster.others(late))
    late.start(wait=False)
    until("its port to open", lambda: socket.create_connection(("127.0.0.1", late.port))).close()
    command = [str(servers.REF / "etcdctl"), f"--endpoints={','.join(member.url for member in cluster.members)}",
               "--command-timeout=4s", "put", "k", "v"]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        failed = [done.stderr[-200:] for done in pool.map(execute, [command] * 24) if done.returncode]
    expect(not failed, f"{len(failed)} of 24 writes failed, with two members in good health: {failed[:1]}")
    cluster.network.heal()
    until("a read through it", lambda: cluster[late].value("k", timeout=3))


@step("minority/answers-probes", pintle_only=True)
def answers_probes(t: Run) -> None:
    """etcd answers nothing on its client port meanwhile."""
    member = Cluster(t, start=False).members[0]
    member.start(wait=False)
    until("/livez", lambda: requests.get(f"{member.url}/livez", timeout=PATIENCE).ok)
    for path, want in {"/metrics": 200, "/version": 200, "/readyz": 503, "/health": 503}.items():
        same(want, requests.get(member.url + path, timeout=PATIENCE).status_code, path)
    status = requests.post(f"{member.url}/v3/maintenance/status", timeout=PATIENCE).json()
    same(["etcdserver: no leader"], status["errors"], "Status through the gateway")
    same("DEADLINE_EXCEEDED", member.client().attempt("Status", 1).get("code"), "Status through gRPC")
    member.stop()
    assert member.child
    same(0, member.child.returncode, "the status after SIGTERM")


@step("minority/snapshot")
def snapshot(t: Run) -> None:
    cluster = Cluster(t)
    survivor = cluster.members[0]
    compacted = populate(cluster[survivor])
    want = contents(cluster[survivor], compacted)
    for member in cluster.others(survivor):
        member.kill()
    restored = t.member(name="restored", start=False)
    restore(save(survivor), restored)
    same(want, contents(restored.restart(), compacted), "the survivor's snapshot")


@step("minority/export", pintle_only=True)
def exported(t: Run) -> None:
    """Each member is killed right after a write. A majority of their directories have it, and all are still a cluster."""
    cluster = Cluster(t)
    client = cluster[cluster.leader()]
    compacted = populate(client)
    last = client.put("last")
    want = contents(client, compacted)
    for member in cluster.members:
        member.kill()
    whole = 0
    for member in cluster.members:
        restored = t.member(name=f"from-{member.name}", impl="ref", start=False)
        restore(export(member.data, t.folder / f"{member.name}.db"), restored)
        if (reader := restored.restart()).revision() == last:
            same(want, contents(reader, compacted), f"the export of {member.name}")
            whole += 1
    expect(whole >= 2, f"only {whole} of 3 exports have the last write")
    cluster.start(cluster.members)
    same(3, len(cluster.listed(cluster.members[0])), "members afterwards")
    cluster.agree()


if __name__ == "__main__":
    harness.main(jobs=2)
