"""Two API servers on three store members: any one process may die, and the store may move between etcd and pintle."""

from __future__ import annotations

import contextlib
import itertools
import json
import threading
import time
from collections.abc import Iterator

import requests

import servers
from etcdcheck import harness
from etcdcheck.backup import contents, populate, restore, save
from etcdcheck.harness import Run, expect, port, same, step, until
from etcdcheck.topology import Cluster

MAPS = "/api/v1/namespaces/default/configmaps"


def api_servers(t: Run, cluster: Cluster) -> list[servers.ApiServer]:
    """Each has its own certificates, which is all the same to an administrator of each."""
    endpoints, found = ",".join(member.url for member in cluster.members), []
    for name in "ab":
        unused = servers.Store(t.impl, t.folder / name)
        api = servers.ApiServer(t.impl, t.folder / name, unused, [f"--etcd-servers={endpoints}"])
        t.stack.enter_context(servers.running(api))
        found.append(api)
    return found


class Traffic:
    """A writer and a watcher that turn to the other API server when one fails, as a load balancer would."""

    def __init__(self, t: Run, apis: list[servers.ApiServer]) -> None:
        self.apis, self.over = apis, threading.Event()
        self.written: list[tuple[float, str]] = []
        self.watched: list[str] = []
        self.expired = 0
        t.stack.callback(self.over.set)
        version = apis[0].session().get(apis[0].url + MAPS).json()["metadata"]["resourceVersion"]
        threading.Thread(target=self._write, daemon=True).start()
        threading.Thread(target=self._watch, args=(version,), daemon=True).start()

    def _turns(self) -> Iterator[tuple[str, requests.Session]]:
        for turn in itertools.cycle([(api.url, api.session()) for api in self.apis]):
            if self.over.wait(0.03):
                return
            yield turn

    def _write(self) -> None:
        for number, (url, session) in enumerate(self._turns()):
            with contextlib.suppress(OSError):
                if session.post(url + MAPS, json={"metadata": {"name": f"n{number}"}}, timeout=5).ok:
                    self.written.append((time.monotonic(), f"n{number}"))

    def _watch(self, version: str) -> None:
        for url, session in self._turns():
            query = {"watch": "true", "resourceVersion": version}
            with contextlib.suppress(OSError), session.get(url + MAPS, params=query, stream=True) as reply:
                for event in map(json.loads, reply.iter_lines(chunk_size=None) if reply.ok else ()):
                    if event["type"] == "ERROR":
                        self.expired += event["object"].get("code") == 410
                        break
                    version = event["object"]["metadata"]["resourceVersion"]
                    self.watched.append(event["object"]["metadata"]["name"])

    def progress(self, when: str) -> None:
        count = len(self.written)
        until(f"writes {when}", lambda: len(self.written) >= count + 10, 90)

    def longest_pause(self) -> float:
        return max(later - earlier for (earlier, _), (later, _) in itertools.pairwise(self.written))

    def verify(self) -> None:
        """Every acknowledged write is on both API servers, and has reached the watcher once and in order."""
        written = [name for _, name in self.written]
        until("the watcher to catch up", lambda: written[-1] in self.watched)
        same([0, written], [self.expired, [name for name in self.watched if name in written]], "expiries and events")
        for api in self.apis:
            listed = {item["metadata"]["name"] for item in api.session().get(api.url + MAPS).json()["items"]}
            expect(listed >= set(written), f"lost: {sorted(set(written) - listed)}")


@step("failover/kill-any-one")
def kill_any_one(t: Run) -> None:
    cluster = Cluster(t)
    traffic = Traffic(t, apis := api_servers(t, cluster))
    leader = cluster.leader()
    victims: list[servers.Process] = [leader, *cluster.others(leader), *apis]
    for victim in victims:
        traffic.progress(f"before killing {victim.log}")
        victim.kill()
        traffic.progress(f"without {victim.log}")
        victim.start()
    traffic.verify()
    t.note = f"longest pause {traffic.longest_pause():.1f} s"


@step("failover/restart-one-at-a-time")
def rolling_restart(t: Run) -> None:
    """As in an upgrade."""
    cluster = Cluster(t)
    traffic = Traffic(t, api_servers(t, cluster))
    for member in cluster.members:
        traffic.progress(f"before restarting {member.name}")
        member.stop()
        member.start()
    traffic.progress("in the end")
    traffic.verify()
    t.note = f"longest pause {traffic.longest_pause():.1f} s"


@step("failover/grow-a-restored-member")
def grow_a_restored_member(t: Run) -> None:
    """No log leads to the restored keys, so the new member must be sent a snapshot."""
    source = t.member({"bcrypt-cost": 4}, "source")
    compacted = populate(client := source.client())
    for number in range(6):
        client.put(f"large/{number}", "v" * 400_000)
    cluster = Cluster(t, 1, start=False)
    restore(save(source), first := cluster.members[0])
    cluster.start([first])
    cluster.start([second := cluster.add("m2", first)[0]])
    same(contents(client, compacted), contents(second.restart(), compacted), "the new member, killed")


def move(cluster: Cluster, impl: str, token: str) -> None:
    """The steps of docs/cluster.md. The API servers cannot reach the member that gives the snapshot."""
    for member in cluster.members:
        member.stop()
    source = cluster.members[0]
    usual = [(member.url, member.health, dict(member.flags)) for member in cluster.members]
    for member in cluster.members:
        member.url = f"http://127.0.0.1:{port()}"
        member.health, member.flags["listen-client-urls"] = f"{member.url}/health", member.url
    cluster.start(cluster.members)
    snapshot = save(source)
    for member, (url, health, flags) in zip(cluster.members, usual):
        member.kill()
        member.url, member.health, member.flags = url, health, flags
    for member in cluster.members:
        member.impl, member.data = impl, member.data.with_name(f"{member.name}.{token}")
        member.flags |= {"data-dir": member.data, "initial-cluster-token": token}
        restore(snapshot, member)
    cluster.start(cluster.members)


@step("failover/from-etcd-and-back")
def from_etcd_and_back(t: Run) -> None:
    cluster = Cluster(t, start=False)
    for member in cluster.members:
        member.impl = "ref"
    cluster.start(cluster.members)
    traffic, pauses = Traffic(t, api_servers(t, cluster)), []
    for impl, token in ((t.impl, "in"), ("ref", "out")):
        traffic.progress(f"before moving {token}")
        count = len(traffic.written)
        move(cluster, impl, token)
        traffic.progress(f"after moving {token}")
        times = [when for when, _ in traffic.written[count - 1:]]
        pauses.append(f"{max(later - earlier for earlier, later in itertools.pairwise(times)):.1f} s {token}")
    traffic.verify()
    t.note = "writes paused " + ", ".join(pauses)


if __name__ == "__main__":
    harness.main(jobs=1)
