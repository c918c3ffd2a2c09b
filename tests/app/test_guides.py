"""The tutorial's and the guides' own commands, in order. tests/pytorch follows PyTorch's guide."""

import harness
import language
import pytest
import tunable
from guides import follow
from harness import query, report
from regressions import network
from test_language_models import TEXT, with_tokenizer


@pytest.fixture
def desk(tmp_path):
    """With the models that the guides speak of."""
    for name in ("model", "main/model", "change/model", "exports/v1", "exports/v2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        harness.small_model(tmp_path / f"{name}.onnx")
    return tmp_path


def test_the_tutorial_leads_to_the_node_and_the_kernel_that_it_names(tmp_path):
    follow("tutorial.md", tmp_path)
    page = (harness.ROOT / "docs/tutorial.md").read_text()
    for name in ("change.opscope", "expand.opscope"):
        result = report(tmp_path / name)
        assert {output["max_abs"] for output in result["comparisons"][0]["outputs"]} == {0}
        kernels = [
            op["implementation"]
            for build in result["builds"]
            for op in build["operators"]
            if op["name"] == "mask.expand"
        ]
        assert f"`{kernels[0]}` became `{kernels[1]}`" in page
    assert "mask.expand" in (tmp_path / "comment.md").read_text().replace("\\", "")


def test_comparing_two_language_models(tmp_path):
    for name in ("smol-fp32", "smol-int4"):
        with_tokenizer(language.export(tmp_path / name, "grouped"))
    (tmp_path / "text.txt").write_text(TEXT)
    follow("language-models.md", tmp_path, "Other questions")
    [comparison] = report(tmp_path / "llm.opscope")["comparisons"]
    assert [phase["name"] for phase in comparison["phases"]] == ["prefill", "decode"]
    assert "kl" in [score["metric"] for score in comparison["scores"]]


def test_guarding_ci(desk):
    follow("ci.md", desk)
    comment = (desk / "comment.md").read_text()
    assert "gate" in comment.splitlines()[0]
    assert "| identical |" in comment


def test_tracking_commits(desk):
    follow("history.md", desk)
    assert query(desk / "speed.history", "SELECT commit_id FROM entries") == [("v1.1",)]


def test_bisecting_exports(desk):
    assert "Against v1.onnx, v2.onnx takes" in follow("bisect.md", desk, "## In a repository")


def test_sharing(desk):
    follow("sharing.md", desk)
    assert "| `int8` |" in (desk / "comment.md").read_text()
    assert report(desk / "small.opscope")["cases"][0]["model"] != "model.onnx"


def test_measuring_on_another_machine(desk):
    """The host is this machine, behind a script in ssh's place. tests/remote has a real server."""
    (desk / "ssh").write_text('#!/bin/bash\necho "$*" >>ssh.log\nexec sh -c "${@: -1}"\n')
    (desk / "ssh").chmod(0o755)
    follow("remote.md", desk, "## SSH", OPSCOPE_SSH=str(desk / "ssh"))
    assert " board " in (desk / "ssh.log").read_text()
    assert [build["name"] for build in report(desk / "board.opscope")["builds"]] == ["f32", "int8"]


def test_finding_a_cause(tmp_path):
    network(tmp_path / "old.onnx", [256], {})
    network(tmp_path / "new.onnx", [256], {0: "wider"})
    assert "cause" in follow("explain.md", tmp_path)


def test_shipping_int8(tmp_path):
    tunable.chain(tmp_path / "model.onnx", 3)
    tunable.samples(tmp_path / "samples.npy", 20)
    follow("tuning.md", tmp_path)
    assert report(tmp_path / "tuned.opscope")["tuning"]["met"] == (tmp_path / "tuned.onnx").exists()
    assert report(tmp_path / "check.opscope")["comparisons"][0]["outputs"][0]["sqnr_db"] > 25
