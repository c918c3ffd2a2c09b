"""`opscope bisect`, over lists of models and over real Git repositories."""

import json
import os
import signal
import subprocess

import harness
import numpy as np
import pytest
from harness import error_of, opscope
from onnx import helper
from planted import commit_each, git, scripted_worker
from processes import wait_until

QUICK = ("--seconds", "0.05")


@pytest.fixture
def env(tmp_path):
    return {"XDG_CACHE_HOME": str(tmp_path / "cache")}


def widened(path, width):
    """Three layers, of which "wide" has that many columns."""
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"], "steady"),
        helper.make_node("MatMul", ["a", "w2"], ["b"], "wide"),
        helper.make_node("Slice", ["b", "start", "end", "axis"], ["y"], "cut"),
    ]
    constants = {"w1": np.ones((128, 128), np.float32), "w2": np.ones((128, width), np.float32)}
    constants |= {"start": np.array([0]), "end": np.array([8]), "axis": np.array([1])}
    return harness.save_model(path, nodes, [64, 128], constants)


def test_a_list_of_models_ends_with_the_guilty_operator(tmp_path, env):
    models = [widened(tmp_path / f"v{i}.onnx", 2048 if i >= 3 else 64) for i in range(5)]
    models[2].write_bytes(b"half an export")
    models.insert(3, widened(tmp_path / "mended.onnx", 64))
    flags = ("--slower", "90%", "--threads", 1, *QUICK, "-o", tmp_path / "step.opscope")
    done = opscope("bisect", *models, *flags, "--format", "json", env=env)
    result = json.loads(done.stdout)
    assert result["first_slower"] == str(tmp_path / "v3.onnx")
    assert (result["total"]["verdict"], result["ops"][0]["name"]) == ("slower", "wide")
    assert [entry["revision"] for entry in result["skipped"]] == [str(models[2])]
    assert harness.report(tmp_path / "step.opscope")["comparisons"][0]["total"] == result["total"]

    text = opscope("bisect", *models, *flags, "--force", "--resume", env=env).stdout
    assert "First slower: v3.onnx is" in text
    assert "against mended.onnx" in text
    assert "wide" in text.split("First slower")[1]


def time_at(number):
    return 1e6 * (1.05 if number >= 3 else 1) * (1.08 if number >= 7 else 1)


def test_a_repository_with_two_regressions_and_a_broken_commit(tmp_path, env):
    """The command is stopped on its way, and resumed."""
    tree, log = tmp_path / "it's a $repo", tmp_path / "built"
    script = 'echo "$OPSCOPE_COMMIT" >>"$LOG"; cp source time'
    versions = [{"sub/source": str(time_at(i)), "sub/build": script} for i in range(9)]
    versions[4]["sub/build"] = "echo no such module >&2; exit 1"
    commits = commit_each(tree, versions)
    (tree / "sub/source").write_text("the user's unsaved work")
    (tree / ".git/hooks/post-checkout").write_text(f"#!/bin/sh\ntouch '{tmp_path}/hooked'")
    (tree / ".git/hooks/post-checkout").chmod(0o755)
    before = [git(tree, *words.split()) for words in ("status -s", "worktree list", "reflog")]

    worker = f'worker={scripted_worker(tmp_path)} "{{}}/time"'
    model = harness.small_model(tmp_path / "m.onnx")
    command = ["bisect", model, "--good", "main~8", "--bad", "main", "--run", "sh build"]
    command += ["--build", worker, *QUICK, "--format", "json"]
    env |= {"LOG": str(log)}
    with subprocess.Popen(
        [harness.OPSCOPE, *command], cwd=tree / "sub", env=os.environ | env, stderr=subprocess.PIPE
    ) as first:
        wait_until(lambda: len(list(tmp_path.glob("cache/opscope/bisect/*/steps/0-*"))) >= 2)
        first.send_signal(signal.SIGINT)
        assert b"--resume goes on" in first.stderr.read()
    assert first.returncode == 4
    kept = {path: path.read_bytes() for path in tmp_path.glob("cache/opscope/bisect/*/steps/0-*")}

    result = json.loads(opscope(*command, "--resume", cwd=tree / "sub", env=env).stdout)
    assert result["first_slower"] == commits[3]
    assert result["total"]["ratio"] == pytest.approx(1.05, abs=0.003)
    found = [(entry["kind"], entry["after"]) for entry in result["slowdowns"]]
    assert found == [("regression", commits[3]), ("regression", commits[7])]
    assert [entry["revision"] for entry in result["skipped"]] == [commits[4]]
    assert "no such module" in result["skipped"][0]["reason"]
    assert {path: path.read_bytes() for path in kept} == kept
    assert [git(tree, *w.split()) for w in ("status -s", "worktree list", "reflog")] == before
    assert (tree / "sub/source").read_text() == "the user's unsaved work"
    assert not (tmp_path / "hooked").exists()

    log.unlink()
    assert json.loads(opscope(*command, "--resume", cwd=tree / "sub", env=env).stdout) == result
    assert not log.exists()


@pytest.mark.parametrize(
    ("command", "model"),
    [("cp net $OPSCOPE_MODEL", ()), ("cp net any.onnx", ()), ("cp net m", ("m",))],
)
def test_the_built_model_is_found(tmp_path, env, command, model):
    files = [widened(tmp_path / "w.onnx", width).read_bytes() for width in (64, 4096)]
    commits = commit_each(tmp_path / "r", [{"net": net, "old.onnx": "x"} for net in files])
    flags = ("--good", "main~", "--bad", "main", "--run", command, "--slower", "90%", *QUICK)
    text = opscope("bisect", *model, *flags, "--threads", 1, cwd=tmp_path / "r", env=env).stdout
    assert f"First slower: {commits[1][:7]} (Change 1) is" in text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("a.onnx", "two models or more"),
        ("zoo:bert_small missing.onnx", "missing.onnx: no such file"),
        ("--good main~ --bad main", "--good requires --run"),
        ("--good main --bad main~ --run true", "is not an ancestor"),
        ("--good main --bad main --run true", "the same commit"),
        ("--good=--all --bad main --run true", "names no commit"),
        ("--good main~ --bad main --run false", "cannot be measured: --run exited with status 1"),
        ("--good main~ --bad main --run true", "--run wrote no one model"),
        ("m.onnx --good main~ --bad main --run true", "has no m.onnx after --run"),
        ("a b --slower 0%", "--slower 0% is not valid"),
        ("a b --dim batch=1,2", "one size"),
    ],
)
def test_mistakes_are_named(tmp_path, env, flags, words):
    commit_each(tmp_path / "r", [{"f": "1"}, {"f": "2"}])
    assert words in error_of("bisect", *flags.split(), cwd=tmp_path / "r", env=env)
    assert len(git(tmp_path / "r", "worktree", "list").splitlines()) == 1
