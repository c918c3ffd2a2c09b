"""precision=f16 and bf16, against products of rounded operands."""

import harness
import ml_dtypes
import numpy as np
import pytest
from graphs import assert_close, floats, operators, recorded, save, save_node
from onnx import helper

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
FORMS = {
    "MatMul": ([(2, 9, 40), (40, 21)], {}),
    "Gemm": ([(9, 40), (21, 40), (21,)], {"transB": 1}),
    "Conv": ([(2, 6, 7, 7), (8, 3, 3, 3), (8,)], {"group": 2}),
}


@pytest.mark.parametrize("fed", [1, 3])
@pytest.mark.parametrize("op", FORMS)
@pytest.mark.parametrize("precision", TYPES)
def test_operands_are_rounded_and_summed_in_f32(precision, op, fed, tmp_path):
    shapes, attributes = FORMS[op]
    arrays = [floats(np.random.default_rng(seed), *shape) for seed, shape in enumerate(shapes)]
    rounded = [array.astype(TYPES[precision]).astype(np.float32) for array in arrays[:2]]
    expected = harness.oracle(*save_node(tmp_path, op, [*rounded, *arrays[2:]], **attributes))
    model, inputs = save_node(tmp_path, op, arrays, fed=fed, **attributes)
    assert harness.relative_error(harness.oracle(model, inputs), expected) > 1e-4
    for backend in harness.backends():
        build = f"precision={precision},backend={backend}"
        assert_close(harness.run(model, inputs, tmp_path, "--build", build), expected, 1e-5)


def test_layers_hand_each_other_bf16_with_the_same_results(tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"]),
        helper.make_node("HardSwish", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "w2"], ["c"], group=24, pads=[2] * 4),
        helper.make_node("Conv", ["c", "w3"], ["y"]),
    ]
    shapes = {"w1": (24, 8, 1, 1), "w2": (24, 1, 5, 5), "w3": (20, 24, 1, 1)}
    inputs = {"x": floats(random, 2, 8, 9, 9)}
    weights = {name: floats(random, *shape) for name, shape in shapes.items()}
    model = save(tmp_path, nodes, inputs, ["y"], weights)
    kept, apart = (
        harness.run(model, inputs, tmp_path, "--build", f"precision=bf16,fusion={fusion}")[0]
        for fusion in ("on", "off")
    )
    np.testing.assert_array_equal(kept, apart)
    assert 1e-4 < harness.relative_error([kept], harness.oracle(model, inputs)) < 2e-2
    rows = operators(model, inputs, "precision=bf16")
    if ("Conv", "simd:bf16_tiles") in rows:  # which takes a processor that has bf16
        assert [kind for kind, _ in rows].count("Cast") == 1


@pytest.mark.parametrize("mask_rows", [0, 1, 41])
@pytest.mark.parametrize(("depth", "keys", "columns"), [(7, 71, 5), (32, 128, 80)])
def test_attention_rounds_the_operands_of_both_products(depth, keys, columns, mask_rows, tmp_path):
    random = np.random.default_rng(0)
    shapes = {"q": (41, depth), "k": (depth, keys), "v": (keys, columns)}
    inputs = {name: floats(random, 2, 3, *shape) for name, shape in shapes.items()}
    nodes = [helper.make_node("MatMul", "qk", "a"), helper.make_node("Mul", "as", "b")]
    if mask_rows:
        inputs["m"] = floats(random, 2, 1, mask_rows, keys)
        nodes.append(helper.make_node("Add", "bm", "c"))
    nodes.append(helper.make_node("Softmax", nodes[-1].output, "p"))
    nodes.append(helper.make_node("MatMul", "pv", "y"))
    model = save(tmp_path, nodes, inputs, "y", {"s": np.array(0.3, np.float32)})

    def rounded(array):
        return array.astype(ml_dtypes.bfloat16).astype(np.float64)

    powers = np.exp(rounded(inputs["q"]) @ rounded(inputs["k"]) * 0.3 + inputs.get("m", 0))
    expected = rounded(powers / powers.sum(-1, keepdims=True)) @ rounded(inputs["v"])
    found = harness.run(model, inputs, tmp_path, "--build", "precision=bf16")[0]
    # A weight near a tie may round the other way, which moves its row alone.
    assert np.quantile(abs(found - expected), 0.9) < 1e-6
    assert abs(found - expected).max() < 1e-2
    assert np.median(abs(found - harness.oracle(model, inputs)[0])) > 1e-5


@pytest.mark.parametrize("precision", TYPES)
def test_the_report_says_where_it_is_emulated(precision, tmp_path):
    random = np.random.default_rng(0)
    model, inputs = save_node(tmp_path, "MatMul", [floats(random, 9, 40), floats(random, 40, 8)])
    build = f"precision={precision},backend=openblas"
    assert operators(model, inputs, build)[-1] == ("MatMul", f"openblas:sgemm:emulated_{precision}")
    report = recorded(model, inputs, "--build", "default", "--build", build)
    assert any(f"precision={precision} is emulated" in text for text in report["warnings"])
    assert 40 < report["comparisons"][0]["outputs"][0]["sqnr_db"] < 90


@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz]
)
def test_rounding_is_to_nearest_even_everywhere(dtype, tmp_path):
    patterns = np.arange(2**19, dtype=np.uint32) << 13
    x = np.concatenate([patterns, patterns + 0x1000, patterns + 1]).view(np.float32)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [
        helper.make_node("Cast", "x", "n", to=to, saturate=0),
        helper.make_node("Cast", "n", "y", to=1),
    ]
    with np.errstate(all="ignore"):
        expected = x.astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(
        harness.run(save(tmp_path, nodes, {"x": x}, "y"), {"x": x}, tmp_path)[0], expected
    )
