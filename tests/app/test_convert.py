"""`convert` writes files that ONNX's checker and ONNX Runtime take, and that compute the build."""

import sys

import harness
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def save(path, nodes, shape, result, constants, opset):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, result)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    helper.set_model_props(model, {"names": "cat, dog"})
    onnx.save(model, path)
    return path


def perceptron(path, opset=17):
    nodes = [
        helper.make_node("MatMul", ["x", "q"], ["p"], "query"),
        helper.make_node("Add", ["shift", "p"], ["a"]),
        helper.make_node("MatMul", ["x", "k"], ["b"]),
        helper.make_node("Mul", ["a", "b"], ["c"]),
        helper.make_node("Gemm", ["c", "w", "bias"], ["y"], "last", transB=1),
    ]
    constants = {"q": floats(64, 96), "k": floats(64, 96), "w": floats(40, 96), "bias": floats(40)}
    constants["shift"] = floats(96)
    return save(path, nodes, ["batch", 64], ["batch", 40], constants, opset)


def converted(model, inputs, folder, build):
    np.savez(folder / "data.npz", **inputs)
    flags = ("--build", build, "--data", folder / "data.npz", "--force")
    harness.opscope("convert", model, *flags, "-o", folder / "out.onnx")
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    return folder / "out.onnx"


