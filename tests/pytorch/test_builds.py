"""`runtime=torch` from the command line, against PyTorch itself and the built-in engine."""

import json
from pathlib import Path

import harness
import networks
import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

FILE = Path(networks.__file__)


def record(folder, model, *builds, flags=(), threads=1):
    chosen = [f"--build={build}" for build in builds]
    profile = folder / "p.opscope"
    harness.opscope(
        "record", model, *chosen, *flags, "--threads", threads, "--seconds", 0.01, "-o", profile
    )
    for folder_name in (FILE.parent, folder):
        assert bytes(folder_name) not in profile.read_bytes()
    return harness.report(profile)


def made(function, **arguments):
    """With the weights and inputs that a worker draws."""
    torch.manual_seed(0)
    module, inputs = function(**arguments)
    return module.eval(), inputs if isinstance(inputs, tuple) else (inputs,)


def in_order(build):
    return sorted(build["operators"], key=lambda op: op["id"])


def matched_share(comparison, side):
    times = [(row[f"{side}_ms"] or 0, row["matched_by"]) for row in comparison["ops"]]
    return sum(ms for ms, rule in times if rule) / sum(ms for ms, _ in times)


def test_rows_errors_and_a_planted_operator(tmp_path):
    builds = ("a:default", "copy:arg.change=copy", "scale:arg.change=scale")
    report = record(tmp_path, f"{FILE}:mlp", *builds, threads=2)
    own = report["builds"][0]
    assert own["options"].items() >= {"runtime": "torch", "compile": "off", "threads": "2"}.items()
    assert own["versions"]["torch"] == torch.__version__
    assert own["figures"]["hook_ns"] > 0
    block = ["{}.norm/layer_norm", "{}.up/linear", "{}/gelu", "{}.down/linear", "{}/add"]
    names = [name.format(f"blocks.{i}") for i in range(3) for name in block]
    assert [op["name"] for op in in_order(own)] == [*names, "head/linear"]
    up = in_order(own)[1]
    assert [tensor["shape"] for tensor in up["inputs"]] == [[32, 64], [256, 64], [256]]
    assert [tensor["shape"] for tensor in up["outputs"]] == [[32, 256]]
    module, inputs = made(networks.mlp)
    with FlopCounterMode(display=False) as counter:
        expected = module(*inputs).detach().numpy()
    flops = sum(op["flops"] for op in own["operators"] if op["type"] == "linear")
    assert flops == counter.get_total_flops()

    copy, scale = report["comparisons"]
    unmatched = [(r["module"], r["type"], r["verdict"]) for r in copy["ops"] if not r["matched_by"]]
    assert unmatched == [("blocks.1", "clone", "added")]
    assert copy["outputs"][0]["max_abs"] == 0
    assert copy["first_divergence"] is None

    changed = made(networks.mlp, change="scale")[0](*inputs).detach().numpy()
    assert scale["outputs"][0]["sqnr_db"] == pytest.approx(
        harness.sqnr(expected, changed), abs=0.01
    )
    # A hundredth more is an error of 40 dB, which the module after it only inherits.
    forty = pytest.approx(40, abs=0.01)
    assert scale["first_divergence"] == {"name": "blocks.1.down:input", "added_db": forty}
    adding = [row["name"] for row in scale["ops"] if (row["accuracy"] or {}).get("added_db")]
    assert adding == ["blocks.1/mul"]


@pytest.mark.filterwarnings("ignore")
def test_a_module_lines_up_with_its_exports(tmp_path):
    module, inputs = made(networks.convolutional)
    torch.export.save(torch.export.export(module, inputs), tmp_path / "m.pt2")
    torch.onnx.export(module, inputs, tmp_path / "new.onnx")
    torch.onnx.export(module, inputs, tmp_path / "old.onnx", dynamo=False)
    builds = [f"model={tmp_path}/{name}" for name in ("m.pt2", "new.onnx")]
    builds += [f"model={tmp_path}/old.onnx,runtime=onnxruntime", "precision=bf16"]
    report = record(tmp_path, f"{FILE}:convolutional", "default", *builds)
    *exports, narrow = report["comparisons"]
    for comparison in exports:
        [output] = comparison["outputs"]
        assert output["max_abs"] < 1e-5
        assert matched_share(comparison, "baseline") == matched_share(comparison, "candidate") == 1
        assert {"0", "3", "5"} <= {row["module"] for row in comparison["ops"]}
    assert report["builds"][-1]["options"]["precision"] == "bf16"
    assert 35 < narrow["outputs"][0]["sqnr_db"] < 57
    assert narrow["first_divergence"]["name"] == "0:output"


