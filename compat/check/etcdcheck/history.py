"""Records what concurrent clients see, and decides whether it is strictly serializable.

Revisions make this a direct test and not a search. Every write carries a unique value, so the
final event log says which operation made each revision. An operation that ended in an error or a
timeout may or may not have happened: it may appear in the log once, at any time after it began.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import dataclasses
import itertools
import math
import random
import threading
import time
from collections.abc import Callable, Sequence

from .harness import Member, Run, expect, same, until
from .rpc import Client, Failure, Json, Refused, Watch, delete, get, prefix, put, revision

KEYS = [f"h/{name}" for name in "abcde"]
State = dict[str, Json]


@dataclasses.dataclass
class Op:
    """get: all keys. put: `key`. move: delete `other`, put `key`. cas: put both if `key` is at `mod`, else read it."""

    name: str
    kind: str
    key: str = ""
    other: str = ""
    mod: int = 0
    padding: int = 0
    start: float = 0
    end: float = math.inf  # stays so if the outcome is unknown
    revision: int = 0
    wrote: bool = False
    read: list[Json] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.kind} {self.name} {self.key} [{self.start:.3f} s to {self.end:.3f} s, revision {self.revision}]"

    def value(self) -> str:
        return self.name + " " * self.padding

    def send(self, client: Client, timeout: float, serializable: bool) -> None:
        if self.kind == "get":
            reply = client.call("Range", timeout, **prefix("h/"), serializable=serializable)
            self.read = reply.get("kvs", [])
        elif self.kind == "put":
            reply = client.call("Put", timeout, key=self.key, value=self.value(), prev_kv=True)
            self.read = [reply["prev_kv"]] if "prev_kv" in reply else []
        elif self.kind == "move":
            reply = client.call("Txn", timeout, success=[delete(self.other, prev_kv=True), put(self.key, self.value())])
            self.read = reply["responses"][0]["response_delete_range"].get("prev_kvs", [])
        else:
            reply = client.call("Txn", timeout, compare=[{"key": self.key, "target": "MOD", "mod_revision": self.mod}],
                                success=[put(self.key, self.value()), put(self.other, self.value())],
                                failure=[get(self.key)])
            self.read = reply["responses"][0].get("response_range", {}).get("kvs", [])
        self.revision, self.wrote = revision(reply), self.kind == "put" or reply.get("succeeded", False)

    def model(self, state: State, now: int) -> tuple[list[Json], list[Json]]:
        """What it reads and the events it makes, on `state` as of revision `now`."""
        def found(*keys: str) -> list[Json]:
            return [state[key] for key in keys if key in state]

        def written(key: str) -> Json:
            old = state.get(key, {"create_revision": now + 1, "version": 0})
            return {"kv": {"key": key, "create_revision": old["create_revision"], "mod_revision": now + 1,
                           "version": old["version"] + 1, "value": self.value()}}

        if self.kind == "get":
            return found(*KEYS), []
        if self.kind == "put":
            return found(self.key), [written(self.key)]
        if self.kind == "move":
            gone = [{"type": "DELETE", "kv": {"key": self.other, "mod_revision": now + 1}}] * (self.other in state)
            return found(self.other), [*gone, written(self.key)]
        if state.get(self.key, {}).get("mod_revision", 0) == self.mod:
            return [], [written(self.key), written(self.other)]
        return found(self.key), []


@dataclasses.dataclass
class History:
    ops: list[Op] = dataclasses.field(default_factory=list)
    log: list[Json] = dataclasses.field(default_factory=list)  # all events, replayed after the last fault
    watches: dict[str, list[tuple[float, Json]]] = dataclasses.field(default_factory=dict)  # events, and when they came

    def violations(self) -> list[str]:
        """Each begins with the rule that was broken."""
        found: list[str] = []
        by_name = {op.name: op for op in self.ops}
        states: dict[int, State] = {1: {}}
        logged: dict[str, int] = {}
        for at, group in itertools.groupby(self.log, lambda event: event["kv"]["mod_revision"]):
            events = list(group)
            if at != len(states) + 1:
                return [f"log: revision {at} follows {len(states)}"]
            author = by_name.get(events[-1]["kv"].get("value", "").strip())
            if author is None or events != author.model(states[at - 1], at - 1)[1]:
                found.append(f"atomicity: revision {at} is not the whole effect of {author or 'any operation'}: "
                             f"{brief(events)}")
            if author and logged.setdefault(author.name, at) != at:
                found.append(f"twice: {author} is at revisions {logged[author.name]} and {at}")
            state = states[at - 1] | {event["kv"]["key"]: event["kv"] for event in events}
            states[at] = {key: kv for key, kv in state.items() if "version" in kv}

        for op in (op for op in self.ops if op.end < math.inf):
            before = op.revision - op.wrote
            if op.wrote and logged.get(op.name) != op.revision:
                found.append(f"lost write: {op} was acknowledged, but the log has it at {logged.get(op.name)}")
            elif not op.wrote and op.name in logged:
                found.append(f"phantom: {op} was answered as failed, but is at revision {logged[op.name]}")
            elif before not in states:
                found.append(f"wrong read: {op} is beyond the log, which ends at {len(states)}")
            elif (op.read, op.wrote) != ((want := op.model(states[before], before))[0], bool(want[1])):
                found.append(f"wrong read: {op} saw {brief(op.read)}, wrote: {op.wrote}; the log has {brief(want[0])}")

        # Whatever had been answered or watched before an operation began is ordered before it.
        ended = [(op.end, op.revision, str(op)) for op in self.ops if op.end < math.inf]
        ended += [(when, event["kv"]["mod_revision"], f"an event at {event['kv']['mod_revision']} reached {name}")
                  for name, seen in self.watches.items() for when, event in seen]
        ended.sort()
        highest = list(itertools.accumulate(((at, what) for _, at, what in ended), max))
        for op in self.ops:
            before = logged[op.name] - 1 if op.name in logged else op.revision
            if (count := bisect.bisect_left(ended, (op.start,))) and 0 < before < highest[count - 1][0]:
                rule = "real time" if op.name in logged else "stale read"
                found.append(f"{rule}: {op} acted on revision {before}, but began after {highest[count - 1][1]}")

        for name, seen in self.watches.items():
            got = [event for _, event in seen]
            for index, (event, wanted) in enumerate(itertools.zip_longest(got[:len(self.log)], self.log)):
                if event != wanted:
                    found.append(f"watch: event {index} on {name} is {brief(event)}; the log has {brief(wanted)}")
                    break
        return found

    def verify(self) -> str:
        """Raises Failure unless all is well; returns a summary."""
        found = self.violations()
        tally = dict(collections.Counter(text.partition(":")[0] for text in found))
        expect(not found, "\n       ".join([f"violations: {tally}", *found[:5]]))
        unknown = {op.name for op in self.ops if op.end == math.inf and op.kind != "get"}
        applied = unknown & {event["kv"].get("value", "").strip() for event in self.log}
        return (f"{sum(op.end < math.inf for op in self.ops)} answered, "
                f"{sum(op.wrote for op in self.ops)} of them writes; "
                f"{len(unknown)} writes in doubt, {len(applied)} of them applied")


def brief(value: object) -> str:
    return " ".join(str(value).split())[:400]


class Workload:
    """Writers, a reader and a resuming watcher on each member, at work from creation until finish()."""

    def __init__(self, t: Run, members: Sequence[Member], writers: int, pause: float,
                 serializable: bool = False) -> None:
        self.t, self.members, self.pause, self.serializable = t, members, pause, serializable
        self.history, self.began = History(), time.monotonic()
        self.errors: list[str] = []
        self.acknowledged = 0
        self.stop_clients, self.stop_watchers = threading.Event(), threading.Event()
        t.stack.callback(self.stop_clients.set)
        t.stack.callback(self.stop_watchers.set)
        self.clients = []
        for member in members:
            self.history.watches[member.name] = []
            self._thread(self._watch, member.client(), member.name)
            for number in range(writers + 1):
                kinds = ["put", "cas", "cas", "move", "get"] if number else ["get"]
                self.clients.append(self._thread(self._work, member.client(), f"{member.name}.{number}", kinds,
                                                 random.Random(t.rng.random())))

    def _thread(self, body: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                body(*arguments)
            except Exception as error:
                self.errors.append(repr(error))
        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _perform(self, client: Client, op: Op, timeout: float) -> bool:
        op.start = time.monotonic() - self.began
        self.history.ops.append(op)
        try:
            op.send(client, timeout, self.serializable)
        except Refused:
            return False
        op.end = time.monotonic() - self.began
        self.acknowledged += op.wrote
        return True

    def _work(self, client: Client, name: str, kinds: list[str], rng: random.Random) -> None:
        mods: dict[str, int] = {}
        for number in itertools.count():
            key, other = rng.sample(KEYS, 2)
            key, other = (max(mods, key=mods.__getitem__), other) if mods and other not in mods else (key, other)
            op = Op(f"{name}.{number}", rng.choice(kinds), key, other, mods.get(key, 0), rng.choice([0, 0, 100, 700]))
            answered = self._perform(client, op, 1.5)
            mods = {key: op.revision} if op.wrote else {kv["key"]: kv["mod_revision"] for kv in op.read}
            if self.stop_clients.wait(rng.uniform(0, 2 * self.pause) if answered else 0.1):
                return

    def _watch(self, client: Client, name: str) -> None:
        seen = self.history.watches[name]
        while not self.stop_watchers.wait(0.05):
            with contextlib.suppress(Refused), contextlib.closing(Watch(client)) as stream:
                start = seen[-1][1]["kv"]["mod_revision"] + 1 if seen else 2
                stream.send(create_request=prefix("h/") | {"start_revision": start})
                while not self.stop_watchers.is_set():
                    with contextlib.suppress(TimeoutError):
                        reply = stream.receive(0.5)
                        expect(not reply.get("canceled"), f"the watch on {name} from {start} was cancelled: {reply}")
                        seen += [(time.monotonic() - self.began, event) for event in reply.get("events", [])]

    def progress(self, writes: int, when: str) -> None:
        wanted = self.acknowledged + writes
        until(f"{writes} more acknowledged writes {when}", lambda: self.errors or self.acknowledged >= wanted, 60)
        expect(not self.errors, f"{when}: {self.errors[:3]}")

    def finish(self) -> History:
        """With every member up and connected again: ends the work, and takes the log from each."""
        self.stop_clients.set()
        for thread in self.clients:
            thread.join()
        clients, names = [member.client() for member in self.members], (f"last.{n}" for n in itertools.count())
        until("a last write", lambda: self._perform(clients[0], Op(next(names), "put", KEYS[0]), 10), 60)
        last = self.history.ops[-1].revision
        for client, member in zip(clients, self.members):
            kvs = until(f"a read on {member.name}", lambda: client.dump(revision=last))
            self.history.ops.append(Op(f"final state of {member.name}", "get", end=1e9, revision=last, read=kvs))
            stream = self.t.watch(client)
            events = stream.reach(stream.open(**prefix("h/"), start_revision=2), last)
            log = [event for event in events if event["kv"]["mod_revision"] <= last]
            same(self.history.log or log, log, f"the log of {member.name} against that of {self.members[0].name}")
            self.history.log = log
        with contextlib.suppress(Failure):  # a watch that stays behind is reported as a violation
            until("the watches",
                  lambda: self.errors or all(len(seen) >= len(log) for seen in self.history.watches.values()))
        self.stop_watchers.set()
        expect(not self.errors, f"{self.errors[:3]}")
        return self.history
