"""Operators between DequantizeLinear and QuantizeLinear, which run on the levels themselves."""

import harness
import numpy as np
import pytest
from graphs import floats, operators, save
from onnx import helper
from onnxruntime import quantization

IMAGE = (2, 19, 6, 7)


class Network:
    """Names its tensors, and gives each quantized one a scale and a zero of its own."""

    def __init__(self, dtype):
        self.random = np.random.default_rng(0)
        self.dtype = dtype
        self.nodes, self.constants, self.inputs = [], {}, {}

    def add(self, op, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value)
        return name

    def levels(self, *shape):
        limits = np.iinfo(self.dtype)
        return self.random.integers(limits.min, limits.max + 1, shape).astype(self.dtype)

    def grid(self, scale=0.03):
        zero = np.iinfo(self.dtype).min + self.random.integers(90, 160)
        scale *= self.random.uniform(0.8, 1.2)
        return self.constant(np.float32(scale)), self.constant(self.dtype(zero))

    def input(self, shape=IMAGE, grid=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.levels(*shape)
        return self.add("DequantizeLinear", name, *(grid or self.grid()))

    def quantize(self, real, grid=None):
        return self.add("QuantizeLinear", real, *(grid or self.grid()))

    def again(self, real, scale):
        grid = self.grid(scale)
        return self.add("DequantizeLinear", self.quantize(real, grid), *grid)


def hard_swish(net):
    x = net.input()
    return net.quantize(net.add("Mul", x, net.again(net.add("HardSigmoid", x), 0.01)))


def scaled_clip(net):
    low, high, factor = (net.constant(np.float32(value)) for value in (-1, 2, 3))
    return net.quantize(net.add("Div", factor, net.add("Clip", net.input(), low, high)))


def addition(net):
    return net.quantize(net.add("Add", net.input(), net.input()))


def gate(net):
    return net.quantize(net.add("Mul", net.input((*IMAGE[:2], 1, 1)), net.input()))


def pool(net):
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    return net.quantize(net.add("MaxPool", net.input(), **window))


def concatenation(net):
    grid = net.grid()
    return net.quantize(net.add("Concat", net.input(), net.input(grid=grid), axis=1), grid)


def same_grid(net):
    grid = net.grid()
    return net.quantize(net.input(grid=grid), grid)


def mean(net):
    return net.quantize(net.add("GlobalAveragePool", net.input()), net.grid(0.015))


def other_broadcast(net):
    return net.quantize(net.add("Add", net.input(), net.input((1, 1, *IMAGE[2:]))))


FORMS = {
    hard_swish: ["simd:look_up"],
    scaled_clip: ["simd:look_up"],
    addition: ["simd:combine_levels"],
    gate: ["simd:combine_levels"],
    pool: ["simd:look_up", "simd:max_pool"],
    concatenation: ["simd:look_up"],
    same_grid: [],
    mean: ["simd:mean_of_levels", "simd:quantize:i64"],
    other_broadcast: [*["simd:dequantize:i64"] * 2, "simd:broadcast:i64", "simd:quantize:i64"],
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("form", FORMS)
def test_they_give_the_levels_of_the_separate_operators(form, dtype, tmp_path):
    net = Network(dtype)
    result = form(net)
    model = save(tmp_path, net.nodes, net.inputs, [result], net.constants)
    found = harness.run(model, net.inputs, tmp_path)[0]
    apart = harness.run(model, net.inputs, tmp_path, "--build", "fusion=off")[0]
    np.testing.assert_array_equal(found, apart)
    assert len(np.unique(found)) > 20
    differences = abs(found.astype(int) - harness.oracle(model, net.inputs)[0])
    assert differences.max() <= 1
    assert differences.mean() < 0.01
    names = [name for _, name in operators(model, net.inputs) if name.startswith("simd:")]
    assert names == FORMS[form]


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamic_product_is_a_range_the_levels_and_one_layer(per_channel, tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"]),
        helper.make_node("Add", ["a", "b"], ["c"]),
        helper.make_node("Relu", ["c"], ["y"]),
    ]
    inputs = {"x": floats(random, 2, 9, 40)}
    source = save(
        tmp_path, nodes, inputs, ["y"], {"w": floats(random, 40, 21), "b": floats(random, 21)}
    )
    model = tmp_path / "int8.onnx"
    quantization.quantize_dynamic(
        source,
        model,
        per_channel=per_channel,
        reduce_range=True,
        extra_options={"DefaultTensorType": 1},
    )
    found = harness.run(model, inputs, tmp_path)
    assert harness.relative_error(found, harness.oracle(model, inputs)) < 1e-6
    rows = operators(model, inputs)
    assert [name for _, name in rows].count("simd:extremes") == 1
    assert not any("reduce" in name for _, name in rows)
    assert rows[-1][1].startswith("int8:")