def test_a_compiled_step_with_a_graph_break_lines_up_with_the_eager_one(tmp_path):
    builds = ("eager:arg.change=break", "compiled:arg.change=break,compile=on")
    report = record(
        tmp_path, f"{FILE}:mlp", *builds, flags=("--train", "--optimizer=adam"), threads=2
    )
    eager, compiled = report["builds"]
    assert "compile_ns" not in eager["figures"]
    assert compiled["figures"]["compile_ns"] > 1e8
    [comparison] = report["comparisons"]
    assert [phase["name"] for phase in comparison["phases"]] == [
        "forward",
        "loss",
        "backward",
        "update",
    ]
    assert [output["name"] for output in comparison["outputs"]] == [
        "loss",
        "blocks.0.norm.weight:grad",
    ]
    assert all(output["max_abs"] < 1e-5 for output in comparison["outputs"])
    assert matched_share(comparison, "baseline") > 0.9
    assert matched_share(comparison, "candidate") > 0.9

    by_name = {op["name"]: op for op in eager["operators"]}
    assert by_name["blocks.2.up/linear:grad"]["forward_id"] == by_name["blocks.2.up/linear"]["id"]
    assert by_name["blocks.2.up/linear:grad"]["flops"] >= 2 * by_name["blocks.2.up/linear"]["flops"]
    assert by_name["update"]["type"] == "AdamW"
    forward = [op for op in in_order(compiled) if op["phase"] == "forward"]
    products = [op["nodes"] for op in forward if op["type"] in ("addmm", "linear")]
    assert products == [[op["name"]] for op in in_order(eager) if op["type"] == "linear"]
    fused = [op["nodes"] for op in forward if op["type"].startswith("fused")]
    assert ["blocks.0/gelu"] in fused
    assert "compiled took" in harness.opscope("compare", tmp_path / "p.opscope").stdout


def test_sizes_data_and_labels(tmp_path):
    flags = ("--dim", "batch=3", "--dim", "width=16")
    [build] = record(tmp_path, f"{FILE}:mlp", flags=flags)["builds"]
    assert in_order(build)[1]["outputs"][0]["shape"] == [3, 64]

    (tmp_path / "p.opscope").unlink()
    x = np.random.default_rng(0).normal(size=(40, 64))
    labels = made(networks.mlp)[0](torch.tensor(x).float()).argmax(1).numpy()
    labels[-10:] = (labels[-10:] + 1) % 10
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "y.json").write_text(json.dumps(labels.tolist()))
    flags = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "y.json")
    assert record(tmp_path, f"{FILE}:mlp", flags=flags)["builds"][0]["scores"] == {"top1": 0.75}


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ("def a(): ...\ndef b(): ...", [], "m.py:NAME; its functions are: a, b"),
        ("def a():\n    1 / 0", [], "m.py, line 2: ZeroDivisionError"),
        ("\ufeffdef a():\r\n    return abs", [], "must return a module and a tuple of its inputs"),
        ("def a(size): ...", ["--build=arg.Size=1"], "a(size): missing a required argument"),
        ("def a(): return abs, ()", ["--build=device=abacus"], "device=abacus is not available"),
    ],
)
def test_mistakes_are_explained(text, words, cause, tmp_path):
    (tmp_path / "m.py").write_text(text)
    assert cause in harness.error_of("record", tmp_path / "m.py", *words, "-o", tmp_path / "p")
