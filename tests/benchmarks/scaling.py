"""Generated graphs of many tiny nodes: what profiling adds to each, and how loading grows."""

import itertools
import json
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from recording import BIN, record, target

WIDTH = 16
GROWTH_LIMIT = 12
OPERATOR_LIMIT_NS = 50

# The nodes that lead from `x` to `y`, and the names of their weights.
Parts = tuple[list[onnx.NodeProto], list[str]]


def _links(count: int) -> list[tuple[str, str]]:
    names = ["x", *(f"t{i}" for i in range(1, count)), "y"]
    return list(itertools.pairwise(names))


def chain(count: int) -> Parts:
    return [helper.make_node("Relu", [a], [b], b) for a, b in _links(count)], []


def layers(count: int) -> Parts:
    """Residual dense layers, each with weights of its own, which fuse."""
    nodes = []
    for a, b in _links(count // 3):
        nodes += [
            helper.make_node("MatMul", [a, f"{b}.w"], [f"{b}.product"], f"{b}.product"),
            helper.make_node("Add", [f"{b}.product", a], [f"{b}.sum"], f"{b}.sum"),
            helper.make_node("Tanh", [f"{b}.sum"], [b], b),
        ]
    return nodes, [f"{b}.w" for _, b in _links(count // 3)]


def branches(count: int) -> Parts:
    """Results that are all alive at once, and end in an order that leaves gaps in memory."""
    made = [f"b{i}" for i in range(count // 2)]
    nodes = [helper.make_node("Neg", ["x"], [name], name) for name in made]
    for (a, b), name in zip(_links(len(made)), made[::2] + made[1::2], strict=True):
        nodes.append(helper.make_node("Add", [a, name], [b], b))
    return nodes, []


def save(parts: Parts, path: Path) -> Path:
    nodes, names = parts
    weights = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), "f") / WIDTH
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, WIDTH]) for n in "xy")
    graph = helper.make_graph(
        nodes, "generated", [x], [y], [numpy_helper.from_array(weights, name) for name in names]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
    return path


def _seconds_to_load(model: Path, data: Path) -> float:
    """As a fresh worker times it. A recording would also save 100,000 operators for each trial."""
    ours, theirs = socket.socketpair()
    command = ["bash", "-c", f'exec "$0" worker 3<&{theirs.fileno()}', str(BIN / "opscope")]
    with subprocess.Popen(command, pass_fds=[theirs.fileno()]) as worker, ours:
        theirs.close()
        request = {
            "request": "load",
            "model": str(model),
            "options": {"threads": "1"},
            "inputs": [{"name": "x", "path": str(data)}],
        }
        with ours.makefile("rw") as stream:
            stream.readline()
            print(json.dumps(request), file=stream, flush=True)
            reply = json.loads(stream.readline())
        worker.kill()
    if "load_ns" not in reply:
        raise SystemExit(f"{model.name} did not load: {reply}")
    return float(reply["load_ns"]) / 1e9


def loading_is_linear(folder: Path) -> bool:
    print("\n| Graph | 10,000 nodes | 100,000 nodes | Ratio |\n|---|---|---|---|")
    data = folder / "x.npy"
    np.save(data, np.ones((1, WIDTH), "f"))
    worst = 0.0
    kinds: list[Callable[[int], Parts]] = [chain, layers, branches]
    for kind in kinds:
        models = [save(kind(count), folder / f"{count}.onnx") for count in (10_000, 100_000)]
        turns = [[_seconds_to_load(model, data) for model in models] for _ in range(5)]
        small, large = np.median(turns, axis=0)
        worst = max(worst, large / small)
        print(f"| {kind.__name__} | {small:.3f} s | {large:.3f} s | {large / small:.1f} |")
    return target(
        f"ten times the nodes take at worst {worst:.1f} times as long, limit {GROWTH_LIMIT}",
        met=worst <= GROWTH_LIMIT,
    )


def profiling_is_cheap(folder: Path) -> bool:
    count = 1000
    model = save(chain(count), folder / "chain.onnx")
    (build,) = record(model, "--threads", 1, "--seconds", 2)["builds"]
    added = (build["profiling_overhead"] - 1) * build["latency_ms"]["p50"] * 1e6 / count
    return target(
        f"profiling adds {added:.0f} ns to an operator, limit {OPERATOR_LIMIT_NS}",
        met=added < OPERATOR_LIMIT_NS,
    )
