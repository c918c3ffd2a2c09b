"""Public ONNX files from many exporters, where the folder of test data is at hand."""

import harness
import numpy as np
import onnx
import pytest
from graphs import assert_close, builds, floats
from harness import opscope

FOLDER = harness.PUBLIC_DATA / "onnx"
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="OPSCOPE_DATA names no folder")

RANDOM = np.random.default_rng(0)
PIZZA = {"images": floats(RANDOM, 1, 3, 96, 96)}
INPUTS = {
    "byte_bidi_lstm": {"input": RANDOM.integers(0, 256, (2, 50)).astype(np.uint8)},
    "gesture_lstm": {"input": floats(RANDOM, 3, 32), "score_threshold": np.array(0.3, np.float32)},
    "mnist_cntk": {"Input3": floats(RANDOM, 1, 1, 28, 28)},
    "pizza_fp32": PIZZA,
    "ppocr_v2_cls": {"x": floats(RANDOM, 2, 3, 48, 192)},
    "qlstm_tiny": {"input": floats(RANDOM, 9, 3)},
    "silero_vad": {
        "input": floats(RANDOM, 1, 576),
        "state": floats(RANDOM, 2, 1, 128),
        "sr": np.array(16000),
    },
    "ultraface_rfb320": {"input": floats(RANDOM, 1, 3, 240, 320)},
}
SHAPES = {"silero_vad": ["--shape", "input=1x576"]}


@pytest.mark.parametrize("name", [*INPUTS, "pizza_int8", "super_resolution"])
def test_records(name, tmp_path):
    opscope(
        "record",
        FOLDER / f"{name}.onnx",
        *SHAPES.get(name, []),
        "--seconds",
        0.01,
        "-o",
        tmp_path / "p",
    )
    assert harness.report(tmp_path / "p")["builds"][0]["trials"] >= 8


@pytest.mark.parametrize("name", INPUTS)
def test_matches_onnx_runtime(name, tmp_path):
    model = FOLDER / f"{name}.onnx"
    expected = harness.oracle(model, INPUTS[name])
    for build in builds():
        assert_close(harness.run(model, INPUTS[name], tmp_path, "--build", build), expected, 1e-3)


def test_the_int8_file_is_within_its_quantization_error(tmp_path):
    real, expected = (
        harness.oracle(FOLDER / f"pizza_{form}.onnx", PIZZA)[0] for form in ("fp32", "int8")
    )
    for build in builds():
        actual = harness.run(FOLDER / "pizza_int8.onnx", PIZZA, tmp_path, "--build", build)[0]
        assert abs(actual - expected).max() <= abs(real - expected).max()


def test_the_oldest_format_matches_its_arithmetic(tmp_path):
    path = FOLDER / "super_resolution.onnx"
    x = floats(np.random.default_rng(0), 1, 1, 224, 224)
    weights = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer]
    image = x[0]
    for layer, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        edge = kernel.shape[2] // 2
        padded = np.pad(image, [(0, 0), (edge, edge), (edge, edge)])
        patches = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[2:], axis=(1, 2))
        image = np.einsum("chwyx,ocyx->ohw", patches, kernel, optimize=True) + bias[:, None, None]
        image = image.clip(0) if layer < 3 else image
    expected = image.reshape(3, 3, 224, 224).transpose(2, 0, 3, 1).reshape(1, 1, 672, 672)
    assert_close(harness.run(path, {"1": x}, tmp_path), [expected], 1e-4)


def test_the_tree_ensemble_is_refused_by_name(tmp_path):
    message = harness.error_of("run", FOLDER / "xgboost_classifier.onnx", "--save", tmp_path)
    assert "ai.onnx.ml.TreeEnsembleClassifier (1 node)" in message
