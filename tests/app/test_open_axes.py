"""The sizes of open axes: the user's, then those that the graph implies, and last a guess."""

import re
import sys

import harness
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node


def save(folder, nodes, inputs, weights=None):
    """Each input is an output too, which shows its shape. A tuple is the shape of weights."""
    random = np.random.default_rng(0)
    declared = [
        helper.make_tensor_value_info(
            name, TensorProto.INT64 if name.endswith("ids") else TensorProto.FLOAT, shape
        )
        for name, shape in inputs.items()
    ]
    constants = [
        numpy_helper.from_array(
            random.normal(size=value).astype("f") if isinstance(value, tuple) else np.array(value),
            name,
        )
        for name, value in (weights or {}).items()
    ]
    copies = [node("Identity", [name], [f"{name} again"]) for name in inputs]
    names = [each.output[0] for each in copies + nodes[-1:]]
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    graph = helper.make_graph(nodes + copies, "test", declared, outputs, constants)
    sets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=10), folder / "model.onnx")
    return folder / "model.onnx"


def solved(model, *flags):
    """The inputs' shapes, which ONNX Runtime must take with the same result, and the guesses."""
    done = harness.opscope("run", model, *flags, "--save", model.parent / "out", "--force")
    outputs = harness.saved_outputs(model.parent / "out")
    names = [each.name for each in onnx.load(model).graph.input]
    inputs = dict(zip(names, outputs, strict=False))
    expected = harness.oracle(model, inputs)[-1]
    np.testing.assert_allclose(outputs[-1], expected, atol=1e-4 * abs(expected).max(initial=0))
    guessed = {name: int(size) for name, size in re.findall(r"(\S+)=(\d+)", done.stderr)}
    return [array.shape for array in inputs.values()], guessed


CONV = [node("Conv", ["x", "w"], ["y"], group=2)]


@pytest.mark.parametrize("name", ["?", "None", "-1", "*", "dynamic", None, -1])
def test_axes_with_one_placeholder_differ(name, tmp_path):
    model = save(tmp_path, CONV, {"x": [name] * 4}, {"w": (4, 5, 3, 3)})
    assert solved(model) == ([(1, 10, 224, 224)], {"x.2": 224, "x.3": 224})
    flags = ("--dim", "x.3=9", "--dim", "batch=2")
    assert solved(model, *flags) == ([(2, 10, 224, 9)], {"x.2": 224})


def test_an_image_is_followed_from_channels_last(tmp_path):
    nodes = [
        node("Sub", ["image", "mean"], ["centred"]),
        node("Transpose", ["centred"], ["turned"], perm=[0, 3, 1, 2]),
        node("Pad", ["turned", "pads"], ["x"]),
        *CONV,
    ]
    weights = {"mean": (1,), "pads": [0, 0, 1, 1] * 2, "w": (2, 2, 3, 3)}
    model = save(tmp_path, nodes, {"image": ["u0", "u1", "u2", "u3"]}, weights)
    assert solved(model) == ([(1, 224, 224, 4)], {"u1": 224, "u2": 224})


@pytest.mark.parametrize("side", [28, 96, 299])
def test_a_dense_layer_decides_among_the_usual_sides(side, tmp_path):
    nodes = [*CONV, node("Flatten", ["y"], ["flat"]), node("MatMul", ["flat", "dense"], ["z"])]
    weights = {"w": (2, 1, 3, 3), "dense": (2 * (side - 2) ** 2, 2)}
    model = save(tmp_path, nodes, {"x": ["n", "c", "h", "w"]}, weights)
    assert solved(model)[0] == [(1, 2, side, side)]


def test_a_length_comes_from_a_table_behind_a_strided_convolution(tmp_path):
    nodes = [
        node("Conv", ["x", "w"], ["c"], strides=[2], pads=[1, 1]),
        node("Transpose", ["c"], ["t"], perm=[0, 2, 1]),
        node("Add", ["t", "places"], ["y"]),
    ]
    inputs = {"x": ["batch_size", "feature_size", "frames"]}
    model = save(tmp_path, nodes, inputs, {"w": (6, 20, 3), "places": (150, 6)})
    assert solved(model) == ([(1, 20, 300)], {})


def test_a_guess_stays_within_a_table_of_positions(tmp_path):
    nodes = [
        node("Shape", ["x"], ["length"], start=1, end=2),
        node("Slice", ["places", "zero", "length"], ["used"]),
        node("Add", ["x", "used"], ["y"]),
    ]
    model = save(tmp_path, nodes, {"x": ["batch", "seq", 4]}, {"places": (77, 4), "zero": [0]})
    assert solved(model) == ([(1, 64, 4)], {"seq": 64})


def test_a_guess_is_tried_beyond_a_branch_on_the_data(tmp_path):
    result = [helper.make_empty_tensor_value_info("inner")]
    branch = helper.make_graph([node("Conv", ["x", "w"], ["inner"])], "branch", [], result)
    nodes = [
        node("ReduceMax", ["x"], ["peak"], keepdims=0),
        node("Cast", ["peak"], ["loud"], to=TensorProto.BOOL),
        node("If", ["loud"], ["y"], then_branch=branch, else_branch=branch),
    ]
    model = save(tmp_path, nodes, {"x": [1, 1, "samples"]}, {"w": (2, 1, 400)})
    assert solved(model) == ([(1, 1, 512)], {"samples": 512})


