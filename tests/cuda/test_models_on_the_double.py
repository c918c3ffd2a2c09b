"""Whole models through the CUDA planner, on the double, against ONNX Runtime and ONNX's cases."""

import re

import harness
import numpy as np
import onnx
import pytest
import steps
from conformance import test_onnx_cases as conformance
from onnx import helper
from operators import graphs

CUDA = "backend=cuda"


def run(model, inputs, folder, build):
    """The outputs, and the warnings."""
    np.savez(folder / "inputs.npz", **inputs)
    flags = ("--data", folder / "inputs.npz", "--build", build, "--save", folder / "out", "--force")
    done = harness.opscope("run", model, *flags)
    return harness.saved_outputs(folder / "out"), done.stderr


def small_images():
    return {"images": np.random.default_rng(0).normal(size=(2, 3, 45, 37)).astype(np.float32)}


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "bert_small"])
def test_a_model_stays_on_the_device(name, tmp_path):
    model = tmp_path / "model.onnx"
    harness.opscope("zoo", name, "-o", model)
    proto = onnx.load(model)
    for axis in proto.graph.input[0].type.tensor_type.shape.dim:
        axis.dim_param = axis.dim_param or f"any_{axis.dim_value}"
    onnx.save(proto, model)
    inputs = harness.text_inputs(2, 11) if "bert" in name else small_images()
    expected = harness.oracle(model, inputs)
    for keys, tolerance in [("index=32", 1e-4), ("mode=eager", 1e-4), ("precision=f16", 1e-2)]:
        outputs, warnings = run(model, inputs, tmp_path, f"{CUDA},{keys}")
        assert harness.relative_error(outputs, expected) < tolerance, keys
        assert "on the CPU" not in warnings
    for quant in ("signed", "shifted"):
        outputs, warnings = run(model, inputs, tmp_path, f"{CUDA},quant={quant}")
        on_cpu, _ = run(model, inputs, tmp_path, f"backend=openblas,weight-bits=8,quant={quant}")
        assert harness.sqnr(expected[0], outputs[0]) > harness.sqnr(expected[0], on_cpu[0]) - 1.5
        assert "on the CPU" not in warnings
        assert ("cuBLAS has no u8 input" in warnings) == (quant == "shifted")


CASES = [name for name in conformance.CASES if name not in conformance.EXCEPTIONS]


@pytest.mark.parametrize("first", range(8))
def test_onnx_cases(first, tmp_path):
    """Each on the device, on the CPU, or going back and forth."""
    failures = []
    for name in CASES[first::8]:
        try:
            build = f"{CUDA},index={32 if first % 2 else 64}"
            conformance.check(conformance.CASES[name], tmp_path / name, [build])
        except AssertionError as error:
            failures.append(f"{name}: {str(error)[:300]}")
    assert not failures


def test_a_size_that_the_device_computes(tmp_path):
    nodes = [
        helper.make_node("Greater", ["x", "zero"], ["positive"]),
        helper.make_node("Exp", ["x"], ["power"]),
        helper.make_node("Compress", ["power", "positive"], ["kept"]),
        helper.make_node("ReduceSum", ["kept"], ["total"]),
        helper.make_node("Cast", ["total"], ["count"], to=onnx.TensorProto.INT64),
        helper.make_node("Expand", ["total", "count"], ["repeated"]),
        helper.make_node("Concat", ["repeated", "kept", "x"], ["y"], axis=0),
    ]
    inputs = {"x": graphs.floats(np.random.default_rng(0), 9)}
    model = graphs.save(tmp_path, nodes, inputs, ["y", "x"], {"zero": np.float32(0)})
    outputs, warnings = run(model, inputs, tmp_path, CUDA)
    graphs.assert_close(outputs, harness.oracle(model, inputs), 1e-6)
    assert "run on the CPU" in warnings


def small_lstm(folder):
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node(
            "LSTM", ["x", "w", "r", "b"], ["states"], hidden_size=5, direction="bidirectional"
        ),
        helper.make_node("Flatten", ["states"], ["flat"], axis=3),
        helper.make_node("MatMul", ["flat", "m"], ["logits"]),
    ]
    shapes = {"w": (2, 20, 4), "r": (2, 20, 5), "b": (2, 40), "m": (5, 7)}
    weights = {name: graphs.floats(random, *shape) / 2 for name, shape in shapes.items()}
    inputs = {"x": graphs.floats(random, 6, 3, 4)}
    return graphs.save(folder, nodes, inputs, ["logits"], weights), inputs


def small_cnn(folder):
    """With no Relu: where rounding moves a value across its kink, later steps drift apart."""
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["conv"], pads=[0, 1, 1, 0], strides=[2, 1]),
        helper.make_node("BatchNormalization", ["conv", "g", "b", "mean", "variance"], ["norm"]),
        helper.make_node("Gelu", ["norm"], ["gelu"]),
        helper.make_node("Conv", ["gelu", "point"], ["mixed"]),
        helper.make_node("Conv", ["mixed", "halves"], ["grouped"], pads=[1, 0, 0, 1], group=2),
        helper.make_node("AveragePool", ["grouped"], ["pool"], kernel_shape=[3, 5]),
        helper.make_node("Flatten", ["pool"], ["flat"]),
        helper.make_node("MatMul", ["flat", "m"], ["logits"]),
    ]
    shapes = {"w": (6, 2, 3, 3), "g": (6,), "b": (6,), "mean": (6,), "m": (6, 4)}
    weights = {name: graphs.floats(random, *shape) for name, shape in shapes.items()}
    weights["point"] = graphs.floats(random, 4, 6, 1, 1) / 2
    weights["halves"] = graphs.floats(random, 6, 2, 2, 2) / 2
    weights["variance"] = np.ones(6, np.float32)
    inputs = {"x": graphs.floats(random, 5, 2, 7, 6)}
    return graphs.save(folder, nodes, inputs, ["logits"], weights), inputs


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lamb"])
@pytest.mark.parametrize("make", [small_cnn, small_lstm])
def test_five_steps_of_training(make, optimizer, tmp_path):
    model, inputs = make(tmp_path)
    flags = ("--optimizer", optimizer, "--steps", 5, "--learning-rate", 0.01, "--build")
    expected = steps.take(model, inputs, tmp_path, *flags, "backend=openblas")
    taken = steps.take(model, inputs, tmp_path, *flags, CUDA)
    assert taken.losses == pytest.approx(expected.losses, rel=1e-5)
    assert taken.losses[4] < taken.losses[0]
    steps.assert_close(taken.gradients, expected.gradients, 1e-4)
    steps.assert_close(taken.weights, expected.weights, 1e-4)


@pytest.mark.parametrize("name", ["mobilenet0_25", "bert_small"])
def test_training_stays_on_the_device(name, tmp_path):
    flags = (f"zoo:{name}", "--train", "--dim", "sequence=5" if "bert" in name else "batch=8")
    on_cpu, on_gpu = (
        harness.opscope("run", *flags, "--save", tmp_path / build, "--build", build)
        for build in ("backend=openblas", CUDA)
    )
    assert "on the CPU" not in on_gpu.stderr
    losses = [float(re.search(r"loss +(\S+)", done.stdout)[1]) for done in (on_cpu, on_gpu)]
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
