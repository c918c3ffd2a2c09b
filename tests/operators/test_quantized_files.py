"""Quantized files, against exact integers and against ONNX Runtime's own tools."""

import harness
import numpy as np
import onnx
import pytest
from graphs import builds, check, check_node, floats, operators, save, save_node
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

TYPES = [(a, b) for a in (np.uint8, np.int8) for b in (np.uint8, np.int8)]


def levels(random, dtype, *shape):
    """Often at the ends of the range, where a saturating product goes wrong."""
    limits = np.iinfo(dtype)
    values = random.integers(limits.min - 200, limits.max + 200, shape)
    return np.asarray(values.clip(limits.min, limits.max), dtype)


def check_exactly(model, inputs, expected):
    check(model, inputs, expected=[expected])
    without_vnni = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    np.testing.assert_array_equal(
        harness.run(model, inputs, model.parent, env=without_vnni)[0], expected
    )


@pytest.mark.parametrize("fed", [1, 4])
@pytest.mark.parametrize(("data", "weights"), TYPES)
@pytest.mark.parametrize(
    ("a", "b"), [((3, 50, 67), (67, 35)), ((2, 1, 5, 130), (3, 130, 9)), ((9,), (9, 4))]
)
def test_products_are_exact(data, weights, a, b, fed, tmp_path):
    random = np.random.default_rng(0)
    arrays = [
        levels(random, data, *a),
        levels(random, weights, *b),
        levels(random, data),
        levels(random, weights, b[-1]),
    ]
    x, w, x_zero, w_zero = (array.astype(np.int32) for array in arrays)
    check_exactly(
        *save_node(tmp_path, "MatMulInteger", arrays, fed=fed), (x - x_zero) @ (w - w_zero)
    )


@pytest.mark.parametrize("seed", range(16))
def test_convolutions_are_exact(seed, tmp_path):
    random = np.random.default_rng(seed)
    data, weights = TYPES[seed % 4]
    groups, inputs, outputs = [(1, 9, 37), (3, 4, 5), (19, 1, 1), (1, 40, 8)][seed // 4]
    kernel = [1, 1] if seed >= 12 else random.integers(1, 4, 2)
    attributes = {"group": groups}
    if seed < 14:
        attributes |= {"strides": [1, 2], "pads": [2, 0, 1, 1], "dilations": [2, 1]}
    x = levels(random, data, 2, groups * inputs, 7, 9)
    w = levels(random, weights, groups * outputs, inputs, *kernel)
    x_zero, w_zero = levels(random, data), levels(random, weights, len(w))
    centred = [x - x_zero.astype(float), w - w_zero.astype(float)[:, None, None, None]]
    exact = ReferenceEvaluator(helper.make_node("Conv", ["x", "w"], ["y"], **attributes))
    expected = exact.run(None, dict(zip("xw", centred, strict=True)))[0].astype(np.int32)
    arrays = [x, w, x_zero, w_zero]
    check_exactly(
        *save_node(tmp_path, "ConvInteger", arrays, fed=1 + 3 * (seed % 3 == 0), **attributes),
        expected,
    )


def small_network(folder):
    random = np.random.default_rng(0)
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["a"], pads=[1, 1, 1, 1]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w2"], ["c"], group=16, pads=[1, 1, 1, 1]),
        node("LeakyRelu", ["c"], ["d"]),
        node("Add", ["b", "d"], ["e"]),
        node("Sigmoid", ["e"], ["f"]),
        node("Mul", ["e", "f"], ["g"]),
        node("Concat", ["g", "b"], ["h"], axis=1),
        node("AveragePool", ["h"], ["i"], kernel_shape=[2, 2]),
        node("MaxPool", ["i"], ["j"], kernel_shape=[2, 2]),
        node("GlobalAveragePool", ["j"], ["k"]),
        node("Flatten", ["k"], ["l"]),
        node("Gemm", ["l", "w3", "b3"], ["m"], transB=1),
        node("MatMul", ["m", "w4"], ["y"]),
    ]
    shapes = {
        "w1": (16, 3, 3, 3),
        "b1": (16,),
        "w2": (16, 1, 3, 3),
        "w3": (24, 32),
        "b3": (24,),
        "w4": (24, 10),
    }
    inputs = {"x": floats(random, 8, 3, 10, 10)}
    constants = {name: floats(random, *shape) / 4 for name, shape in shapes.items()}
    path = save(folder, nodes, inputs, ["y"], constants, opset=17)
    model = onnx.load(path)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, path)
    return path, inputs


