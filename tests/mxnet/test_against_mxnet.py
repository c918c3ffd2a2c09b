"""Operators and whole models against MXNet 1.9.1, in the Python of OPSCOPE_MXNET_PYTHON."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import harness
import numpy as np
import pytest
from operator_cases import CASES
from symbols import (
    DATA,
    PUBLISHED,
    Draw,
    Model,
    assert_close,
    needs_data,
    params_file,
    shape_of,
    single,
)
from test_mxnet_files import RECORDS, W

PYTHON = os.environ.get("OPSCOPE_MXNET_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="OPSCOPE_MXNET_PYTHON is not set")


def ask_mxnet(command, *folders, onednn=True):
    script = Path(__file__).with_name("oracle.py")
    env = os.environ | {"MXNET_SUBGRAPH_BACKEND": "NONE"}  # each node runs as the file has it
    env["MXNET_MKLDNN_ENABLED"] = str(int(onednn))
    done = subprocess.run([PYTHON, script, command, *folders], capture_output=True, env=env)
    assert done.returncode == 0, done.stderr


def expected_in(folder):
    assert not (folder / "error.txt").exists(), (folder / "error.txt").read_text()
    return list(np.load(folder / "expected.npz").values())


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    root = tmp_path_factory.mktemp("operators")
    ask_mxnet("run", *[model.save(root / name).parent for name, model in CASES.items()])
    return root


@pytest.mark.parametrize("name", CASES)
def test_operator(name, answers, tmp_path):
    assert_close(CASES[name].run(tmp_path), expected_in(answers / name))


@needs_data
@pytest.mark.parametrize("name", [name for name in PUBLISHED if "int8" not in name])
def test_published_model(name, tmp_path):
    """With the model's own weights, or else with ones that the oracle draws."""
    symbol = Path(shutil.copyfile(DATA / f"{name}-symbol.json", tmp_path / "m-symbol.json"))
    for params in DATA.glob(f"{name}-*.params"):
        shutil.copyfile(params, tmp_path / "m-0000.params")
    shape = shape_of(name)
    inputs = {"data": Draw().whole(0, 10000, *shape) if "lstm" in name else Draw()(*shape)}
    np.savez(tmp_path / "inputs.npz", **inputs)
    # With oneDNN, SoftmaxOutput of an image takes the last axis, against MXNet's own definition.
    ask_mxnet("run", tmp_path, onednn=name != "vgg16_reduced")
    for backend in harness.backends():
        outputs = harness.run(symbol, inputs, tmp_path, "--build", f"backend={backend}")
        error = harness.relative_error(outputs, expected_in(tmp_path))
        print(f"{name} on {backend}: {error:.1e}")
        assert error < 1e-3
    (tmp_path / "m-0000.params").unlink()  # up to 600 MB


@needs_data
@pytest.mark.parametrize("name", [name for name in PUBLISHED if "int8" in name])
def test_published_int8_model_has_the_same_outputs(name, tmp_path):
    """Only in shape and type, since MXNet's sums depend on the processor."""
    symbol = Path(shutil.copyfile(DATA / f"{name}-symbol.json", tmp_path / "m-symbol.json"))
    inputs = {"data": Draw()(*shape_of(name))}
    np.savez(tmp_path / "inputs.npz", **inputs)
    ask_mxnet("run", tmp_path)
    ours, theirs = harness.run(symbol, inputs, tmp_path), expected_in(tmp_path)
    assert [(a.shape, a.dtype) for a in ours] == [(a.shape, a.dtype) for a in theirs]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("mobilenetv2_0.25", (2, 3, 64, 64)),
        ("densenet121", (1, 3, 224, 224)),
        ("recurrent", (2, 7, 3)),
        ("numpy_style", (2, 5, 8)),
    ],
)
def test_network_that_gluon_exported(name, shape, tmp_path):
    folder, inputs = tmp_path / name, {"data": Draw()(*shape)}
    folder.mkdir()
    np.savez(folder / "inputs.npz", **inputs)
    ask_mxnet("export", folder)
    assert_close(harness.run(folder / "m-symbol.json", inputs, folder), expected_in(folder))
    (folder / "m-0000.params").unlink()
    (seeded,) = harness.run(folder / "m-symbol.json", inputs, folder)
    assert 0.01 < seeded.std() < 100


