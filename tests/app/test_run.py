"""`opscope run` against ONNX Runtime, and the files that it reads."""

import json
import platform

import harness
import numpy as np
import onnx
import pytest
from harness import error_of, opscope, oracle, relative_error, run
from onnx import helper, numpy_helper

X = np.random.default_rng(1).normal(size=(5, 32)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "inputs", "parameters"),
    [
        ("resnet50", harness.images(2), 25_557_032),  # as torchvision and transformers count them
        ("bert_small", harness.text_inputs(2, 37), 28_763_648),
        ("bert", harness.text_inputs(1, 128), 109_482_240),
    ],
)
def test_zoo_models_match_onnx_runtime(name, inputs, parameters, tmp_path):
    path = tmp_path / "zoo.onnx"
    opscope("zoo", name, "-o", path)
    onnx.checker.check_model(path, full_check=True)
    weights = [w for w in onnx.load(path).graph.initializer if w.name.endswith(("weight", "bias"))]
    assert sum(np.prod(weight.dims) for weight in weights) == parameters
    expected = oracle(path, inputs)
    path.unlink()
    assert 0.1 < expected[0].std() < 10
    for build in [*harness.every_build(), "fusion=off"]:
        outputs = run(f"zoo:{name}", inputs, tmp_path, "--build", build)
        assert relative_error(outputs, expected) < 1e-4, build


@pytest.mark.parametrize("seed", range(30))
def test_pooling_matches_onnx_runtime(seed, tmp_path):
    random = np.random.default_rng(seed)
    rank = int(random.integers(1, 4))
    kernel = random.integers(2, 5, rank)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "strides": random.integers(1, 4, rank).tolist(),
        "pads": random.integers(0, np.tile(kernel, 2)).tolist(),
        "ceil_mode": int(random.integers(2)),
    }
    if seed % 3:
        node = helper.make_node("AveragePool", "x", "y", count_include_pad=seed % 2, **attributes)
    else:
        node = helper.make_node("MaxPool", "x", "y", **attributes)
    x = random.normal(size=(2, 19, *random.integers(5, 10, rank))).astype(np.float32)
    model = harness.save_model(tmp_path / "pool.onnx", [node], x.shape)
    outputs = run(model, {"x": x}, tmp_path, "--build", f"index={32 << seed % 2}")
    assert relative_error(outputs, oracle(model, {"x": x})) < 1e-6


def test_external_weights_are_read_through_links(tmp_path):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    model = harness.small_model(tmp_path / "model.onnx", **options)
    expected = oracle(model, {"x": X})
    (tmp_path / "weights.bin").rename(tmp_path / "blob")
    assert "weights.bin is missing" in error_of("run", model, "--save", tmp_path)
    (tmp_path / "weights.bin").symlink_to("blob")
    assert relative_error(run(model, {"x": X}, tmp_path), expected) < 1e-5
    (tmp_path / "blob").write_bytes(b"short")
    assert "is truncated" in error_of("run", model, "--save", tmp_path)


@pytest.mark.parametrize("location", ["../weights.bin", "sub/../../weights.bin", "{}/weights.bin"])
def test_external_weights_stay_below_the_models_folder(location, tmp_path):
    options = {"save_as_external_data": True, "location": "weights.bin"}
    model = onnx.load(harness.small_model(tmp_path / "m.onnx", **options), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    assert "model's folder" in error_of("run", tmp_path / "inner/m.onnx", "--save", tmp_path)


def save_as_test_folder(path, array):
    path.mkdir()
    onnx.save_tensor(numpy_helper.from_array(array), path / "input_0.pb")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("plain.npy", np.save),
        ("double.npy", lambda path, x: np.save(path, x.astype(np.float64))),
        ("fortran.npy", lambda path, x: np.save(path, np.asfortranarray(x))),
        ("big-endian.npy", lambda path, x: np.save(path, x.astype(">f4"))),
        ("unnamed.npz", np.savez),
        ("a, b é.npz", lambda path, x: np.savez_compressed(path, x=x)),
        ("folder", save_as_test_folder),
    ],
)
def test_every_form_of_data_gives_the_same_result(name, save, model, tmp_path):
    save(tmp_path / name, X)
    opscope("run", model, "--data", tmp_path / name, "--save", tmp_path / "out")
    assert relative_error(harness.saved_outputs(tmp_path / "out"), oracle(model, {"x": X})) < 1e-5


def test_calibration_data_sets_the_ranges(model, tmp_path):
    expected = oracle(model, {"x": X})[0]

    def quality(samples):
        np.save(tmp_path / "samples.npy", samples)
        flags = ("--build", "quant=shifted", "--calibrate", tmp_path / "samples.npy")
        return harness.sqnr(expected, run(model, {"x": X}, tmp_path, *flags)[0])

    assert quality(np.concatenate([X / 10, X])) > 30
    assert quality(np.concatenate([X / 10, X / 10])) < 10


@pytest.mark.skipif(
    platform.machine() != "x86_64" or "onednn" not in harness.backends(),
    reason="needs oneDNN on x86",
)
@pytest.mark.parametrize("quant", ["signed", "shifted"])
def test_automatic_weight_bits_stay_exact_without_vnni(quant, model, tmp_path):
    old = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    info = json.loads(opscope("info", "--format", "json", env=old).stdout)
    assert info["backends_whose_int8_saturates"] == ["onednn"]
    exact = run(
        model, {"x": X}, tmp_path, "--build", f"quant={quant},backend=openblas,weight-bits=7"
    )
    automatic = run(model, {"x": X}, tmp_path, "--build", f"quant={quant}", env=old)
    np.testing.assert_array_equal(automatic[0], exact[0])
    forced = ("--build", f"quant={quant},weight-bits=8", "--save", tmp_path / "forced")
    assert "can saturate" in opscope("run", model, *forced, env=old).stderr
