"""The cases whose expected output is doubtful, against formulas and other runtimes instead."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import opscope, oracle, relative_error, saved_outputs, sqnr
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from test_onnx_cases import CASES, EXCEPTIONS, assert_same


def inputs_and_outputs(name, folder):
    data = CASES[name] / "test_data_set_0"
    opscope("run", CASES[name] / "model.onnx", "--data", data, "--save", folder)
    files = [data / f"input_{i}.pb" for i in range(len(list(data.glob("input_*.pb"))))]
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files], saved_outputs(folder)


def excepted(word):
    return sorted(name for name in EXCEPTIONS if word in name)


@pytest.mark.parametrize("name", excepted("test_cast"))
def test_small_integers_keep_the_low_bits(name, tmp_path):
    inputs, [y] = inputs_and_outputs(name, tmp_path)
    limits = ml_dtypes.iinfo(y.dtype)
    wrapped = (inputs[0].astype(int) - limits.min) % 2**limits.bits + limits.min
    np.testing.assert_array_equal(y.astype(int), wrapped)


@pytest.mark.parametrize("name", excepted("logsoftmax"))
def test_a_spelled_out_logarithm_matches_the_reference(name, tmp_path):
    inputs, outputs = inputs_and_outputs(name, tmp_path)
    assert_same(
        outputs, ReferenceEvaluator(str(CASES[name] / "model.onnx")).run(None, {"x": inputs[0]})
    )


@pytest.mark.parametrize("name", excepted("attention"))
def test_f16_attention_is_no_further_from_doubles_than_the_expected_output(name, tmp_path):
    inputs, [y] = inputs_and_outputs(name, tmp_path)
    q, k, v = (x.astype(np.float64) for x in inputs)
    powers = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])))
    exact = powers / powers.sum(axis=3, keepdims=True) @ v
    [expected] = saved_outputs(CASES[name] / "test_data_set_0")
    assert sqnr(exact, y) >= sqnr(exact, expected) > 60


@pytest.mark.parametrize("name", excepted("averagepool"))
def test_averages_match_onnx_runtime(name, tmp_path):
    inputs, outputs = inputs_and_outputs(name, tmp_path)
    assert relative_error(outputs, oracle(CASES[name] / "model.onnx", {"x": inputs[0]})) < 1e-5


@pytest.mark.parametrize("name", ["test_dft_inverse", "test_dft_inverse_opset19"])
def test_inverse_transforms_match_doubles(name, tmp_path):
    inputs, outputs = inputs_and_outputs(name, tmp_path)
    exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    np.testing.assert_allclose(outputs[0] @ [1, 1j], exact, rtol=1e-6, atol=1e-7)
