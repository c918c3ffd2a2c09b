"""Files whose nodes are not in an order in which they can run."""

import harness
import numpy as np
import onnx
import pytest
from graphs import check, floats, graph, save
from onnx import helper
from onnx.helper import make_node as node
from onnxruntime.transformers.float16 import convert_float_to_float16


def tangle(random, names, prefix):
    """Nodes in running order that read each other and `names`. The last gives `prefix`."""
    nodes, names = [], list(names)
    for i in range(10):
        op = str(random.choice(["Add", "Sub", "Max"]))
        nodes.append(node(op, [names[-1], str(random.choice(names))], [f"{prefix}{i}"]))
        names.append(f"{prefix}{i}")
    return [*nodes, node("Tanh", names[-1:], [prefix])]


def nested(folder, seed, order):
    random = np.random.default_rng(seed)
    sets = [helper.make_opsetid("", 22)]
    body = order(tangle(random, ["p", "q"], "r"))
    function = helper.make_function("local", "Mix", ["p", "q"], ["r"], body, sets)
    # Only the branches read `a`.
    branches = {
        name: graph(order(tangle(random, ["x", "a"], "own")), [], ["own"])
        for name in ("then_branch", "else_branch")
    }
    nodes = [
        *tangle(random, ["x"], "a"),
        node("If", ["which"], ["b"], **branches),
        node("Mix", ["b", "x"], ["c"], domain="local"),
        *tangle(random, ["x", "b", "c"], "y"),
    ]
    inputs = {"x": floats(random, 3, 4), "which": np.array(seed % 2 == 0)}
    return save(folder, order(nodes), inputs, ["y"], functions=[function]), inputs


@pytest.mark.parametrize("seed", range(6))
def test_any_order_gives_the_result_of_the_sorted_file(seed, tmp_path):
    expected = harness.oracle(*nested(tmp_path, seed, list))
    random = np.random.default_rng(seed)
    model, inputs = nested(
        tmp_path, seed, lambda nodes: [nodes[i] for i in random.permutation(len(nodes))]
    )
    check(model, inputs, expected=expected)


def test_a_long_chain_in_reverse(tmp_path):
    nodes = [node("Identity", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(50_000))]
    inputs = {"t0": np.arange(3, dtype="f")}
    [y] = harness.run(save(tmp_path, nodes, inputs, ["t50000"]), inputs, tmp_path)
    np.testing.assert_array_equal(y, inputs["t0"])


def test_onnx_runtimes_float16_converter(tmp_path):
    model = onnx.load(harness.small_model(tmp_path / "m.onnx"))
    onnx.save(
        convert_float_to_float16(model, keep_io_types=True, op_block_list=["Relu"]),
        tmp_path / "m.onnx",
    )
    assert "x" not in onnx.load(tmp_path / "m.onnx").graph.node[0].input
    check(tmp_path / "m.onnx", {"x": floats(np.random.default_rng(0), 2, 32)}, 2e-3)


BRANCH = graph([node("Neg", ["y"], ["inner"])], [], ["inner"])


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Add", ["x", "y"], ["y"])],
        [node("Add", ["x", "b"], ["y"]), node("Neg", ["y"], ["a"]), node("Neg", ["a"], ["b"])],
        [node("If", ["x"], ["y"], then_branch=BRANCH, else_branch=BRANCH)],
    ],
)
def test_a_cycle_is_named(nodes, tmp_path):
    model = save(tmp_path, nodes, {"x": np.ones(1, "f")}, ["y"])
    message = harness.error_of("run", model, "--save", tmp_path / "out")
    assert "form a cycle: tensor 'y' depends on itself" in message
