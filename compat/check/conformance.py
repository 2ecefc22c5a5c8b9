"""Runs upstream's conformance tests that need no node, with the real controller manager and scheduler.

The tests are those of ../conformance/list.txt. bin/conformance builds their binary and then runs this check.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import controllers
import servers
from steps import eventually

BINARY = servers.REF.parent / "conformance.test"
LIST = servers.COMPAT / "conformance/list.txt"
# In seconds. The longest usual test waits for two runs of a CronJob, the longest slow one for two compactions.
LIMIT, SLOW_LIMIT = 240, 720
WANTS_NODE = re.compile("no nodes available to schedule pods|no ready, schedulable nodes")
_starting = threading.Semaphore(4)


@dataclasses.dataclass
class Result:
    name: str
    output: str
    seconds: float

    @property
    def passed(self) -> bool:
        return "SUCCESS! -- 1 Passed" in self.output  # the exit code is 0 for a skipped test too

    def __str__(self) -> str:
        if self.passed:
            return f"ok   {self.name} ({self.seconds:.0f} s)"
        cause = re.search(r"\[(FAILED|TIMEDOUT|PANICKED|SKIPPED)\] (?!in \[|\[).{1,600}", self.output, re.DOTALL)
        return f"FAIL {self.name} ({self.seconds:.0f} s): {' '.join((cause[0] if cause else self.output[-600:]).split())}"


def all_tests() -> list[str]:
    with servers.scratch() as folder:
        report = folder / "report.json"
        subprocess.run([BINARY, "--ginkgo.dry-run", r"--ginkgo.focus=\[Conformance\]", f"--ginkgo.json-report={report}"],
                       check=True, capture_output=True)
        specs = json.loads(report.read_text())[0]["SpecReports"]
    return sorted(" ".join([*spec["ContainerHierarchyTexts"], spec["LeafNodeText"]]) for spec in specs
                  if spec["LeafNodeType"] == "It" and spec["State"] == "passed")


@contextlib.contextmanager
def cluster(target: str) -> Iterator[servers.Api]:
    with servers.control_plane(target) as api, contextlib.ExitStack() as stack, api.session() as session:
        controllers.attach(api, stack)
        # Every test starts by waiting for the same in its own namespace.
        for path in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
            eventually(path, lambda: session.get(f"{api.url}/api/v1/namespaces/default/{path}", timeout=60).ok, 300)
        yield api


def run_test(api: servers.Api, name: str) -> Result:
    """Each test has a process of its own, since the suite's time limit is the only one that can be set from outside."""
    home, limit = api.log.parent, SLOW_LIMIT if "[Slow]" in name else LIMIT
    log = home / (re.sub(r"\W+", "-", name).strip("-")[:240] + ".log")
    argv = [str(BINARY), f"--kubeconfig={api.kubeconfig}", f"--kubectl-path={servers.REF / 'kubectl'}",
            "--provider=skeleton", "--num-nodes=0", "--allowed-not-ready-nodes=-1", "--minStartupPods=-1",
            "--delete-namespace-on-failure=false", f"--ginkgo.focus={re.escape(name)}$", f"--ginkgo.timeout={limit}s",
            "--ginkgo.grace-period=10s", "--ginkgo.no-color", "--ginkgo.silence-skips"]
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), "GOMAXPROCS": "1"}
    with _starting, log.open("wb") as output:  # a start costs a second of CPU: many at once would starve the servers
        child = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=home, env=env)
        deadline = time.monotonic() + limit
        while child.poll() is None and b"Will run" not in log.read_bytes() and time.monotonic() < deadline:
            time.sleep(0.1)
    began = time.monotonic()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(limit + 120)
    child.kill()
    child.wait()
    return Result(name, log.read_text(errors="replace"), time.monotonic() - began)


def run_lanes(target: str, lanes: Sequence[tuple[Sequence[str], int]]) -> list[Result]:
    """A lane is some tests, and how many of them run at once. Lanes run side by side, each on its own cluster."""
    with contextlib.ExitStack() as stack:
        pending, results = [], []
        for names, jobs in lanes:
            if names:
                api, pool = stack.enter_context(cluster(target)), ThreadPoolExecutor(jobs)
                stack.callback(pool.shutdown, cancel_futures=True)
                pending += [pool.submit(run_test, api, name) for name in sorted(names, key=lambda n: "[Slow]" not in n)]
        for done in as_completed(pending):
            results.append(done.result())
            print(results[-1])
        return results


def run(target: str, names: Sequence[str], jobs: int) -> list[Result]:
    serial = [name for name in names if "[Serial]" in name]
    return run_lanes(target, [([name for name in names if name not in serial], jobs), (serial, 1)])


def find(jobs: int) -> None:
    """Tries all at once, serial or not. A failure that may come from the crowd gets a second, quiet try."""
    names = all_tests()
    results = run_lanes("ref", [(names, jobs)])
    doubtful = [each.name for each in results if not each.passed and not WANTS_NODE.search(each.output)]
    print(f"trying {len(doubtful)} again")
    passed = sorted(each.name for each in results + run("ref", doubtful, 12) if each.passed)
    LIST.write_text("".join(f"{name}\n" for name in passed))
    print(f"{len(passed)} of {len(names)} pass on the reference; wrote {LIST}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    servers.add_target(parser, "up")
    parser.add_argument("--only", default="", help="a regular expression on the tests' names")
    parser.add_argument("--jobs", type=int, help="how many tests run at once; default: 12, or 100 with --find")
    parser.add_argument("--find", action="store_true", help="try every test on the reference, and rewrite the list")
    args = parser.parse_args()
    if not os.environ.get("PINTLE_ISOLATED") or not BINARY.exists():
        sys.exit("run this through bin/conformance")
    if args.find:
        if args.only:
            parser.error("--find tries every test, so it takes no --only")
        find(args.jobs or 100)
        return
    names = [name for name in LIST.read_text().splitlines() if re.search(args.only, name)]
    if not names:
        sys.exit("no test matches --only")
    passed = sum(each.passed for each in run(args.target, names, args.jobs or 12))
    print(f"{passed} passed, {len(names) - passed} failed")
    sys.exit(passed < len(names))


if __name__ == "__main__":
    main()
