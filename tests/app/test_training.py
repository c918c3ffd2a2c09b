"""`record --train`, and what the reports say of a step."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import harness
import pytest

PHASES = ["forward", "loss", "backward", "update"]


@pytest.fixture(scope="module")
def profile(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("training")
    model = harness.small_model(folder / "m.onnx")
    builds = ("--build", "a:threads=1", "--build", "b:threads=1,fusion=off,index=32")
    flags = ("--train", "--optimizer", "lamb", "--freeze", "bias", "--dim", "batch=8")
    harness.opscope("record", model, *builds, *flags, "--seconds", 0.1, "-o", folder / "p.opscope")
    return folder / "p.opscope"


def test_phases_add_up_and_backward_operators_have_forward_ones(profile: Path) -> None:
    report = harness.report(profile)
    (case,) = report["cases"]
    assert (case["train"], case["training"]) == (True, {"optimizer": "lamb", "freeze": "bias"})
    for build in report["builds"]:
        ops = sorted(build["operators"], key=lambda op: op["id"])
        assert [op["phase"] for op in ops] == sorted((op["phase"] for op in ops), key=PHASES.index)
        assert build["phases_ms"] == {
            phase: pytest.approx(sum(op["ms"] for op in ops if op["phase"] == phase))
            for phase in PHASES
        }
        for op in ops:
            assert (op["forward_id"] is not None) == (op["phase"] == "backward")
            if op["phase"] == "backward":
                assert op["name"].removesuffix(":grad") in ops[op["forward_id"]]["nodes"]
        assert {op["name"] for op in ops if op["type"] == "LAMB"} == {"w1:update", "w2:update"}
        assert build["samples_per_s"] == pytest.approx(8000 / build["latency_ms"]["p50"])
        assert build["peak_bytes"] > 0
    (comparison,) = report["comparisons"]
    assert [phase["name"] for phase in comparison["phases"]] == PHASES
    assert all(phase["low"] <= phase["ratio"] <= phase["high"] for phase in comparison["phases"])
    rows = {row["name"]: row for row in comparison["ops"]}
    assert (rows["second:grad"]["phase"], rows["second:grad"]["forward"]) == ("backward", "second")
    assert all(row["verdict"] not in ("added", "removed") for row in rows.values())
    assert [output["name"] for output in comparison["outputs"]] == ["loss", "gradient:w1"]
    assert all(output["max_abs"] < 1e-4 for output in comparison["outputs"])


def test_every_form_of_report_has_the_phases(profile: Path) -> None:
    def text(form: str) -> Any:
        return harness.opscope("compare", profile, "--format", form).stdout

    assert "training with freeze=bias optimizer=lamb" in text("text")
    assert "Samples/s" in text("text")
    assert all(f"\n  {phase} " in text("text") for phase in PHASES)
    assert all(f"| `{phase}` |" in text("markdown") for phase in PHASES)
    assert all(f'["{phase}",' in text("html") for phase in PHASES)
    lines = csv.DictReader(text("csv").splitlines())
    assert [line["name"] for line in lines if line["row"] == "phase"] == PHASES


def test_sql_and_an_anonymous_copy_keep_them(profile: Path, tmp_path: Path) -> None:
    harness.opscope("export", profile, "--anonymize", "-o", tmp_path / "copy.opscope")
    statement = "SELECT * FROM operator_phases"
    assert harness.query(tmp_path / "copy.opscope", statement) == harness.query(profile, statement)
    assert {row[3] for row in harness.query(profile, statement)} == set(PHASES)
    ((settings,),) = harness.query(tmp_path / "copy.opscope", "SELECT settings FROM training")
    assert "lamb" in settings
    assert "bias" not in settings
    harness.query(tmp_path / "copy.opscope", "UPDATE operator_phase SET forward_op_id = 9999")
    assert "damaged" in harness.error_of("compare", tmp_path / "copy.opscope")


def test_a_study_trains_where_it_says_so(tmp_path: Path) -> None:
    harness.small_model(tmp_path / "m.onnx")
    cases = [{"train": False}, {}, {"train": {"optimizer": "adam", "weight-decay": 0.01}}]
    cases.append({"models": ["op:Softmax"], "shapes": ["4x8"]})
    study = {"models": ["m.onnx"], "builds": ["index=32", "index=64"], "train": True}
    (tmp_path / "s.json").write_text(json.dumps(study | {"cases": cases}))
    flags = ("--seconds", 0.01, "--threads", 1, "-o", tmp_path / "p.opscope")
    harness.opscope("study", tmp_path / "s.json", *flags)
    assert [case.get("training") for case in harness.report(tmp_path / "p.opscope")["cases"]] == [
        None,
        {},
        {"optimizer": "adam", "weight-decay": "0.01"},
        {"input-gradients": "on"},
    ]
    (tmp_path / "s.json").write_text(json.dumps(study | {"train": {"optimiser": "adam"}}))
    assert "did you mean 'optimizer'" in harness.error_of("study", tmp_path / "s.json")


def test_builds_that_cannot_train_are_refused(tmp_path: Path) -> None:
    model = harness.small_model(tmp_path / "m.onnx")
    mock = f"{sys.executable} {Path(__file__).with_name('mock_worker.py')} {tmp_path}/log m 1000"
    for build, words in {
        "quant=shifted": "int8 layers cannot be trained",
        "runtime=onnxruntime": "runtime=onnxruntime does not train",
        f"worker={mock}": "does not offer training",
    }.items():
        command = ("record", model, "--train", "--build", build, "-o", tmp_path / "p.opscope")
        assert words in harness.opscope(*command, status=2).stderr
        assert not (tmp_path / "p.opscope").exists()
