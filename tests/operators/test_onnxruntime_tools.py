"""What ONNX Runtime's optimiser and its quantizers write, against ONNX Runtime."""

import harness
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import check, check_node, floats, save
from onnx.helper import make_node as node

ACTIVATIONS = {
    "Relu": {},
    "Tanh": {},
    "Sigmoid": {},
    "LeakyRelu": {"alpha": 0.3},
    "HardSigmoid": {"alpha": 0.4, "beta": 0.25},
}
OF_GEMM = {
    "Elu": {"alpha": 0.7},
    "Selu": {"alpha": 1.2, "gamma": 0.8},
    "Softplus": {},
    "Softsign": {},
}


def check_optimised(model, inputs, fused):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(model.parent / "optimised.onnx")
    onnxruntime.InferenceSession(model, options)
    assert [n.op_type for n in onnx.load(options.optimized_model_filepath).graph.node] == [fused]
    check(model.parent / "optimised.onnx", inputs, expected=harness.oracle(model, inputs))


@pytest.mark.parametrize("name", [*ACTIVATIONS, "Clip"])
def test_fused_convolutions(name, tmp_path):
    random = np.random.default_rng(1)
    inputs = {"x": floats(random, 2, 4, 9, 7)}
    weights = {"w": floats(random, 6, 2, 3, 2) / 3, "b": floats(random, 6)}
    bounds = {"low": np.float32(-0.5), "high": np.float32(1.5)} if name == "Clip" else {}
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], group=2, strides=[2, 1], pads=[1, 0, 1, 1]),
        node(name, ["c", *bounds], ["y"], **ACTIVATIONS.get(name, {})),
    ]
    check_optimised(save(tmp_path, nodes, inputs, ["y"], weights | bounds, 17), inputs, "FusedConv")


def test_a_fused_convolution_adds_before_its_activation(tmp_path):
    random = np.random.default_rng(2)
    arrays = [floats(random, *shape) for shape in [(1, 3, 6, 6), (4, 3, 3, 3), (4,), (1, 4, 4, 4)]]
    check_node(tmp_path, "com.microsoft.FusedConv", arrays, activation="Relu")


@pytest.mark.parametrize("name", ACTIVATIONS | OF_GEMM)
def test_fused_products(name, tmp_path):
    random = np.random.default_rng(3)
    inputs = {"x": floats(random, 5, 7)}
    nodes = [
        node("Gemm", ["x", "w", "b"], ["c"], alpha=0.5, beta=2.0, transB=1),
        node(name, ["c"], ["y"], **(ACTIVATIONS | OF_GEMM)[name]),
    ]
    weights = {"w": floats(random, 9, 7), "b": floats(random, 9)}
    check_optimised(save(tmp_path, nodes, inputs, ["y"], weights, 17), inputs, "FusedGemm")


@pytest.mark.parametrize(("dtype", "segments"), [("u1", True), ("i1", True), ("u1", False)])
def test_quantized_embeddings(dtype, segments, tmp_path):
    random = np.random.default_rng(4)
    limits = np.iinfo(dtype)

    def levels(*shape):
        return random.integers(limits.min, limits.max, shape).astype(dtype)

    def five(values):
        return [value if segments or i != 2 else None for i, value in enumerate(values)]

    arrays = [
        random.integers(0, 30, (2, 6)).astype("i"),
        random.integers(0, 2, (2, 6)).astype("i") if segments else None,
        *five([levels(30, 24), levels(9, 24), levels(2, 24), levels(24), levels(24)]),
        (np.arange(6) < [[6], [4]]).astype("i"),
        *five(random.uniform(0.01, 0.02, 5).astype("f")),
        *five(levels(5)),
    ]
    check_node(tmp_path, "com.microsoft.QEmbedLayerNormalization", arrays, outputs=2, epsilon=1e-3)


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("rows", "depth", "columns", "block"), [(1, 64, 20, 16), (5, 37, 71, 32)])
def test_coded_weights(kind, rows, depth, columns, block, tmp_path):
    random = np.random.default_rng(5)
    codes = random.integers(0, 256, (depth * columns + 1) // 2).astype("u1")
    scales = random.uniform(0.5, 2, -(-depth * columns // block)).astype("f")
    x = floats(random, 2, rows, depth)
    sizes = {"K": depth, "N": columns, "block_size": block, "quant_type": kind}
    check_node(tmp_path, "com.microsoft.MatMulBnb4", [x, codes, scales], **sizes)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("picked", "blocked"), [(0, 1), (0, 0), (1, 0), (-1, 1)])
@pytest.mark.parametrize("zeros", [False, True])
def test_gathering_from_four_bit_tables(dtype, picked, blocked, zeros, tmp_path):
    random = np.random.default_rng(6)
    shape = [20, 40]
    table = random.integers(0, 16, shape).astype(dtype)
    shape[blocked] = -(-shape[blocked] // 16)
    arrays = [table, np.array([[3, -1, 19], [0, 77, -20]]), floats(random, *shape)]
    arrays += [random.integers(0, 16, shape).astype(dtype)] * zeros
    check_gather(tmp_path, arrays, gather_axis=picked, quantize_axis=blocked)


def check_gather(folder, arrays, **attributes):
    names = ["table", "ids", "scales", "zeros"][: len(arrays)]
    weights = dict(zip(names, arrays, strict=True))
    inputs = {"ids": weights.pop("ids")}
    gather = node(
        "GatherBlockQuantized", names, ["y"], domain="com.microsoft", block_size=16, **attributes
    )
    model = save(folder, [gather], inputs, ["y"], weights)
    check(model, inputs)
    return model


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [False, True])
def test_gathering_from_packed_bytes(bits, zeros, tmp_path):
    random = np.random.default_rng(7)
    table = random.integers(0, 256, (11, 48 * bits // 8)).astype("u1")
    arrays = [table, np.array([10, 0, 4, 4], "i"), floats(random, 11, 3)]
    arrays += [random.integers(0, 256, (11, -(-3 * bits // 8))).astype("u1")] * zeros
    model = check_gather(tmp_path, arrays, bits=bits)
    harness.opscope("run", model, "--save", tmp_path / "seeded")
    assert len(np.unique(harness.saved_outputs(tmp_path / "seeded")[0], axis=0)) > 1
