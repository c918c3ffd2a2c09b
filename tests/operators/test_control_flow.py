"""Branches, loops, functions and shapes that depend on the data."""

import harness
import numpy as np
import onnx
import onnx_cases
import pytest
from graphs import check, declare, floats, graph, operators, recorded, save
from harness import error_of
from onnx import helper

node = helper.make_node
TURN = [declare("turn", np.array(0)), declare("going", np.array(True))]


def doubling(folder, x, limit=100.0):
    """Multiplies `x` by a matrix until its norm passes the limit."""
    body = [
        node("MatMul", ["state", "w"], ["next"], "step"),
        node("ReduceL2", ["next"], ["norm"], "norm", keepdims=0),
        node("Less", ["norm", "limit"], ["more"], "test"),
    ]
    loop = node(
        "Loop",
        ["", "start", "x"],
        ["y", "norms"],
        "loop",
        body=graph(body, [*TURN, declare("state", x)], ["more", "next", "norm"]),
    )
    weights = np.linalg.qr(floats(np.random.default_rng(0), 8, 8))[0] * 2
    constants = {"w": weights, "limit": np.float32(limit), "start": True}
    return save(folder, [loop], {"x": x}, ["y", "norms"], constants)


@pytest.mark.parametrize(("size", "turns"), [(1, 6), (10, 2)])
def test_a_loop_runs_as_long_as_the_data_says(size, turns, tmp_path):
    inputs = {"x": np.full((1, 8), size, np.float32)}
    model = doubling(tmp_path, inputs["x"])
    check(model, inputs)
    assert [kind for kind, _ in operators(model, inputs)].count("MatMul") == turns


def test_the_turns_of_a_loop_share_a_row_and_can_be_quantized(tmp_path):
    inputs = {"x": np.ones((1, 8), np.float32)}
    flags = ("--build", "default", "--build", "quant=signed")
    comparison = recorded(doubling(tmp_path, inputs["x"]), inputs, *flags)["comparisons"][0]
    assert sorted(op["nodes"] for op in comparison["ops"]) == [
        ["loop"],
        ["norm"],
        ["step"],
        ["test"],
    ]
    assert 0 < comparison["outputs"][1]["max_abs"] < 20


def test_a_loop_that_never_ends_is_refused(tmp_path):
    body = graph(
        [node("Identity", ["going"], ["more"]), node("Neg", ["s"], ["t"])],
        [*TURN, declare("s", np.float32([1]))],
        ["more", "t"],
    )
    loop = node("Loop", ["", "start", "x"], ["y"], "endless", body=body)
    model = save(tmp_path, [loop], {"x": np.float32([1])}, ["y"], {"start": True})
    assert "limit of 1000000 nodes" in error_of("run", model, "--save", tmp_path)


def nested(folder, depth):
    inner = graph([node("Neg", ["x"], ["y0"])], [], ["y0"])
    for level in range(1, depth + 1):
        other = graph([node("Abs", ["x"], [f"z{level}"])], [], [f"z{level}"])
        branch = node("If", ["positive"], [f"y{level}"], then_branch=inner, else_branch=other)
        inner = graph([branch], [], [f"y{level}"])
    test = [
        node("ReduceSum", ["x"], ["sum"], keepdims=0),
        node("Greater", ["sum", "zero"], ["positive"]),
    ]
    return save(
        folder, [*test, branch], {"x": np.float32([0, 0])}, branch.output, {"zero": np.float32(0)}
    )


@pytest.mark.parametrize(("x", "y"), [([3, -1], [-3, 1]), ([-3, 1], [3, 1])])
def test_branches_read_the_scopes_around_them(x, y, tmp_path):
    check(nested(tmp_path, 20), {"x": np.float32(x)}, 0, [np.float32(y)])


def test_an_image_stays_right_across_a_cut(tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("NonZero", ["b"], ["where"]),
        node("Transpose", ["where"], ["tuples"]),
        node("GatherND", ["b", "tuples"], ["found"]),
        node("Conv", ["b", "w"], ["c"]),
        node("Add", ["c", "b"], ["d"]),
    ]
    inputs = {"x": floats(random, 2, 6, 5, 4)}
    check(
        save(tmp_path, nodes, inputs, ["found", "b", "d"], {"w": floats(random, 6, 6, 1, 1)}),
        inputs,
    )


def function(name, nodes, **options):
    sets = [helper.make_opsetid("", 22), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, sets, **options)


def test_functions_take_attributes_and_call_each_other(tmp_path):
    leak = node("LeakyRelu", ["a"], ["b"], "leak")
    leak.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    twice = [
        node("Leak", ["a"], ["c"], "first", domain="local", slope=0.5),
        node("Leak", ["c"], ["b"], "second", domain="local"),
    ]
    functions = [
        function("Leak", [leak], attribute_protos=[helper.make_attribute("slope", 0.25)]),
        function("Twice", twice),
    ]
    inputs = {"x": np.float32([-8, 8])}
    model = save(
        tmp_path,
        [node("Twice", ["x"], ["y"], "call", domain="local")],
        inputs,
        ["y"],
        functions=functions,
    )
    check(model, inputs, 0, [np.float32([-1, 8])])
    ops = recorded(model, inputs, "--build", "default", "--build", "index=32")["comparisons"][0][
        "ops"
    ]
    assert sorted(op["nodes"] for op in ops) == [["call/first/leak"], ["call/second/leak"]]