def test_mxnet_reads_the_records_that_the_tests_write(tmp_path):
    layouts = ("legacy", "v1", "v2", "row_sparse", "csr")
    for layout in layouts:
        single("elemwise_add", W, weights=[W]).save(tmp_path / layout)
        (tmp_path / layout / "m-0000.params").write_bytes(params_file({"arg:w0": RECORDS[layout]}))
    ask_mxnet("run", *[tmp_path / layout for layout in layouts])
    for layout in layouts:
        assert_close(expected_in(tmp_path / layout), [2 * W])


def small_network():
    """Every pattern that oneDNN fuses.

    Without VNNI, oneDNN adds neighbouring products into a saturating 16-bit sum. Every second
    weight is 0 here, so that its results are exact on any processor.
    """
    r, model = Draw(), Model()

    def weights(*shape):
        values = r(*shape) * np.float32(2 / np.sqrt(np.prod(shape[1:])))
        values[:, 1::2] = 0
        name = f"layer{len(model.nodes)}"  # MXNet finds what to quantize by the ends of names
        return model.weight(values, f"{name}_weight"), model.weight(r(shape[0]) / 4, f"{name}_bias")

    def convolve(x, channels, kernel):
        window = {"kernel": (kernel, kernel), "pad": (kernel // 2, kernel // 2), "num_filter": 16}
        return model.add("Convolution", x, *weights(16, channels, kernel, kernel), **window)

    def normalize(x):
        statistics = [model.weight(r.between(0.5, 1, 16) - shift) for shift in (0, 0.7, 0.7, 0)]
        return model.add("BatchNorm", x, *statistics, fix_gamma=False)

    def relu(x):
        return model.add("Activation", x, act_type="relu")

    x = relu(normalize(convolve(model.input(r.between(0, 1, 1, 8, 12, 12), "data"), 8, 3)))
    x = model.add("Pooling", x, kernel=(2, 2), stride=(2, 2))
    # The addend is unsigned: MXNet writes the sum over it, and over a signed one stops at 127.
    left, right = normalize(convolve(x, 16, 3)), relu(normalize(convolve(x, 16, 1)))
    x = relu(model.add("elemwise_add", left, right))
    clipped = model.add("clip", convolve(x, 16, 1), a_min=0, a_max=6)
    x = model.add("Concat", clipped, relu(convolve(x, 16, 3)), num_args=2)
    x = model.add("Pooling", x, kernel=(1, 1), global_pool=True, pool_type="avg")
    x = relu(model.add("FullyConnected", model.add("Flatten", x), *weights(64, 32), num_hidden=64))
    model.add("FullyConnected", x, *weights(200, 64), num_hidden=200)
    return model


def quantized(folder, **options):
    """Our result for MXNet's int8 form of the network, MXNet's, and that of the f32 form."""
    model = small_network()
    symbol = model.save(folder)
    ask_mxnet("run", folder)
    exact = expected_in(folder)[0]
    usual = {"backend": "MKLDNN_QUANTIZE", "calib_mode": "naive", "quantized_dtype": "auto"}
    (folder / "options.json").write_text(json.dumps(usual | {"quantize_mode": "full"} | options))
    ask_mxnet("quantize", folder)
    return harness.run(symbol, model.inputs, folder)[0], expected_in(folder)[0], exact


@pytest.mark.parametrize("granularity", ["tensor-wise", "channel-wise"])
def test_fused_and_calibrated_int8(granularity, tmp_path):
    ours, theirs, _ = quantized(tmp_path, quantize_granularity=granularity)
    assert "_sg_mkldnn_fully_connected" in (tmp_path / "m-symbol.json").read_text()
    print(f"int8 {granularity}: {harness.relative_error([ours], [theirs]):.1e}")
    assert harness.relative_error([ours], [theirs]) < 1e-3


@pytest.mark.parametrize(
    ("options", "operator"),
    [
        ({"calib_mode": "none"}, "_contrib_requantize"),
        ({"backend": None, "excluded_op_names": ["Activation"]}, "_contrib_quantized_conv"),
    ],
)
def test_other_int8_forms_stay_near_f32(options, operator, tmp_path):
    """MXNet's own results for these forms are too far from f32 to serve as the oracle."""
    ours, theirs, exact = quantized(tmp_path, **options)
    assert operator in (tmp_path / "m-symbol.json").read_text()
    print(f"{harness.sqnr(exact, ours):.0f} dB, and MXNet {harness.sqnr(exact, theirs):.0f} dB")
    assert harness.sqnr(exact, ours) > 30
