"""PyTorch builds: false alarms, a planted operator, BERT's attention, and PyTorch's own timer.

usage: pytorch.py [same|planted|attention|compiled|timer]... [--recordings N]
"""

import argparse
import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "python")]
os.environ.setdefault("OPSCOPE_PROGRAM", str(ROOT / "build/bin/opscope"))

import opscope  # noqa: E402

FILE = ROOT / "tests/pytorch/networks.py"


def recorded(function: str, builds: list[opscope.Build], seconds: float) -> opscope.Result:
    named = dict(zip("abc", builds, strict=False))
    return opscope.record(f"{FILE}:{function}", named, seconds=seconds, threads=1, progress=False)


def is_change(verdict: str | None) -> bool:
    return verdict in ("slower", "faster")


def same(recordings: int) -> None:
    results = [
        recorded("mlp", [opscope.Build(), opscope.Build()], 6) for _ in range(recordings or 40)
    ]
    totals = sum(is_change(result.total.verdict) for result in results)
    missed = sum(not (r.total.low or 1) <= 1 <= (r.total.high or 1) for r in results)
    rows = sum(any(is_change(row.verdict) for row in result.operators) for result in results)
    print(f"Of {len(results)} recordings against itself, {totals} called the total different,")
    print(f"{missed} had an interval without 1, and {rows} called some row different.")


def planted(recordings: int) -> None:
    builds = [opscope.Build(), opscope.Build(args={"change": "copy"})]
    results = [recorded("mlp", builds, 6) for _ in range(recordings or 10)]
    told = [
        [(row.module, row.type) for row in r.operators if row.verdict in ("added", "slower")]
        for r in results
    ]
    found = sum(rows == [("blocks.1", "clone")] for rows in told)
    print(f"A planted copy, under its module, was the only finding in {found} of {len(results)}.")


def attention(_: int) -> None:
    start = time.monotonic()
    result = recorded("bert", [opscope.Build(), opscope.Build(args={"attention": "eager"})], 14)
    print(f"Eager against SDPA attention, in {time.monotonic() - start:.1f} s: {result.total}")
    for row in result.operators[:4]:
        print(f"  {row.name}: {row.ratio or 0:.2f} times, {row.verdict}")


def compiled(_: int) -> None:
    result = recorded("bert", [opscope.Build(), opscope.Build(compile=True)], 5)
    print(f"Compiled against eager: {result.total}")
    print(f"  compiling took {result.builds[1]['figures']['compile_ns'] / 1e9:.1f} s")
    for side in ("baseline_ms", "candidate_ms"):
        times = [(getattr(row, side) or 0, row.matched_by) for row in result.operators]
        share = sum(ms for ms, rule in times if rule) / sum(ms for ms, _ in times)
        print(f"  {share:.1%} of {side} is in matched rows")


def timer(_: int) -> None:
    """The timer is a build of the same recording, since the machine drifts."""
    worker = f"{sys.executable} {Path(__file__).with_name('timer_worker.py')}"
    for function in ("mlp", "bert"):
        builds = {"timer": opscope.Build(worker=worker), "opscope": opscope.Build()}
        model = f"{FILE}:{function}"
        result = opscope.record(model, builds, seconds=60, threads=1, progress=False)
        ours = result.builds[1]
        print(f"{function}, over torch.utils.benchmark: {result.total}")
        hook_ns, overhead = ours["figures"]["hook_ns"], ours["profiling_overhead"]
        print(f"  the hook: {hook_ns:.0f} ns a call, {overhead:.3f} times a run")


def main() -> None:
    parts = {part.__name__: part for part in (same, planted, attention, compiled, timer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--recordings", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.recordings)


if __name__ == "__main__":
    main()
