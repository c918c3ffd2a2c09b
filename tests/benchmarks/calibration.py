"""Whether the verdicts can be trusted: false alarms on equal builds, and a planted slowdown."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import real_models
from onnx import helper, numpy_helper
from recording import BIN, interval, record, target

WIDTH = 256
PLANTED = 20


def against_itself(threads: int) -> list[bool]:
    model = real_models.vision("mobilenet_v2")
    misses, flagged, half_widths = 0, 0, []
    for attempt in range(1, 41):
        builds = ["--build", "a:default", "--build", "b:default"]
        report = record(model, *builds, "--threads", threads, "--seconds", 10)
        total, ops = (report["comparisons"][0][key] for key in ("total", "ops"))
        missed = not total["low"] <= 1 <= total["high"]
        flags = [op["name"] for op in ops if op["verdict"] not in ("same", "undecided")]
        misses += missed
        flagged += bool(flags)
        half_widths.append((total["high"] - total["low"]) / 2)
        print(
            f"itself {attempt:2}: {interval(total)} {total['verdict']:9} "
            f"{report['builds'][0]['trials']:2} trials{'  misses 1' * missed}",
            *flags,
            flush=True,
        )
    width = statistics.median(half_widths)
    return [
        target(f"the interval missed 1 in {misses} of 40, limit 5", met=misses <= 5),
        target(f"an operator was flagged in {flagged} of 40, limit 5", met=flagged <= 5),
        target(f"the median half-width was {width:.2%}, limit 2%", met=width < 0.02),
    ]


def write_chain(path: Path, planted_width: int) -> None:
    """40 products. One makes `planted_width` columns, which a Slice cuts back to the usual."""
    random = np.random.default_rng(0)
    constants = {"zero": np.array([0]), "one": np.array([1]), "width": np.array([WIDTH])}
    nodes, value = [], "x"
    for i in range(40):
        shape = (WIDTH, planted_width if i == PLANTED else WIDTH)
        constants[f"w{i}"] = random.normal(0, WIDTH**-0.5, shape).astype(np.float32)
        nodes.append(helper.make_node("MatMul", [value, f"w{i}"], [f"y{i}"], f"matmul{i}"))
        value = f"y{i}"
        if i == PLANTED:
            nodes.append(helper.make_node("Slice", [value, "zero", "width", "one"], ["cut"], "cut"))
            value = "cut"
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [128, WIDTH])]
        for name in ("x", value)
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    onnx.save(helper.make_model(helper.make_graph(nodes, "chain", ends[0], ends[1], weights)), path)


def planted_slowdown(threads: int) -> list[bool]:
    found = 0
    with tempfile.TemporaryDirectory() as folder:
        usual, heavier = Path(folder) / "usual.onnx", Path(folder) / "heavier.onnx"
        write_chain(usual, WIDTH)
        write_chain(heavier, WIDTH * 5 // 4)
        for attempt in range(1, 11):
            builds = ["--build", "usual:default", "--build", f"heavier:model={heavier}"]
            report = record(usual, *builds, "--threads", threads, "--seconds", 10)
            top = report["comparisons"][0]["ops"][0]
            found += top["nodes"] == [f"matmul{PLANTED}"] and top["verdict"] == "slower"
            print(f"chain {attempt:2}: {top['name']} {interval(top)} {top['verdict']}", flush=True)
    return [target(f"the planted product led as slower in {found} of 10, least 9", met=found >= 9)]


def synthetic_coverage() -> list[bool]:
    command = [str(BIN / "unit_tests"), "--gtest_brief=1", "--gtest_filter=Coverage.*"]
    done = subprocess.run(command, check=False)
    return [target("synthetic coverage is from 94% to 97%", met=done.returncode == 0)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    return (
        0 if all(against_itself(threads) + planted_slowdown(threads) + synthetic_coverage()) else 1
    )


if __name__ == "__main__":
    sys.exit(main())
