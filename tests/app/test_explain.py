"""`explain` on planted regressions, which are large enough for a busy machine."""

import sys

import harness
import numpy as np
import onnx
import pytest
from regressions import network, plant


def explained(folder, *words):
    flags = ("--seconds", 6, "-o", folder / "p.opscope")
    text = harness.opscope("explain", *words, *flags, env={"OPSCOPE_PYTHON": sys.executable}).stdout
    [comparison] = harness.report(folder / "p.opscope")["comparisons"]
    return comparison, [c for c in comparison["causes"] if c["verdict"] == "cause"], text


@pytest.mark.parametrize(
    ("kind", "key", "reason"),
    [
        ("kernel", "broadcast", "another kernel: naive"),
        ("wider", "model", "more work: 4"),
        ("fusion", "model", "a lost fusion"),
        ("transpose", "model", "it adds Transpose"),
    ],
)
def test_the_planted_nodes_are_the_leading_cause(kind, key, reason, tmp_path):
    planted = plant(tmp_path, kind, 48, seed=1, heavy_blocks=1)
    comparison, causes, text = explained(tmp_path, *planted.words)
    assert set(causes[0]["nodes"]) == planted.causes[0]
    assert (causes[0]["keys"], reason in causes[0]["reason"]) == ([key], True)
    assert 0 < causes[0]["low"] < causes[0]["ms"] < causes[0]["high"]
    total_ms = comparison["candidate_ms"] - comparison["baseline_ms"]
    assert causes[0]["share"] == pytest.approx(causes[0]["ms"] / total_ms)
    assert comparison["explained"] == pytest.approx(sum(cause["share"] for cause in causes))
    assert reason in text
    assert len(text.splitlines()) <= 40


def test_a_build_against_itself_has_no_cause(model, tmp_path):
    comparison, _, text = explained(tmp_path, model, "--build", "default", "--build", "default")
    assert comparison["causes"] == []
    assert "No cause" in text


def test_nor_has_a_model_whose_tensors_were_only_renamed(tmp_path):
    first, second = (network(tmp_path / f"{s}.onnx", [16] * 3, {}, stem=s) for s in "ab")
    _, causes, _ = explained(
        tmp_path, first, "--build", "a:default", "--build", f"b:model={second}"
    )
    assert [cause for cause in causes if cause["nodes"]] == []


def test_a_row_that_no_change_touches_is_no_cause(tmp_path):
    planted = plant(tmp_path, "kernel", 12, seed=0, heavy_blocks=1)
    comparison, causes, _ = explained(tmp_path, *planted.words, "--node", "block0/down")
    assert causes == []
    [row] = comparison["causes"]
    assert ("block0/down" in row["nodes"], row["verdict"]) == (True, "knock-on")


def test_a_key_of_the_process_is_a_cause_without_nodes(model, tmp_path):
    builds = ("--build", "own:default", "--build", "other:runtime=onnxruntime", "--threads", 1)
    _, [cause], _ = explained(tmp_path, model, *builds)
    assert (cause["nodes"], cause["keys"], cause["share"]) == ([], ["runtime"], pytest.approx(1))


def test_a_slowdown_of_fifty_times_is_explained_on_a_labelled_data_set(tmp_path):
    node = onnx.helper.make_node("Expand", ["x", "shape"], ["y"], "spread")
    model = harness.save_model(tmp_path / "m.onnx", [node], [2, 1], {"shape": np.array([1, 99999])})
    np.save(tmp_path / "x.npy", np.ones((6, 1), np.float32))
    np.save(tmp_path / "y.npy", np.zeros(6, np.int64))
    data = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "y.npy", "--threads", 1)
    builds = ("--build", "default", "--build", "broadcast=naive,reshape=copy")
    _, causes, _ = explained(tmp_path, model, *data, *builds)
    assert (causes[0]["nodes"], causes[0]["keys"]) == (["spread"], ["broadcast"])


def test_a_hybrid_that_cannot_be_built_says_why(tmp_path):
    planted = plant(tmp_path, "wider", 12, seed=0, heavy_blocks=1)
    after = onnx.load(tmp_path / "after.onnx")
    after.opset_import[0].version = 19
    onnx.save(after, tmp_path / "after.onnx")
    comparison, causes, _ = explained(tmp_path, *planted.words)
    assert [cause["nodes"] for cause in causes] == [[]]
    [open_one] = [c for c in comparison["causes"] if c["verdict"] == "undecided"]
    assert "different opsets" in open_one["reason"]


def test_an_anonymous_copy_holds_no_cause(tmp_path):
    explained(tmp_path, *plant(tmp_path, "kernel", 12, seed=0, heavy_blocks=1).words)
    harness.opscope("export", tmp_path / "p.opscope", "--anonymize", "-o", tmp_path / "a.opscope")
    assert b"block0" in (tmp_path / "p.opscope").read_bytes()
    assert b"block0" not in (tmp_path / "a.opscope").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--build", "default"), "two builds"),
        (("--build", "default", "--build", "index=32", "--dim", "batch=1,2"), "one size"),
    ],
)
def test_bad_usage(words, message, model, tmp_path):
    assert message in harness.error_of("explain", model, *words, "-o", tmp_path / "p")
    assert not (tmp_path / "p").exists()
