"""Opsets 27 to 29 beyond ONNX's own cases, against its reference implementation."""

import harness
import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import check, floats, save, save_node
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS


def check_reference(folder, op, arrays, tolerance=1e-5, **options):
    model, inputs = save_node(folder, op, arrays, opset=29, **options)
    check(model, inputs, tolerance, ReferenceEvaluator(str(model)).run(None, inputs))


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_blocks(name, tmp_path):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = np.random.default_rng(size).integers(0, 256, 12 * size).astype("u1")
    model, inputs = save_node(
        tmp_path, "DequantizePacked", [blocks], opset=29, format=name, shape=[4, 3 * elements]
    )
    if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
        assert f"'{name}' is not supported" in harness.error_of("run", model, "--save", tmp_path)
        return
    with np.errstate(all="ignore"):  # random scales may be infinite
        [expected] = ReferenceEvaluator(str(model)).run(None, inputs)
    np.testing.assert_allclose(harness.run(model, inputs, tmp_path)[0], expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn])
def test_six_bit_floats(dtype, tmp_path):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    every = np.arange(64, dtype="u1").view(dtype)[1:]
    inputs = {"x": np.linspace(-40, 40, 2561, dtype="f")}
    nodes = [
        helper.make_node("Cast", ["x"], ["narrow"], to=code),
        helper.make_node("Cast", ["packed"], ["a"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["listed"], ["b"], to=TensorProto.FLOAT),
    ]
    path = save(tmp_path, nodes, inputs, ["narrow", "a", "b"], opset=28)
    model = onnx.load(path)
    listed = TensorProto(name="listed", data_type=code, dims=[63], int32_data=range(1, 64))
    model.graph.initializer.extend([numpy_helper.from_array(every, "packed"), listed])
    onnx.save(model, path)
    narrow, *widened = harness.run(path, inputs, tmp_path)
    np.testing.assert_array_equal(narrow.view("u1"), inputs["x"].astype(dtype).view("u1"))
    np.testing.assert_array_equal(widened, [every.astype("f")] * 2)


@pytest.mark.parametrize("seed", range(8))
def test_packing_comes_back(seed, tmp_path):
    random = np.random.default_rng(seed)
    radix, group = int(random.integers(2, 257)), int(random.integers(1, 8))
    codes = random.integers(0, radix, random.integers(1, 12, 3)).astype("u1")
    form = {"radix": radix, "group_size": group, "axis": seed % 3}
    nodes = [
        helper.make_node("Pack", ["x"], ["words"], output_type=(2, 12)[seed % 2], **form),
        helper.make_node("Unpack", ["words", "count"], ["y"], **form),
    ]
    model = save(
        tmp_path, nodes, {"x": codes}, ["words", "y"], {"count": codes.shape[seed % 3]}, 29
    )
    words = ReferenceEvaluator(str(model)).run(None, {"x": codes})[0]
    check(model, {"x": codes}, expected=[words, codes])


@pytest.mark.parametrize("transposed", [0, 1])
def test_many_rows_meet_their_experts(transposed, tmp_path):
    random = np.random.default_rng(0)
    weights = floats(random, 9, *((70, 45) if transposed else (45, 70)))
    arrays = [floats(random, 130, 45), weights, random.integers(0, 8, (130, 3))]
    check_reference(tmp_path, "GroupedMatMul", arrays, transB=transposed)


def test_linear_attention_over_a_long_sequence(tmp_path):
    random = np.random.default_rng(0)
    arrays = [floats(random, 3, 200, width) / 4 for width in (8 * 12, 4 * 12, 4 * 20)]
    arrays += [floats(random, 3, 4, 12, 20), -abs(floats(random, 3, 200, 48)) / 8]
    arrays += [random.random((3, 200, 4), "f")]
    check_reference(tmp_path, "LinearAttention", arrays, outputs=3, q_num_heads=8, kv_num_heads=4)


def test_more_heads_than_features_are_refused(tmp_path):
    heads = {"q_num_heads": 1, "kv_num_heads": 1, "v_num_heads": 2**31, "update_rule": "linear"}
    model, _ = save_node(tmp_path, "LinearAttention", [np.ones((1, 2, 4), "f")] * 3, 2, **heads)
    assert "more heads than" in harness.error_of("run", model, "--save", tmp_path)


def test_empty_tuples_scatter_over_the_whole_tensor(tmp_path):
    data, updates = np.arange(6).reshape(2, 3), np.arange(-12, 0).reshape(2, 2, 3)
    arrays = [data, np.zeros((2, 0), "i"), updates]
    model, inputs = save_node(tmp_path, "ScatterND", arrays, opset=29, reduction="mean")
    check(model, inputs, expected=[(data + updates.sum(axis=0)) // 3])


def test_an_extract_of_the_newest_opset_is_valid(tmp_path):
    model, _ = save_node(tmp_path, "Log1p", [np.ones(3, "f")], opset=onnx.defs.onnx_opset_version())
    harness.opscope("extract", model, "--node", "tested", "-o", tmp_path / "cut.onnx")
    onnx.checker.check_model(tmp_path / "cut.onnx", full_check=True)
