"""Weights that are quantized in blocks are dequantized while the model loads, at any size."""

import harness
import ml_dtypes
import numpy as np
import pytest
from graphs import assert_close, floats, operators, save
from onnx import helper

node = helper.make_node
DEPTH, COLUMNS, BLOCK = 2112, 8000, 64  # a little over 64 MiB in f32


@pytest.mark.parametrize("form", ["int4", "with zeros", "spelled out"])
def test_only_the_product_is_left_to_run(form, tmp_path):
    random = np.random.default_rng(0)
    levels = random.integers(-8, 8, (COLUMNS, DEPTH), np.int8)
    scales = floats(random, COLUMNS, DEPTH // BLOCK)
    zeros = random.integers(-2, 3, scales.shape, np.int8) * (form == "with zeros")
    constants = {"q": levels.astype(ml_dtypes.int4) if form == "int4" else levels, "s": scales}
    constants |= {"z": zeros} if form == "with zeros" else {}
    nodes = [node("DequantizeLinear", list(constants), "w", axis=1, block_size=BLOCK)]
    if form == "spelled out":
        constants |= {"s": scales[..., None], "b": [*scales.shape, BLOCK], "m": levels.shape}
        nodes = [node("Expand", "sb", "e"), node("Reshape", "em", "r")]
        nodes += [node("Cast", "q", "f", to=1), node("Mul", "fr", "w")]
    inputs = {"x": floats(random, 1, DEPTH)}
    model = save(tmp_path, [*nodes, node("Gemm", "xw", "y", transB=1)], inputs, "y", constants)
    weights = (levels - zeros.repeat(BLOCK, 1)) * scales.repeat(BLOCK, 1)
    assert_close(harness.run(model, inputs, tmp_path), [inputs["x"] @ weights.T], 1e-5)
    assert [kind for kind, _ in operators(model, inputs)] == ["Gemm"]