class Batches(quantization.CalibrationDataReader):
    def __init__(self, *batches):
        self.batches = iter(batches)

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("signed", [False, True])
def test_files_from_the_quantizer_run_on_integers(form, signed, tmp_path):
    source, inputs = small_network(tmp_path)
    model = tmp_path / "int8.onnx"
    kind = quantization.QuantType.QInt8 if signed else quantization.QuantType.QUInt8
    # Seven bits keep ONNX Runtime itself exact on every processor.
    options = {"per_channel": signed and form != "dynamic", "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(source, model, weight_type=kind, **options)
    else:
        options |= {"quant_format": quantization.QuantFormat[form], "activation_type": kind}
        quantization.quantize_static(source, model, Batches(inputs), **options)
    real, expected = (harness.oracle(path, inputs)[0] for path in (source, model))
    for build in builds():
        difference = harness.run(model, inputs, tmp_path, "--build", build)[0] - expected
        assert np.linalg.norm(difference) < np.linalg.norm(real - expected) / 2
    products = [
        name
        for _, name in operators(model, inputs)
        if any(word in name for word in ("onednn", "openblas", "panels", "tiles", "depthwise"))
    ]
    assert len(products) == 4
    assert all(name.startswith("int8:") for name in products)


@pytest.mark.parametrize("zeros", ["none", "packed", "float"])
@pytest.mark.parametrize(("bits", "rows"), [(4, 1), (4, 5), (8, 3)])
def test_weights_of_few_bits(bits, rows, zeros, tmp_path):
    random = np.random.default_rng(0)
    depth, columns, blocks = 80, 70, 3
    stored = random.integers(0, 2**bits, (columns, blocks, 32))
    scales = floats(random, columns, blocks)
    offsets = random.integers(0, 2**bits, (columns, 4))

    def pack(values):
        return (values if bits == 8 else values[..., ::2] | values[..., 1::2] << 4).astype(np.uint8)

    given = {
        "none": None,
        "packed": pack(offsets)[:, :blocks],
        "float": np.float32(offsets[:, :blocks]),
    }
    zero = 2 ** (bits - 1) if zeros == "none" else offsets[:, :blocks, None]
    weights = ((stored - zero) * scales[..., None]).reshape(columns, -1)[:, :depth]
    x = floats(random, 1, rows, depth)
    arrays = [x, pack(stored), scales, given[zeros]]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    model, inputs = save_node(tmp_path, "com.microsoft.MatMulNBits", arrays, **attributes)
    check(model, inputs, expected=[np.float32(x @ weights.T)])
    if bits == 4:
        check(model, inputs)


def test_products_that_give_floats(tmp_path):
    random = np.random.default_rng(0)
    weights = random.integers(-63, 64, (40, 12)).astype(np.int8)
    scales, bias = abs(floats(random, 12)), floats(random, 12)
    x = floats(random, 2, 5, 40)
    check_node(tmp_path, "com.microsoft.DynamicQuantizeMatMul", [x, weights, scales, None, bias])
    arrays = [
        levels(random, np.uint8, 5, 40),
        weights,
        np.float32(0.1),
        scales,
        np.uint8(99),
        None,
        bias,
    ]
    check_node(tmp_path, "com.microsoft.MatMulIntegerToFloat", arrays)
    arrays = [
        arrays[0].T,
        np.float32(0.1),
        np.uint8(99),
        weights,
        np.float32(0.2),
        np.int8(0),
        np.int32(bias * 99),
    ]
    check_node(tmp_path, "com.microsoft.QGemm", arrays, transA=1, alpha=0.5)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized_lstm(direction, weights, per_channel, tmp_path):
    random = np.random.default_rng(0)
    passes, batch, width = 1 + (direction == "bidirectional"), 1 + 2 * per_channel, 9
    arrays = [
        floats(random, 4, batch, 7),
        *(floats(random, passes, 4 * width, depth) / 3 for depth in (7, width)),
        floats(random, passes, 8 * width),
        None,
        *(floats(random, passes, batch, width) if per_channel else None for _ in "hc"),
    ]
    options = {"outputs": 3, "direction": direction, "hidden_size": width}
    source, inputs = save_node(tmp_path, "LSTM", arrays, **options)
    model = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(
        source,
        model,
        per_channel=per_channel,
        reduce_range=True,  # or the oracle saturates without VNNI
        weight_type=quantization.QuantType[weights],
    )
    # With more threads, the oracle finds a range for each thread's share of the batch.
    expected = harness.oracle(model, inputs, threads=1)
    assert harness.relative_error(harness.oracle(source, inputs), expected) > 1e-3
    check(model, inputs, expected=expected)
    assert any(name.startswith("int8:steps:") for _, name in operators(model, inputs))


def test_only_floats_are_quantized_dynamically(tmp_path):
    model, _ = save_node(tmp_path, "DynamicQuantizeLinear", [np.ones(3, np.int8)], outputs=3)
    assert "must hold floats" in harness.error_of("run", model, "--save", tmp_path / "out")


def test_softmax_and_selection_of_levels(tmp_path):
    random = np.random.default_rng(0)
    x = [random.integers(0, 256, (4, 9)).astype(np.uint8), np.float32(0.03), np.uint8(120)]
    result = [np.float32(1 / 256), np.uint8(0)]
    for op, arrays, attributes in [
        ("QLinearSoftmax", [*x, *result], {"axis": -1}),
        ("QLinearWhere", [x[0] > 99, *x, x[0][::-1], *result, np.float32(0.05), np.uint8(7)], {}),
    ]:
        model, inputs = save_node(tmp_path, f"com.microsoft.{op}", arrays, **attributes)
        if op == "QLinearSoftmax":  # which has an attribute of that name
            saved = onnx.load(model)
            saved.graph.node[0].attribute.append(helper.make_attribute("opset", 13))
            onnx.save(saved, model)
        difference = (
            harness.run(model, inputs, tmp_path)[0].astype(int) - harness.oracle(model, inputs)[0]
        )
        assert abs(difference).max() <= 1, op
