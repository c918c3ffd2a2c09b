"""Models that the engine cannot read: whose worker makes the inputs, and who may run them."""

import json
import sys

import harness
import onnx
import pytest

WORKER = """
import json, pathlib, socket, numpy
with socket.socket(fileno=3).makefile("rw") as channel:
    print('{"protocol": 1, "offers": ["inputs"], "resolution_ns": 5000}', file=channel, flush=True)
    for request in map(json.loads, channel):
        reply = {"outputs": [], "latency_ns": [10**6] * request.get("count", 0)}
        if request["request"] == "inputs":
            shape = json.loads(pathlib.Path(request["model"]).read_text())
            path = request["folder"] + "/x.npy"
            numpy.save(path, numpy.ones(shape, "f4"))
            reply["inputs"] = [{"name": "x", "path": path, "dtype": "f32", "shape": shape}]
        print(json.dumps(reply), file=channel, flush=True)
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "net.py").write_text("open(__file__ + '.ran', 'w')")
    return f"{tmp_path}/net.py:make"


def test_a_worker_makes_the_inputs_of_its_own_format_for_every_build(model, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    (tmp_path / "m.odd").write_text("[7, 32]")
    builds = (f"--build=odd:worker={sys.executable} {tmp_path}/worker.py", f"--build=model={model}")
    harness.opscope("record", tmp_path / "m.odd", *builds, "--seconds", 0.01, "-o", tmp_path / "p")
    odd, own = harness.report(tmp_path / "p")["builds"]
    assert odd["figures"]["resolution_ns"] == 5000
    assert {op["outputs"][0]["shape"][0] for op in own["operators"]} == {7}


@pytest.mark.parametrize(
    ("is_program", "build", "cause"),
    [
        (True, "quant=signed", "runtime=torch does not take the key 'quant'"),
        (True, "runtime=onnxruntime", "only runtime=torch reads net.py:make"),
        (True, "runtime=opscope", "only runtime=torch reads net.py:make"),
        (True, "compile=yes", "choose one of: off, on"),
        (True, "arg.size=1,arg.size=2", "given twice"),
        (True, f"python={sys.executable}", "cannot import torch"),
        (False, "compile=on", "'compile' need runtime=torch"),
        (False, "arg.size=1", "need runtime=torch"),
        (False, "runtime=torch", "reads only models in .py or .pt2 files"),
    ],
)
def test_mistakes_are_explained(is_program, build, cause, program, model, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('none')")
    arguments = (program if is_program else model, "--build", build, "-o", tmp_path / "p")
    assert cause in harness.error_of("record", *arguments, env={"PYTHONPATH": str(tmp_path)})


@pytest.mark.parametrize("name", ["net.py:make", "net.py", "NET.PT2"])
@pytest.mark.parametrize("in_a_build", [False, True])
def test_a_study_runs_no_python_file_without_the_users_word(name, in_a_build, program, tmp_path):
    study = {"models": name, "builds": ["default", "threads=1"]}
    if in_a_build:
        study = {"models": "zoo:bert", "builds": ["default", f"model={name}"]}
    (tmp_path / "s.json").write_text(json.dumps(study))
    message = harness.error_of("study", tmp_path / "s.json", "-o", tmp_path / "p")
    assert name in message
    assert "--allow-commands" in message
    assert not (tmp_path / "net.py.ran").exists()


def test_two_exports_meet_in_the_modules_that_their_metadata_names(tmp_path):
    for name in ("a", "b"):
        path = harness.small_model(tmp_path / f"{name}.onnx", [f"node_{name}{i}" for i in range(3)])
        exported = onnx.load(path)
        for node, module in zip(exported.graph.node, ["net.0", "net.1", "head"], strict=True):
            scopes = ["", *(["net"] if "." in module else []), module, "op"]
            node.metadata_props.add(key="namespace", value="other")
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(scopes))
        onnx.save(exported, path)
    builds = ("--build=fusion=off", f"--build=fusion=off,model={tmp_path}/b.onnx")
    harness.opscope("record", tmp_path / "a.onnx", *builds, "--seconds", 0.01, "-o", tmp_path / "p")
    rows = harness.report(tmp_path / "p")["comparisons"][0]["ops"]
    assert {(row["name"], row["module"], row["matched_by"]) for row in rows} == {
        (module, module, "module") for module in ("net.0", "net.1", "head")
    }
