"""What the benchmarks share: recording with the built program, and judging targets."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

BIN = Path(__file__).parents[2] / "build/bin"
WIDTH = 256
PLANTED = 20


def record(*arguments: object) -> dict[str, Any]:
    """Records with these arguments, and returns the report."""
    return timed("record", *arguments)[1]


def timed(*arguments: object, program: Path = BIN / "opscope") -> tuple[float, dict[str, Any]]:
    """The seconds that a command which records takes, and its report."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "bench.opscope"
        start = time.monotonic()
        opscope(*arguments, "-o", profile, program=program)
        seconds = time.monotonic() - start
        compare = ["compare", profile, "--format", "json"]
        report = json.loads(opscope(*compare, program=program))
        if arguments[0] == "demo":  # which also shows this pair
            last = opscope(*compare, "--baseline", "signed", "--candidate", "shifted")
            report["comparisons"] += json.loads(last)["comparisons"]
        return seconds, report


def opscope(*arguments: object, program: Path = BIN / "opscope") -> str:
    command = [str(word) for word in (program, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def write_chain(
    path: Path, products: int = 40, planted_width: int = WIDTH, rows: int = 128
) -> Path:
    """Equal products. One makes `planted_width` columns, which a Slice cuts back to the usual."""
    random = np.random.default_rng(0)
    constants = {"zero": np.array([0]), "one": np.array([1]), "width": np.array([WIDTH])}
    nodes, value = [], "x"
    for i in range(products):
        shape = (WIDTH, planted_width if i == PLANTED else WIDTH)
        constants[f"w{i}"] = random.normal(0, WIDTH**-0.5, shape).astype(np.float32)
        nodes.append(helper.make_node("MatMul", [value, f"w{i}"], [f"y{i}"], f"matmul{i}"))
        value = f"y{i}"
        if i == PLANTED:
            nodes.append(helper.make_node("Slice", [value, "zero", "width", "one"], ["cut"], "cut"))
            value = "cut"
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [rows, WIDTH])]
        for name in ("x", value)
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "chain", ends[0], ends[1], weights)
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path


def interval(change: dict[str, Any]) -> str:
    return f"{change['ratio']:.3f} ({change['low']:.3f}–{change['high']:.3f})"


def target(description: str, *, met: bool) -> bool:
    print(f"{'met' if met else 'MISSED':>6}: {description}", flush=True)
    return met
