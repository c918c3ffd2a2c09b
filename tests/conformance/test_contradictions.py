"""The cases whose expected output contradicts the specification, against its formulas instead."""

import numpy as np
import onnx
import pytest
from harness import opscope, saved_outputs
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from test_onnx_cases import CASES, EXCEPTIONS


def inputs_and_outputs(name, folder):
    data = CASES[name] / "test_data_set_0"
    opscope("run", CASES[name] / "model.onnx", "--data", data, "--save", folder)
    files = [data / f"input_{i}.pb" for i in range(len(list(data.glob("input_*.pb"))))]
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files], saved_outputs(folder)


@pytest.mark.parametrize("name", sorted(name for name in EXCEPTIONS if "qlinearmatmul" in name))
def test_quantized_products_saturate(name, tmp_path):
    inputs, outputs = inputs_and_outputs(name, tmp_path)
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(np.float64) for x in inputs)
    levels = np.rint((a - a_zero) @ (b - b_zero) * a_scale * b_scale / scale) + zero
    assert levels.min() < -128
    np.testing.assert_array_equal(outputs[0], levels.clip(-128, 127))


@pytest.mark.parametrize("name", ["test_dft_inverse", "test_dft_inverse_opset19"])
def test_inverse_transforms_match_doubles(name, tmp_path):
    inputs, outputs = inputs_and_outputs(name, tmp_path)
    exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    np.testing.assert_allclose(outputs[0] @ [1, 1j], exact, rtol=1e-6, atol=1e-7)


def test_adam_takes_the_default_epsilon(tmp_path):
    inputs, outputs = inputs_and_outputs("test_adam_multiple", tmp_path)
    reference = ReferenceEvaluator(str(CASES["test_adam_multiple"] / "model.onnx"))
    expected = reference.run(None, dict(zip(reference.input_names, inputs, strict=True)))
    np.testing.assert_allclose(np.concatenate(outputs), np.concatenate(expected), rtol=1e-5)
