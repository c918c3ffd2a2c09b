"""Which kernels a card gets, and that their names are true."""

import harness
import numpy as np
import pytest
from onnx import helper
from operators import graphs
from operators.test_nan import check_max_pool


@pytest.fixture
def layers(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "w3"], ["a"], "dense", pads=[1, 1, 1, 1]),
        helper.make_node("Conv", ["a", "w1"], ["b"], "pointwise"),
        helper.make_node("Conv", ["b", "wd"], ["c"], "depthwise", group=6),
        helper.make_node("MatMul", ["c", "m"], ["y"], "product"),
    ]
    random = np.random.default_rng(0)
    shapes = {"w3": (5, 3, 3, 3), "w1": (6, 5, 1, 1), "wd": (6, 1, 2, 2), "m": (3, 7)}
    weights = {name: graphs.floats(random, *shape) for name, shape in shapes.items()}
    return harness.save_model(tmp_path / "layers.onnx", nodes, [2, 3, 5, 4], weights)


def recorded(model, keys, env):
    """Each layer's kernels, the build's report, the SQNR against the CPU, and the warnings."""
    profile = model.with_name("p.opscope")
    builds = ("--build", keys.replace("tf32=on", "default"), "--build", f"backend=cuda,{keys}")
    flags = ("--seconds", 0.01, "--force", "-o", profile)
    done = harness.opscope("record", model, *builds, *flags, env=env)
    report = harness.report(profile)
    build = report["builds"][1]
    kernels = {
        op["name"]: op["implementation"] for op in build["operators"] if not op["conversion"]
    }
    (error,) = report["comparisons"][0]["outputs"]
    return kernels, build, np.inf if error["max_abs"] == 0 else error["sqnr_db"], done.stderr


TRUE_F32 = {
    "dense": "cuda:copy:i64 + cudnn:convolution_1:f32",
    "pointwise": "cublas:gemm:f32",
    "depthwise": "cudnn:convolution_1:f32",
    "product": "cublas:gemm:f32",
}


def test_true_f32_turns_only_the_images_of_dense_windows(layers):
    kernels, build, sqnr, _ = recorded(layers, "precision=f32", {})
    assert kernels == TRUE_F32
    assert sqnr > 120
    assert {name for name, value in build["figures"].items() if "flops" in name and value > 0} == {
        f"peak_flops{kind}" for kind in ("", "_tf32", "_f16", "_bf16", "_int8")
    }


def test_tf32_keeps_channels_last(layers):
    kernels, _, sqnr, warnings = recorded(layers, "tf32=on", {})
    assert set(kernels.values()) == {"cudnn:convolution_1:tf32", "cublas:gemm:tf32"}
    assert 50 < sqnr < 90
    assert "no effect" not in warnings


@pytest.mark.parametrize("env", [{"OPSCOPE_DOUBLE": "sm_75"}, {"NVIDIA_TF32_OVERRIDE": "0"}])
def test_without_tf32_no_row_claims_it(layers, env):
    kernels, build, sqnr, warnings = recorded(layers, "tf32=on", env)
    assert kernels == TRUE_F32
    assert sqnr > 120
    assert "peak_flops_tf32" not in build["figures"]
    assert warnings.count("tf32=on has no effect") == 1


def test_bf16_is_native_from_sm_80_on(layers):
    kernels, _, sqnr, warnings = recorded(layers, "precision=bf16", {})
    assert all(":bf16" in name for name in kernels.values())
    assert sqnr > 100  # with no bias, the next layer would round the sums just so
    assert "this GPU has no such kernel" not in warnings


def test_bf16_is_emulated_before(layers):
    kernels, build, sqnr, warnings = recorded(layers, "precision=bf16", {"OPSCOPE_DOUBLE": "sm_75"})
    assert all(":f32" in name and "bf16" not in name for name in kernels.values())
    assert sqnr > 100
    assert "peak_flops_bf16" not in build["figures"]
    assert warnings.count("this GPU has no such kernel") == 1


@pytest.mark.parametrize("dilation", [1, 2], ids=["cudnn", "own"])
def test_max_pool_treats_nan_as_the_cpu_does(dilation, tmp_path):
    check_max_pool(tmp_path, ["backend=cuda"], 5, dilation)
