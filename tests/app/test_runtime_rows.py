"""Another runtime's operators stand for the right nodes of the file, in subgraphs too."""

import itertools
import json
import sys

import harness
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


def record(model, runtime="onnxruntime"):
    """The other runtime's operators but conversions: the type, the nodes, the result's shape."""
    profile = model.with_name("p")
    builds = ("--build=own:default", f"--build=other:runtime={runtime},python={sys.executable}")
    harness.opscope("record", model, *builds, "--threads", 1, "--seconds", 0.01, "-o", profile)
    statement = (
        "SELECT type, nodes, outputs FROM operators WHERE build = 'other' AND NOT conversion"
    )
    return [
        (kind, json.loads(nodes), json.loads(outputs)[0]["shape"])
        for kind, nodes, outputs in harness.query(profile, f"{statement} ORDER BY op_id")
    ]


def body(nodes, inputs, outputs):
    declared = [
        [helper.make_tensor_value_info(name, kind, shape) for name, kind, shape in values]
        for values in (inputs, outputs)
    ]
    return helper.make_graph(nodes, "body", *declared)


def branches(then_op, else_op, read, named=True):
    """Both call their result `r`."""
    return {
        f"{side}_branch": body(
            [helper.make_node(op, [read], ["r"], side * named)],
            [],
            [("r", TensorProto.FLOAT, None)],
        )
        for side, op in (("then", then_op), ("else", else_op))
    }


def looping_model(path, named):
    """Nodes: 0 Relu, 1 Loop (2 MatMul, 3 Less, 4 If (5 else, 6 then), 7 Identity), 8 Neg."""
    state = [64, 256]
    turn = body(
        [
            helper.make_node("MatMul", ["s", "w"], ["m"], "product" * named),
            helper.make_node("Less", ["i", "two"], ["early"], "less" * named),
            helper.make_node("If", ["early"], ["s2"], **branches("Tanh", "Sigmoid", "m", named)),
            helper.make_node("Identity", ["go"], ["go2"], "copy" * named),
        ],
        [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("s", 1, state)],
        [("go2", TensorProto.BOOL, []), ("s2", 1, state)],
    )
    nodes = [
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Loop", ["five", "yes", "a"], ["b"], "loop" * named, body=turn),
        helper.make_node("Neg", ["b"], ["y"]),
    ]
    weights = np.random.default_rng(0).normal(0, 0.05, (256, 256)).astype(np.float32)
    constants = {"w": weights, "two": np.array(2), "five": np.array(5), "yes": np.array(True)}
    return harness.save_model(path, nodes, state, constants)


@pytest.mark.parametrize("named", [True, False])
def test_the_nodes_of_loops_and_branches_have_rows(named, tmp_path):
    rows = record(looping_model(tmp_path / "m.onnx", named))
    kinds = ["Relu", "Loop", "MatMul", "Less", "If", "Sigmoid", "Tanh", "Identity", "Neg"]
    assert sorted(row[:2] for row in rows) == sorted((k, [i]) for i, k in enumerate(kinds))
    [comparison] = harness.report(tmp_path / "p")["comparisons"]
    assert {row["matched_by"] for row in comparison["ops"] if row["baseline_ops"]} == {"source"}

    statement = """SELECT trial, run, type, start_ns, duration_ns FROM events JOIN operators
        USING (case_id, build, op_id) WHERE build = 'other' ORDER BY 1, 2, 4, 5"""
    events = harness.query(tmp_path / "p", statement)
    run = [event[2:] for event in events if event[:2] == events[0][:2]]
    counts = {kind: [event[0] for event in run].count(kind) for kind in kinds}
    assert [counts[kind] for kind in ("Relu", "MatMul", "Tanh", "Sigmoid")] == [1, 5, 2, 3]
    for (_, start, duration), (_, following, _) in itertools.pairwise(run):
        assert start + duration <= following + 2000  # both are cut to whole microseconds


def test_a_loop_that_openvino_times_as_one_meets_all_of_its_nodes(tmp_path):
    rows = record(looping_model(tmp_path / "m.onnx", named=True), "openvino")
    assert [1, 2, 3, 4, 5, 6, 7] in [nodes for _, nodes, _ in rows]


