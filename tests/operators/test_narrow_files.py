"""Files in bf16, against ONNX Runtime on the same weights in f32."""

import harness
import ml_dtypes
import numpy as np
import pytest
from graphs import floats, operators, recorded, save
from onnx import TensorProto, helper

node = helper.make_node
IMAGE = (
    [
        node("Conv", ["x", "w1", "b1"], ["a"], pads=[1] * 4),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w2"], ["c"], name="second"),
        node("Add", ["c", "b"], ["d"]),
        node("GlobalAveragePool", ["d"], ["e"]),
        node("Flatten", ["e"], ["f"]),
        node("Gemm", ["f", "w3"], ["y"], transB=1),
    ],
    {"x": (2, 8, 9, 9), "w1": (32, 8, 3, 3), "b1": (32,), "w2": (32, 32, 1, 1), "w3": (20, 32)},
)
ATTENTION = (
    [
        *(node("MatMul", ["x", f"w{name}"], [name]) for name in "qkv"),
        node("Transpose", ["k"], ["t"], perm=[0, 2, 1]),
        node("MatMul", ["q", "t"], ["s"]),
        node("Softmax", ["s"], ["p"]),
        node("MatMul", ["p", "v"], ["y"]),
    ],
    {"x": (2, 24, 32), "wq": (32, 32), "wk": (32, 32), "wv": (32, 32)},
)


def twins(folder, nodes, shapes):
    """The model in f32, and in bf16 between two Casts, with values that both types hold."""
    random = np.random.default_rng(0)
    narrow = {
        name: (floats(random, *shape) * (1 if name == "x" else 0.1)).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    wide = {name: array.astype(np.float32) for name, array in narrow.items()}
    x = wide.pop("x")
    del narrow["x"]
    first = node("Cast", ["in"], ["x"], to=TensorProto.BFLOAT16)
    last = node("Cast", ["y"], ["out"], to=TensorProto.FLOAT)
    (folder / "wide").mkdir()
    in_f32 = save(folder / "wide", nodes, {"x": x}, "y", wide)
    return in_f32, save(folder, [first, *nodes, last], {"in": x}, ["out"], narrow), x


def working_rows(model, inputs, build="default"):
    return [row for row in operators(model, inputs, build) if row[0] != "Cast"]


@pytest.mark.parametrize("network", [IMAGE, ATTENTION])
def test_it_runs_as_the_f32_file_does_in_bf16(network, tmp_path):
    in_f32, model, x = twins(tmp_path, *network)
    expected = harness.oracle(in_f32, {"x": x})
    for build in ("default", "fusion=off", "kernels=library", "backend=openblas"):
        found = harness.run(model, {"in": x}, tmp_path, "--build", build)
        assert 1e-5 < harness.relative_error(found, expected) < 2e-2

    asked = working_rows(in_f32, {"x": x}, "precision=bf16")
    is_native = not any("emulated" in name for _, name in asked)
    assert (working_rows(model, {"in": x}) == asked) == is_native
    report = recorded(model, {"in": x}, "--build", "a:default", "--build", "b:fusion=off")
    warned = {text.split("'")[1] for text in report["warnings"] if "is emulated" in text}
    assert warned == ({"b"} if is_native else {"a", "b"})


@pytest.mark.parametrize(
    "quant", ["shifted", "dynamic", "shifted,fusion@second=off", "shifted,backend@second=openblas"]
)
def test_it_can_be_quantized(quant, tmp_path):
    in_f32, model, x = twins(tmp_path, *IMAGE)
    found = harness.run(model, {"in": x}, tmp_path, "--build", f"quant={quant}")
    assert harness.sqnr(harness.oracle(in_f32, {"x": x})[0], found[0]) > 25
    rows = working_rows(model, {"in": x}, f"quant={quant}")
    assert sum(name.startswith("int8:") for _, name in rows) == (1 if quant == "dynamic" else 3)


@pytest.mark.parametrize(
    "largest",
    [
        [node("TopK", ["s", "one"], ["m", "where"])],
        [node("ReduceMax", ["s", "one"], ["r"]), node("Where", ["yes", "r", "r"], ["m"])],
    ],
)
@pytest.mark.parametrize("by_difference", [False, True])
def test_a_rows_largest_element_is_not_under_its_maximum(largest, by_difference, tmp_path):
    """Every reader of a tensor must see the same value, whether or not that is rounded."""
    random = np.random.default_rng(0)
    constants = {
        "w": floats(random, 32, 16).astype(ml_dtypes.bfloat16),
        "zero": np.zeros(1, ml_dtypes.bfloat16),
        "one": np.array([1]),
        "yes": np.array([True]),
    }
    difference = [node("Sub", ["s", "m"], ["d"]), node("GreaterOrEqual", ["d", "zero"], ["mask"])]
    nodes = [
        node("Cast", ["in"], ["x"], to=TensorProto.BFLOAT16),
        node("MatMul", ["x", "w"], ["s"]),
        *largest,
        *(difference if by_difference else [node("GreaterOrEqual", ["s", "m"], ["mask"])]),
        node("Cast", ["mask"], ["out"], to=TensorProto.FLOAT),
    ]
    inputs = {"in": floats(random, 64, 32)}
    (mask,) = harness.run(save(tmp_path, nodes, inputs, ["out"], constants), inputs, tmp_path)
    assert mask.sum(axis=1).min() >= 1
    assert mask.sum() < 80
