"""ONNX Runtime and OpenVINO as builds, and workers that misbehave."""

import json
import os
import sys

import harness
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper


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
        ("runtime=onnxruntime,fusion=off", "does not take the key 'fusion'"),
        ("runtime=openvino,optimization=none", "does not take the key 'optimization'"),
        ("python=python3", "need runtime="),
        ("runtime=openvino,python=/no/python", "cannot start the worker '/no/python'"),
        (peer("onnxruntime", ",device=abacus"), "device=abacus is not available"),
        (peer("onnxruntime", ",device=azure"), "device=azure takes no operator of this model"),
        (peer("openvino", ",device=abacus"), "device=abacus is not available"),
    ],
)
def test_mistakes_are_explained(build, cause, model, tmp_path):
    assert cause in harness.error_of("record", model, "--build", build, "-o", tmp_path / "p")


@pytest.mark.parametrize(("precision", "bits"), [("f16", 11), ("bf16", 8)])
def test_openvino_runs_the_precision_that_is_named_or_refuses(precision, bits, model, tmp_path):
    builds = ("--build", "own:default", "--build", peer("openvino", f",precision={precision}"))
    flags = ("--dim", "batch=64", "--seconds", 0.01, "-o", tmp_path / "p")
    done = harness.opscope("record", model, *builds, *flags, status=None)
    if done.returncode != 0:
        assert done.returncode == 2
        assert f"OpenVINO cannot run precision={precision} on this CPU" in done.stderr
        return
    # Each bit of the significand is worth 6 dB, so the error tells the formats apart.
    [output] = harness.report(tmp_path / "p")["comparisons"][0]["outputs"]
    assert abs(output["sqnr_db"] - 6.02 * bits) < 9


def test_openvino_keeps_activations_in_f32_beside_int8_weights(tmp_path):
    random = np.random.default_rng(0)
    weights = {
        "w": random.integers(0, 256, (96, 256)).astype(np.uint8),
        "scale": random.uniform(0.01, 0.02, 96).astype(np.float32),
        "zero": np.full(96, 128, np.uint8),
    }
    nodes = [
        helper.make_node("DequantizeLinear", list(weights), ["wide"], axis=0),
        helper.make_node("Gemm", ["x", "wide"], ["y"], transB=1),
    ]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [4, 256], weights)
    report = record(tmp_path, model, peer("onnxruntime", ",optimization=none"), peer("openvino"))
    assert report["comparisons"][0]["outputs"][0]["sqnr_db"] > 110


def test_onnx_runtime_says_where_it_has_put_activations_on_int8(tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "scale"], ["wide"], axis=0, block_size=32),
        helper.make_node("MatMul", ["x", "wide"], ["y"]),
    ]
    scales = {"scale": random.uniform(0.01, 0.02, (4, 64)).astype(np.float32)}
    model = onnx.load(harness.save_model(tmp_path / "m.onnx", nodes, [4, 128], scales))
    model.opset_import[0].version = 21
    weights = helper.make_tensor("w", TensorProto.INT4, [128, 64], random.integers(-8, 8, 128 * 64))
    model.graph.initializer.append(weights)
    onnx.save(model, tmp_path / "m.onnx")
    builds = (peer("onnxruntime", ",optimization=none"), peer("onnxruntime"))
    report = record(tmp_path, tmp_path / "m.onnx", *builds)
    marked = [
        any(op["implementation"].endswith(":int8") for op in build["operators"])
        for build in report["builds"]
    ]
    assert marked == [False, True]
    assert 30 < report["comparisons"][0]["outputs"][0]["sqnr_db"] < 60


def test_openvino_records_the_threads_that_it_has(model, tmp_path):
    cpu = min(os.sched_getaffinity(0))
    report = record(tmp_path, model, "ov:" + peer("openvino", f",threads=5,cpus={cpu}"))
    assert report["builds"][0]["options"]["threads"] == "1"
    assert "build 'ov': OpenVINO runs threads=1 here, and not threads=5" in report["warnings"]


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_inputs_and_outputs_keep_their_names(runtime, tmp_path):
    steps = [
        ("Sub", ["x", "u"], "a"),
        ("Identity", ["a"], "z"),
        ("Tanh", ["a"], "b"),
        ("Dropout", ["b"], "y"),
        ("Identity", ["u"], "copy"),
    ]
    inputs, outputs = ("unused", "x", "u"), ("z", "y", "copy", "b")
    graph = helper.make_graph(
        [helper.make_node(op, read, [result]) for op, read, result in steps],
        "test",
        *(
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 8]) for name in names]
            for names in (inputs, outputs)
        ),
    )
    sets = [helper.make_opsetid("", 20)]
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=10), tmp_path / "m.onnx")
    report = record(tmp_path, tmp_path / "m.onnx", "own:default", peer(runtime))
    errors = {error["name"]: error["max_abs"] for error in report["comparisons"][0]["outputs"]}
    assert errors == pytest.approx(dict.fromkeys(outputs, 0), abs=1e-5)


def test_openvino_takes_and_gives_bf16(tmp_path):
    casts = [("x", "a", TensorProto.FLOAT), ("a", "y", TensorProto.BFLOAT16)]
    graph = helper.make_graph(
        [helper.make_node("Cast", [read], [result], to=to) for read, result, to in casts],
        "test",
        *([helper.make_tensor_value_info(name, TensorProto.BFLOAT16, [2, 8])] for name in "xy"),
    )
    sets = [helper.make_opsetid("", 20)]
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=10), tmp_path / "m.onnx")
    report = record(tmp_path, tmp_path / "m.onnx", "own:default", peer("openvino"))
    assert report["comparisons"][0]["outputs"][0]["max_abs"] == 0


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