def optimized(model, inputs, folder):
    """The outputs with ONNX Runtime's fusions, and the types of the operators that then run."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    outputs = onnxruntime.InferenceSession(model, options).run(None, inputs)
    return outputs, [node.op_type for node in onnx.load(folder / "optimized.onnx").graph.node]


@pytest.mark.parametrize("opset", [11, 17, 21])
@pytest.mark.parametrize(
    "build",
    [
        "quant=shifted",
        "quant=signed,scales=tensor,calibration=percentile",
        "quant=shifted,smooth=0.5",
        "quant=dynamic",
        "quant=dynamic,smooth=0.5,quant@last=none",
        "quant=int8-weights",
        "quant=int4,quant@#2=dynamic",
    ],
)
def test_a_file_computes_what_the_engine_measured(build, opset, tmp_path):
    model, inputs = perceptron(tmp_path / "m.onnx", opset), {"x": floats(50, 64)}
    [exact] = harness.oracle(model, inputs)
    [measured] = harness.run(model, inputs, tmp_path, "--build", build)
    file = converted(model, inputs, tmp_path, build)
    [fused], types = optimized(file, inputs, tmp_path)
    # They differ only where a tie falls the other way, and so by far less than the build's error.
    for outputs in (fused, harness.oracle(file, inputs)[0], harness.run(file, inputs, tmp_path)[0]):
        assert harness.sqnr(measured, outputs) > harness.sqnr(exact, measured) + 15
    assert sum(kind in ("MatMul", "Gemm") for kind in types) == build.endswith("none")


def test_what_is_not_converted_stays(tmp_path):
    model = perceptron(tmp_path / "m.onnx")
    before, after = (
        onnx.load(model),
        onnx.load(converted(model, {"x": floats(2, 64)}, tmp_path, "quant@last=dynamic")),
    )
    assert after.metadata_props == before.metadata_props
    assert (after.graph.input, after.graph.output) == (before.graph.input, before.graph.output)
    kept, given = (
        [(n.op_type, n.input, n.output) for n in m.graph.node[:4]] for m in (after, before)
    )
    assert kept == given
    assert "w" not in [weights.name for weights in after.graph.initializer]


def test_f16_layers(tmp_path):
    model, inputs = perceptron(tmp_path / "m.onnx"), {"x": floats(50, 64)}
    file = converted(model, inputs, tmp_path, "precision=f16")
    assert 55 < harness.sqnr(harness.oracle(model, inputs)[0], harness.oracle(file, inputs)[0]) < 80
    assert file.stat().st_size < 0.55 * model.stat().st_size


def test_convolutions_stay_on_int8_from_layer_to_layer(tmp_path):
    def conv(data, name, result):
        return helper.make_node("Conv", [data, name, "bias"], [result], name, pads=[1] * 4)

    nodes = [
        conv("x", "w1", "a"),
        helper.make_node("Relu", ["a"], ["b"]),
        conv("b", "w2", "c"),
        helper.make_node("Add", ["b", "c"], ["d"]),
        helper.make_node("Relu", ["d"], ["e"]),
        conv("e", "w3", "f"),
        helper.make_node("GlobalAveragePool", ["f"], ["y"]),
    ]
    constants = {f"w{i}": floats(8, 8, 3, 3) / 8 for i in (1, 2, 3)} | {"bias": floats(8)}
    model = save(tmp_path / "m.onnx", nodes, [4, 8, 9, 9], [4, 8, 1, 1], constants, 12)
    inputs = {"x": floats(4, 8, 9, 9)}
    file = converted(model, inputs, tmp_path, "quant=shifted")
    [outputs], types = optimized(file, inputs, tmp_path)
    assert (types.count("QLinearConv"), types.count("QLinearAdd")) == (3, 1)
    assert harness.sqnr(harness.oracle(model, inputs)[0], outputs) > 35
    assert harness.sqnr(outputs, harness.run(file, inputs, tmp_path)[0]) > 55


@pytest.mark.parametrize(
    ("opset", "op", "attributes", "inputs"),
    [
        (8, "Clip", {"max": 0.5}, {}),
        (9, "Pad", {"pads": [0, 0, 1, 0, 0, 0, 0, 2], "value": 3.0}, {}),
        (9, "Slice", {"starts": [1], "ends": [3], "axes": [2]}, {}),
        (7, "Upsample", {"scales": [1.0, 1.0, 2.0, 2.0]}, {}),
        (9, "Upsample", {"mode": "linear"}, {"s": np.float32([1, 1, 2, 2])}),
        (10, "Resize", {}, {"s": np.float32([1, 1, 2, 3])}),
        (11, "Resize", {}, {"r": np.float32([]), "s": np.float32([]), "n": np.int64([2, 3, 8, 8])}),
        (11, "Softmax", {"axis": 1}, {}),
        (11, "LogSoftmax", {"axis": 3}, {}),
        (11, "ReduceSum", {"axes": [2]}, {}),
        (11, "Dropout", {"ratio": 0.3}, {}),
        (12, "Split", {"axis": 1, "split": [3]}, {}),
    ],
)
def test_an_old_opset_keeps_its_meaning(opset, op, attributes, inputs, tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"]),
        helper.make_node(op, ["a", *inputs], ["b"], **attributes),
        helper.make_node("Unsqueeze", ["b"], ["c"], axes=[0]),
        helper.make_node("Squeeze", ["c"], ["y"], axes=[0]),
    ]
    constants = {"w": np.eye(4, dtype=np.float32)} | inputs
    model = save(tmp_path / "m.onnx", nodes, [2, 3, 4, 4], [None] * 4, constants, opset)
    data = {"x": floats(2, 3, 4, 4).astype(np.float16).astype(np.float32)}
    file = converted(model, data, tmp_path, "precision=f16")
    assert onnx.load(file).opset_import[0].version == 13
    np.testing.assert_allclose(
        harness.oracle(file, data)[0], harness.oracle(model, data)[0], atol=1e-6
    )


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_other_runtimes_take_the_keys_of_quantization(runtime, tmp_path):
    model, inputs = perceptron(tmp_path / "m.onnx"), {"x": floats(50, 64)}
    keys = "quant=shifted,quant@query=dynamic,keep-f32=last"
    [measured] = harness.run(model, inputs, tmp_path, "--build", keys)
    builds = ("--build", f"f32:runtime={runtime}", "--build", f"int8:runtime={runtime},{keys}")
    flags = ("--data", tmp_path / "inputs.npz", "--seconds", 0.1, "-o", tmp_path / "p")
    harness.opscope("record", model, *builds, *flags, env={"OPSCOPE_PYTHON": sys.executable})
    report = harness.report(tmp_path / "p")
    expected = harness.sqnr(harness.oracle(model, inputs)[0], measured)
    assert report["comparisons"][0]["outputs"][0]["sqnr_db"] == pytest.approx(expected, abs=0.5)
    assert "model" not in report["builds"][1]["options"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("quant=shifted", "needs the ranges of real inputs"),
        ("quant=dynamic,fusion=off", "'fusion' chooses how a model runs"),
        ("quant@none=dynamic", "no node is named"),
    ],
)
def test_a_refusal_leaves_no_file(build, message, model, tmp_path):
    assert message in harness.error_of(
        "convert", model, "--build", build, "-o", tmp_path / "o.onnx"
    )
    assert not (tmp_path / "o.onnx").exists()


def test_the_model_is_never_written_over(model):
    assert "also an input" in harness.error_of(
        "convert", model, "--build", "quant=dynamic", "-o", model, "--force"
    )