@pytest.mark.parametrize("names", [("time", "n"), ("a", "b"), (None, None)])
def test_a_recurrent_layer_tells_its_steps_from_its_batch(names, tmp_path):
    nodes = [node("GRU", ["x", "w", "r", "", "", "state"], ["y"], hidden_size=4)]
    inputs = {"x": [*names, None], "state": [None] * 3}
    model = save(tmp_path, nodes, inputs, {"w": (1, 12, 6), "r": (1, 12, 4)})
    guessed = {names[0] or "x.0": 128}
    assert solved(model) == ([(128, 1, 6), (1, 1, 4)], guessed)
    assert solved(model, "--dim", "batch=3") == ([(128, 3, 6), (1, 3, 4)], guessed)


def test_a_first_axis_that_may_be_no_batch_counts_as_guessed(tmp_path):
    model = save(tmp_path, [node("Neg", ["x"], ["y"])], {"x": ["points", 3]})
    assert solved(model) == ([(1, 3)], {"points": 1})
    assert solved(model, "--dim", "batch=5") == ([(5, 3)], {})


def decoder(folder, new, past, total):
    nodes = [
        node("Concat", ["cache", "x"], ["keys"], axis=2),
        node("Transpose", ["keys"], ["turned"], perm=[0, 1, 3, 2]),
        node("MatMul", ["x", "turned"], ["scores"]),
        node("Unsqueeze", ["bias", "axes"], ["spread"]),
        node("Add", ["scores", "spread"], ["y"]),
    ]
    inputs = {"bias": ["b", total], "x": ["b", 3, new, 4], "cache": ["b", None, past, None]}
    return save(folder, nodes, inputs, {"axes": [1, 2]})


@pytest.mark.parametrize("total", ["old + new", "new+old", "everything", None])
def test_a_mask_covers_the_cache_and_the_new_tokens(total, tmp_path):
    model = decoder(tmp_path, "new", "old", total)
    shapes, guessed = solved(model)
    assert shapes == [(1, 256), (1, 3, 128, 4), (1, 3, 128, 4)]
    assert guessed == {"new": 128, "old": 128}
    for new, old in (1, 20), (7, 0):
        shapes, guessed = solved(model, "--dim", f"new={new}", "--dim", f"old={old}")
        assert (shapes, guessed) == ([(1, new + old), (1, 3, new, 4), (1, 3, old, 4)], {})
    assert solved(model, "--shape", "bias=2x9", "--dim", "new=2")[0][2] == (2, 3, 7, 4)


def test_a_mask_of_one_more_than_the_cache_means_one_new_token(tmp_path):
    shapes, guessed = solved(decoder(tmp_path, "new", "old", "old + 1"))
    assert (shapes, guessed) == ([(1, 129), (1, 3, 1, 4), (1, 3, 128, 4)], {"old": 128})


@pytest.mark.parametrize(
    ("name", "size"),
    [("total_len", 8), ("2*len + 1", 7), ("past_len - len", 2), ("len*past_len", 15), ("6", 6)],
)
def test_a_name_is_a_formula_where_the_graph_is_silent(name, size, tmp_path):
    inputs = {"x": [1, "len"], "past": [1, "past_len"], "whole": [1, name]}
    model = save(tmp_path, [node("Neg", ["x"], ["y"])], inputs)
    assert solved(model, "--dim", "len=3", "--dim", "past_len=5")[0][2] == (1, size)


def test_a_hyphen_in_a_name_is_no_minus(tmp_path):
    model = save(tmp_path, [node("Neg", ["x"], ["y"])], {"x": ["batch-size", "seq-len"]})
    assert solved(model, "--dim", "seq-len=4") == ([(1, 4)], {})


def test_an_error_after_a_guess_names_it(tmp_path):
    nodes = [node("Reshape", ["x", "shape"], ["y"], "frames")]
    model = save(tmp_path, nodes, {"x": ["batch", "samples"]}, {"shape": [-1, 37]})
    for command in ("run", "--save"), ("record", "-o"), ("extract", "--node", "frames", "-o"):
        message = harness.error_of(command[0], model, *command[1:], tmp_path / "result")
        assert "node 'frames'" in message
        assert "samples=128 was guessed; --dim samples=N" in message
    assert solved(model, "--dim", "samples=74") == ([(1, 74)], {})
    assert "guess" not in harness.error_of(
        "run", model, "--dim", "samples=9", "--save", tmp_path / "o"
    )


def test_a_model_for_another_runtime_gets_sizes_from_the_graph_too(tmp_path):
    nodes = [
        *CONV,
        node("Flatten", ["y"], ["flat"]),
        node("MatMul", ["flat", "dense"], ["z"]),
        node("Normalizer", ["z"], ["unit"], domain="ai.onnx.ml"),
    ]
    weights = {"w": (2, 2, 3, 3), "dense": (2 * 30 * 30, 2)}
    model = save(tmp_path, nodes, {"x": [None] * 4}, weights)
    build = ("--build", f"runtime=onnxruntime,python={sys.executable}")
    harness.opscope("record", model, *build, "--seconds", 0.01, "-o", tmp_path / "p")
    [case] = harness.report(tmp_path / "p")["cases"]
    assert case["shapes"] == {"x": [1, 4, 32, 32]}
    assert (case["guessed_sizes"], case["generated_inputs"]) == ({"x.2": 32, "x.3": 32}, True)