def test_a_function_that_calls_itself_is_refused(tmp_path):
    functions = [function("Again", [node("Again", ["a"], ["b"], domain="local")])]
    model = save(
        tmp_path,
        [node("Again", ["x"], ["y"], domain="local")],
        {"x": np.float32([1])},
        ["y"],
        functions=functions,
    )
    assert "deeper than the limit of 64" in error_of("run", model, "--save", tmp_path)


@pytest.mark.parametrize(
    "case",
    [
        "test_loop16_seq_none",
        "test_sequence_map_add_2_sequences",
        "test_string_split_basic",
        "test_cast_BFLOAT16_to_FLOAT",
        "test_cast_INT4_to_INT8",
    ],
)
def test_sequences_strings_and_small_types_record(case, tmp_path):
    folder = onnx_cases.folder() / "node" / case
    flags = ("--data", folder / "test_data_set_0", "--build", "default", "--build", "index=32")
    harness.opscope(
        "record", folder / "model.onnx", *flags, "--seconds", 0.01, "-o", tmp_path / "p"
    )
    outputs = harness.report(tmp_path / "p")["comparisons"][0]["outputs"]
    if case == "test_cast_BFLOAT16_to_FLOAT":  # its data holds a NaN, which equals nothing
        assert [(o["max_abs"], o["sqnr_db"], o["cosine"]) for o in outputs] == [(None, None, 1)]
    else:
        assert {output["max_abs"] for output in outputs} == {0}


def repeated(folder, turns, step, constants):
    x = np.ones((1, 1, 512), np.float32)
    nodes = [*step, node("Identity", ["going"], ["more"])]
    body = graph(nodes, [*TURN, declare("state", x)], ["more", "next"])
    loop = node("Loop", ["turns", "", "x"], ["y"], body=body)
    return save(folder, [loop], {"x": x}, ["y"], constants | {"turns": turns}), {"x": x}


MATRIX = floats(np.random.default_rng(0), 512, 512) / 23
PRODUCT = [node("MatMul", ["state", "w"], ["next"])]
HALVES = [node("Cast", ["h"], ["w"], to=1), *PRODUCT]
LSTM = [node("LSTM", ["state", "w", "w"], ["", "next"], hidden_size=512)]


@pytest.mark.parametrize(
    ("step", "constants", "build"),
    [
        (PRODUCT, {"w": MATRIX}, "default"),
        (PRODUCT, {"w": MATRIX}, "quant=signed"),
        (PRODUCT, {"w": MATRIX}, "precision=bf16"),
        (HALVES, {"h": np.float16(MATRIX)}, "default"),
        (LSTM, {"w": np.tile(MATRIX, (1, 4, 1))}, "default"),
    ],
)
def test_the_turns_of_a_loop_share_their_weights(step, constants, build, tmp_path):
    few, many = (
        recorded(*repeated(tmp_path, turns, step, constants), "--build", build)["builds"][0]
        for turns in (4, 64)
    )
    # A copy for each further turn would take at least a byte for each weight.
    assert many["peak_bytes"] - few["peak_bytes"] < 60 * MATRIX.size / 2


def test_a_report_sums_the_conversions_of_all_turns(tmp_path):
    recorded(
        *repeated(tmp_path, 9, PRODUCT, {"w": MATRIX}),
        "--build",
        "default",
        "--build",
        "quant=signed",
    )
    assert harness.opscope("compare", tmp_path / "p.opscope", "-v").stdout.count("of which") == 1


def always(nodes, result, output):
    branch = graph(nodes, [], [result])
    return node("If", ["yes"], [output], then_branch=branch, else_branch=branch)


def test_subgraphs_that_share_a_name_are_calibrated_apart(tmp_path):
    nodes = [
        always(
            [node("Mul", ["x", size], ["a"]), node("MatMul", ["a", "w"], ["b"])], "b", size + "_y"
        )
        for size in ("small", "large")
    ]
    inputs = {"x": floats(np.random.default_rng(0), 4, 512)}
    constants = {"w": MATRIX, "yes": True, "small": np.float32(1), "large": np.float32(1e4)}
    model = save(tmp_path, nodes, inputs, ["small_y", "large_y"], constants)
    actual = harness.run(model, inputs, tmp_path, "--build", "quant=signed")
    assert harness.sqnr(harness.oracle(model, inputs)[0], actual[0]) > 25


def test_generated_indices_fit_a_table_behind_other_nodes(tmp_path):
    table = onnx.numpy_helper.from_array(np.int8([[0], [1], [2]]))
    nodes = [
        node("Constant", [], ["levels"], value=table),
        node("DequantizeLinear", ["levels", "scale"], ["table"]),
        always([node("Gather", ["table", "ids"], ["rows"])], "rows", "y"),
    ]
    constants = {"yes": True, "scale": np.float32(1)}
    model = save(tmp_path, nodes, {"ids": np.zeros(50, np.int64)}, ["y"], constants)
    harness.opscope("run", model, "--save", tmp_path)
    assert set(harness.saved_outputs(tmp_path)[0].flat) == {0, 1, 2}


def test_the_turns_of_one_node_do_not_change_the_draws_of_another(tmp_path):
    def later_draw(turns):
        model, inputs = repeated(
            tmp_path, turns, [node("RandomUniformLike", ["state"], ["next"])], {}
        )
        saved = onnx.load(model)
        saved.graph.node.append(node("RandomUniformLike", ["y"], ["z"]))
        saved.graph.output.add(name="z")
        onnx.save(saved, model)
        return harness.run(model, inputs, tmp_path)

    two, three = later_draw(2), later_draw(3)
    assert not np.array_equal(two[0], three[0])
    np.testing.assert_array_equal(two[1], three[1])
