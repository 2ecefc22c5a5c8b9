"""Measures how long reads take while syncs get slower, and draws that as SVG. Run bin/bench once first."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import bench
import bench_store
import servers

DELAYS_MS = (10, 30, 100, 300, 1000)
SIDES = {"ref": ("etcd 3.5", "#c2410c"), "pintle": ("pintle", "#1d4ed8")}
DECADES = range(-1, 5)
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 340, 70, 540, 45, 285


def measure(target: str, delay_ms: int) -> float:
    run = bench.Run(target, 1, False)
    with bench_store.cluster(run, prefix=servers.slow_disk(delay_ms)) as members:
        load = bench_store.seeded(run, members, bench_store.SLOW_KEYS, 512)
        result = load(**bench_store.SLOW | {"sync_ms": delay_ms}, read_rate=bench_store.READS_PER_SECOND)
    return result.latency("hot")["p99"]


def across(delay_ms: float) -> int:
    return round(LEFT + 20 + (RIGHT - LEFT - 40) * math.log(delay_ms / DELAYS_MS[0], DELAYS_MS[-1] / DELAYS_MS[0]))


def down(latency_ms: float) -> int:
    return round(BOTTOM - (BOTTOM - TOP) * (math.log10(latency_ms) - DECADES[0]) / (DECADES[-1] - DECADES[0]))


def duration(ms: float) -> str:
    return f"{ms / 1000:.2g} s" if ms >= 1000 else f"{ms:.0f} ms" if ms >= 10 else f"{ms:.2g} ms"


def label(x: int, y: int, text: str, anchor: str = "middle", colour: str = "#374151") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def draw(latencies: dict[str, list[float]]) -> str:
    parts = [(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
              'font-family="sans-serif" font-size="13">'),
             f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
             label(WIDTH // 2, 24, "A linearizable get beside eight writers, 99th percentile (logarithmic scales)"),
             label((LEFT + RIGHT) // 2, BOTTOM + 42, "Delay of every sync")]
    for ms in (10.0 ** decade for decade in DECADES):
        parts += [f'<path d="M{LEFT} {down(ms)}H{RIGHT}" stroke="#e5e7eb"/>',
                  label(LEFT - 8, down(ms) + 4, duration(ms), "end")]
    parts += [label(across(delay), BOTTOM + 20, duration(delay)) for delay in DELAYS_MS]
    for target, (name, colour) in SIDES.items():
        points = [(across(delay), down(ms), ms) for delay, ms in zip(DELAYS_MS, latencies[target])]
        line = " ".join(f"{x},{y}" for x, y, _ in points)
        parts += [f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>',
                  label(RIGHT + 10, points[-1][1] + 4, name, "start", colour)]
        for x, y, ms in points:
            parts += [f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>',
                      label(x, y - 10, duration(ms), colour=colour)]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file
    latencies = {target: [measure(target, delay) for delay in DELAYS_MS] for target in SIDES}
    file.write_text(draw(latencies))
    print(f"drew {file}: {latencies}")


if __name__ == "__main__":
    main()
