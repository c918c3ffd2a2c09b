"""The int8 code that only x86 without VNNI reaches, with oneDNN held to AVX2."""

import platform

import harness
import numpy as np
import pytest
from onnx import helper

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or "onednn" not in harness.backends(),
    reason="needs oneDNN on x86",
)


@pytest.mark.parametrize(("quant", "tiles"), [("shifted", "u8s7"), ("signed", "s8s7")])
def test_seven_bits_take_the_tiles_and_eight_are_named_as_saturated(quant, tiles, tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"], "heavy")]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [64, 64], {"w": np.ones((64, 64), "f")})
    builds = (f"--build=auto:quant={quant}", f"--build=full:quant={quant},weight-bits=8")
    flags = (*builds, "--seconds", 0.01, "-o", tmp_path / "p")
    harness.opscope("record", model, *flags, env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    report = harness.report(tmp_path / "p")
    auto, full = report["builds"]
    assert f"int8:simd:{tiles}_tiles" in [op["implementation"] for op in auto["operators"]]
    assert any(op["implementation"].startswith("int8:onednn:") for op in full["operators"])
    assert auto["outputs_against_f32"][0]["sqnr_db"] > 35
    assert full["outputs_against_f32"][0]["sqnr_db"] < 20
    named = [warning for warning in report["warnings"] if "saturated: 'heavy'" in warning]
    assert [warning[:12] for warning in named] == ["build 'full'"]