def test_a_branch_that_chance_takes_costs_no_build(tmp_path):
    nodes = [
        helper.make_node("RandomUniform", [], ["dice"], shape=[1]),
        helper.make_node("Less", ["dice", "half"], ["heads"]),
        helper.make_node("If", ["heads"], ["y"], **branches("Tanh", "Sigmoid", "x")),
    ]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [8], {"half": np.float32([0.5])})
    assert record(model)[-1][:2] in (("Sigmoid", [3]), ("Tanh", [4]))


@pytest.mark.parametrize(("then_op", "named"), [("Sigmoid", True), ("Tanh", False)])
def test_a_branch_that_is_always_taken_keeps_its_nodes(then_op, named, tmp_path):
    nodes = [
        helper.make_node("If", ["no"], ["a"], **branches(then_op, "Sigmoid", "x", named)),
        helper.make_node("Neg", ["a"], ["y"]),
    ]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [8], {"no": np.array(False)})
    assert [row[:2] for row in record(model)] == [("Sigmoid", [1]), ("Neg", [3])]


@pytest.mark.parametrize("seed", range(3))
def test_no_name_misleads(seed, tmp_path):
    """Each convolution has a width of its own, which tells whose work an operator does. Nodes are
    named after others' results, and some lie in functions, where the runtime renames everything."""
    random = np.random.default_rng(seed)
    widths = [16, *(16 * int(width) for width in random.permutation(6) + 1)]
    layer = [helper.make_node("Conv", ["i", "w"], ["c"]), helper.make_node("Relu", ["c"], ["o"])]
    sets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    nodes, weights, read = [], [], "x"
    for number, decoy in enumerate(random.permutation(6)):
        shape = (widths[number + 1], widths[number], 1, 1)
        weights.append(numpy_helper.from_array(np.float32(random.normal(size=shape)), f"w{number}"))
        inputs, read = [read, f"w{number}"], f"t{number}"
        if number % 3 == seed:
            nodes.append(helper.make_node("Layer", inputs, [read], domain="local"))
        else:
            nodes.append(helper.make_node("Conv", inputs, [f"t{number}.c"], f"t{decoy}"))
            nodes.append(helper.make_node("Relu", [f"t{number}.c"], [read]))
    graph = body(nodes, [("x", 1, [1, 16, 4, 4])], [(read, 1, None)])
    graph.initializer.extend(weights)
    function = helper.make_function("local", "Layer", ["i", "w"], ["o"], layer, sets[:1])
    model = helper.make_model(graph, opset_imports=sets, ir_version=10, functions=[function])
    onnx.save(model, tmp_path / "m.onnx")
    rows = record(tmp_path / "m.onnx")
    statement = "SELECT nodes, outputs FROM operators WHERE build = 'own' AND NOT conversion"
    own = {
        json.loads(o)[0]["shape"][1]: json.loads(n)
        for n, o in harness.query(tmp_path / "p", statement)
    }
    assert {shape[1]: sources for _, sources, shape in rows} == own
    assert len(own) == 6


def test_times_stay_with_their_operators_though_each_session_has_its_own_order(tmp_path):
    """Which branch of blocked convolutions runs first depends on addresses. One has a hundred
    times the work of each other."""
    random = np.random.default_rng(0)
    nodes, weights = [], {}
    for number in range(8):
        side = 11 if number == 5 else 1
        weights[f"w{number}"] = np.float32(random.normal(size=(32, 32, side, side)))
        read, pads = ["x", f"w{number}"], [side // 2] * 4
        nodes.append(helper.make_node("Conv", read, [f"c{number}"], f"conv{number}", pads=pads))
    nodes.append(helper.make_node("Max", [f"c{number}" for number in range(8)], ["y"]))
    record(harness.save_model(tmp_path / "m.onnx", nodes, [1, 32, 40, 40], weights))
    statement = """SELECT name, max(median_ns) FROM operator_times JOIN operators
        USING (case_id, build, op_id) WHERE build = 'other' GROUP BY trial, round"""
    slowest = [name for name, _ in harness.query(tmp_path / "p", statement)]
    assert slowest.count("conv5") >= 0.75 * len(slowest)
