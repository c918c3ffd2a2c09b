"""Whether the verdicts can be trusted: false alarms on equal builds, and a planted slowdown."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import real_models
from recording import BIN, PLANTED, WIDTH, interval, record, target, write_chain

NEIGHBOUR = """
import random, time
while True:
    end = time.monotonic() + random.expovariate(20)
    while time.monotonic() < end:
        pass
    time.sleep(random.expovariate(10))
"""


@contextlib.contextmanager
def neighbours(count: int) -> Iterator[None]:
    """Each works a third of the time, in bursts of about 50 ms."""
    started = [subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) for _ in range(count)]
    try:
        yield
    finally:
        for process in started:
            process.kill()
            process.wait()


def against_itself(flags: argparse.Namespace) -> list[bool]:
    model = real_models.vision("mobilenet_v2")
    misses, flagged, half_widths = 0, 0, []
    for attempt in range(flags.recordings):
        setting = ("alone", "neighbours", "onnxruntime")[attempt % 3]
        keys = (
            f"runtime=onnxruntime,python={sys.executable}"
            if setting == "onnxruntime"
            else "default"
        )
        builds = ["--build", f"a:{keys}", "--build", f"b:{keys}"]
        with neighbours(3 if setting == "neighbours" else 0):
            report = record(model, *builds, "--threads", flags.threads, "--seconds", flags.seconds)
        [comparison] = report["comparisons"]
        total, rows = comparison["total"], comparison["ops"] + comparison["groups"]
        missed = not total["low"] <= 1 <= total["high"]
        changed = [row["name"] for row in rows if row["verdict"] not in ("same", "undecided")]
        misses += missed
        flagged += bool(changed)
        half_widths.append((total["high"] - total["low"]) / 2)
        print(
            f"{setting:11} {interval(total)} {total['verdict']:9} "
            f"{report['builds'][0]['trials']:2} trials{'  misses 1' * missed}",
            *changed,
            flush=True,
        )
    print(f"the median half-width was {statistics.median(half_widths):.2%}")
    most = 0.08 * flags.recordings
    of_all = f"of {flags.recordings}, limit 8%"
    return [
        target(f"the interval missed 1 in {misses} {of_all}", met=misses <= most),
        target(f"an operator or a group was flagged in {flagged} {of_all}", met=flagged <= most),
    ]


def planted_slowdown(threads: int) -> list[bool]:
    found = 0
    with tempfile.TemporaryDirectory() as folder:
        usual = write_chain(Path(folder) / "usual.onnx")
        heavier = write_chain(Path(folder) / "heavier.onnx", planted_width=WIDTH * 5 // 4)
        for attempt in range(1, 11):
            builds = ["--build", "usual:default", "--build", f"heavier:model={heavier}"]
            report = record(usual, *builds, "--threads", threads, "--seconds", 5)
            top = report["comparisons"][0]["ops"][0]
            found += top["nodes"] == [f"matmul{PLANTED}"] and top["verdict"] == "slower"
            print(f"chain {attempt:2}: {top['name']} {interval(top)} {top['verdict']}", flush=True)
    return [target(f"the planted product led as slower in {found} of 10, least 9", met=found >= 9)]


def synthetic_coverage() -> list[bool]:
    command = [str(BIN / "unit_tests"), "--gtest_brief=1", "--gtest_filter=Coverage.*"]
    done = subprocess.run(command, check=False)
    return [target("synthetic coverage is at least 95%", met=done.returncode == 0)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--recordings", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=3)
    flags = parser.parse_args()
    met = against_itself(flags) + planted_slowdown(flags.threads) + synthetic_coverage()
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
