"""ONNX Runtime and OpenVINO as builds, and workers that misbehave."""

import json
import sys

import harness
import numpy as np
import pytest
from onnx import helper


def peer(runtime, keys=""):
    return f"runtime={runtime},python={sys.executable}{keys}"


def record(folder, model, *builds, flags=()):
    chosen = [word for build in builds for word in ("--build", build)]
    profile = folder / "p.opscope"
    harness.opscope(
        "record", model, *chosen, *flags, "--threads", 1, "--seconds", 0.01, "-o", profile
    )
    assert sys.prefix.encode() not in profile.read_bytes()
    return harness.report(profile)


def residual_block(path, named):
    """Its second convolution has 25 times the work of the first."""
    random = np.random.default_rng(0)
    steps = [
        ("Conv", ["x", "small"], "a", {}),
        ("Relu", ["a"], "b", {}),
        ("Conv", ["b", "large"], "c", {"pads": [2] * 4}),
        ("Add", ["c", "b"], "d", {}),
        ("Relu", ["d"], "e", {}),
        ("Softmax", ["e"], "y", {}),
    ]
    nodes = [helper.make_node(op, i, [o], f"node_{o}" * named, **more) for op, i, o, more in steps]
    shapes = {"small": (32, 32, 1, 1), "large": (32, 32, 5, 5)}
    weights = {k: random.normal(0, 0.05, shape).astype(np.float32) for k, shape in shapes.items()}
    return harness.save_model(path, nodes, [1, 32, 16, 16], weights)


@pytest.mark.parametrize(
    ("runtime", "named"), [("onnxruntime", 1), ("onnxruntime", 0), ("openvino", 1)]
)
def test_fused_operators_line_up_with_the_engines(runtime, named, tmp_path):
    report = record(
        tmp_path, residual_block(tmp_path / "m.onnx", named), "own:default", peer(runtime)
    )
    [comparison] = report["comparisons"]
    assert comparison["paired"]
    assert comparison["outputs"][0]["sqnr_db"] > 100
    assert {row["matched_by"] for row in comparison["ops"]} == {"source"}
    statement = "SELECT nodes FROM operators WHERE NOT conversion AND build != 'own' ORDER BY op_id"
    groups = [json.loads(nodes) for (nodes,) in harness.query(tmp_path / "p.opscope", statement)]
    # OpenVINO may keep the sum apart.
    unfused = [[0, 1], [2], [3, 4], [5]]
    assert groups == [[0, 1], [2, 3, 4], [5]] or (runtime, groups) == ("openvino", unfused)
    theirs = report["builds"][1]
    assert runtime in theirs["versions"]
    assert theirs["options"]["threads"] == "1"
    assert theirs["operators"][0]["inputs"][0]["shape"] == [1, 32, 16, 16]
    assert theirs["operators"][0]["type"].startswith("Conv")


def test_a_quantized_file_lines_up_with_its_original(tmp_path):
    original, quantized = (
        harness.PUBLIC_DATA / f"onnx/pizza_{kind}.onnx" for kind in ("fp32", "int8")
    )
    if not original.exists():
        pytest.skip("the public data is absent")
    report = record(
        tmp_path, original, peer("onnxruntime"), peer("onnxruntime", f",model={quantized}")
    )
    [comparison] = report["comparisons"]
    assert comparison["total"]["low"] < comparison["total"]["high"]
    assert 5 < comparison["outputs"][0]["sqnr_db"] < 60
    convolutions = [row for row in comparison["ops"] if "Conv" in row["type"]]
    assert len(convolutions) > 15
    assert {row["matched_by"] for row in convolutions} == {"name"}


def test_an_operator_that_only_the_runtime_has(tmp_path):
    nodes = [
        helper.make_node(
            "Scaler", ["x"], ["a"], "scaler", domain="ai.onnx.ml", offset=[1.0], scale=[2.0]
        ),
        helper.make_node("Inverse", ["a"], ["y"], "inverse", domain="com.microsoft"),
    ]
    model = harness.save_model(
        tmp_path / "m.onnx", nodes, [3, 3], domains=("ai.onnx.ml", "com.microsoft")
    )
    assert "Inverse" in harness.error_of("record", model, "-o", tmp_path / "none")
    report = record(tmp_path, model, peer("onnxruntime", ",optimization=none"))
    assert {op["name"] for op in report["builds"][0]["operators"]} == {"scaler", "inverse"}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        ("runtime=tvm", "choose one of: opscope, onnxruntime, openvino"),
        ("runtime=onnxruntime,quant=signed", "does not take the key 'quant'"),
        ("runtime=openvino,optimization=none", "does not take the key 'optimization'"),
        ("python=python3", "need runtime="),
        ("runtime=openvino,python=/no/python", "cannot start the worker '/no/python'"),
        (peer("onnxruntime", ",device=abacus"), "device=abacus is not available"),
        (peer("openvino", ",device=abacus"), "device=abacus is not available"),
    ],
)
def test_mistakes_are_explained(build, cause, model, tmp_path):
    assert cause in harness.error_of("record", model, "--build", build, "-o", tmp_path / "p")


def test_a_python_without_the_runtime(model, tmp_path):
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    build = f"runtime=onnxruntime,python={bare}"
    message = harness.error_of("record", model, "--build", build, "-o", tmp_path / "p")
    assert "cannot import onnxruntime" in message
    (tmp_path / "s.json").write_text(
        f'{{"models": "model.onnx", "builds": ["default", "{build}"]}}'
    )
    assert "--allow-commands" in harness.error_of(
        "study", tmp_path / "s.json", "-o", tmp_path / "p"
    )


@pytest.mark.parametrize(
    ("then", "cause"), [("", "no answer in 2 s"), ("echo noise >&3", "not a JSON object")]
)
def test_a_worker_that_hangs_or_babbles_costs_its_build(then, cause, model, tmp_path):
    script = tmp_path / "worker"
    script.write_text(
        f"""echo '{{"protocol": 1}}' >&3\nread r <&3\necho stuck >&2\n{then}\nsleep 60\n"""
    )
    builds = ("--build", "default", "--build", f"bad:worker=sh {script}")
    flags = ("--timeout", 2, "--seconds", 0.01, "-o", tmp_path / "p")
    message = harness.error_of("record", model, *builds, *flags, status=4)
    assert cause in message
    assert "stuck" in message
    assert [build["trials"] for build in harness.report(tmp_path / "p")["builds"]] == [8, 0]
