"""Bad usage and input: one message that names the cause, status 2, and no file harmed."""

import harness
import numpy as np
import pytest
from harness import error_of, opscope
from onnx import helper


@pytest.fixture
def folder(tmp_path, model):
    (tmp_path / "old.opscope").write_text("precious")
    (tmp_path / "cut.onnx").write_bytes(model.read_bytes()[:3000])
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "notes.onnx").write_text("these are my notes")
    (tmp_path / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    np.savez(tmp_path / "other.npz", a=np.zeros(1), b=np.zeros(1))
    np.save(tmp_path / "narrow.npy", np.zeros((2, 31), np.float32))
    np.save(tmp_path / "dates.npy", np.zeros((2, 32), "datetime64[D]"))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "narrow.npy").read_bytes()[:200])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "other.npz").read_bytes()[:200])
    return tmp_path


def refusal(folder, command):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    message = error_of(*command.split(), cwd=folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    return message


@pytest.mark.parametrize("output", ["-o new.opscope", "-o old.opscope --force"])
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("missing.onnx", "missing.onnx: no such file"),
        ("model.onnx missing.onnx", "missing.onnx: no such file"),
        (".", "is a folder"),
        ("empty.onnx", "the file is empty"),
        ("cut.onnx", "cut.onnx: is truncated"),
        ("notes.onnx", "notes.onnx: is not an ONNX model"),
        ("lfs.onnx", "Git LFS pointer"),
        ("other.npz", "zip archive"),
        ("zoo:resnet_50", "did you mean zoo:resnet50"),
        ("model.onnx --build indx=32", "did you mean 'index'"),
        ("model.onnx --build index=16", "64, 32"),
        ("model.onnx --build model=missing.onnx", "missing.onnx: no such file"),
        ("model.onnx --build default --build model=cut.onnx", "cut.onnx: is truncated"),
        ("model.onnx --build worker=./missing", "cannot start the worker './missing'"),
        ("model.onnx --shape x=2x31", "cannot have shape 2x31; the model takes [batch, 32]"),
        ("model.onnx --shape y=2x32", "the model's inputs are: x"),
        ("model.onnx --shape x=two", "'two' is not a size"),
        ("model.onnx --shape x=99999999999x32", "MiB of memory"),
        ("model.onnx --dim length=3", "no dynamic dimension 'length'"),
        ("zoo:bert_small --dim sequence=600", "node 'embeddings.add_position' (Add)"),
        ("model.onnx --data narrow.npy", "narrow.npy: input 'x' cannot have shape 2x31"),
        ("model.onnx --data dates.npy", "dates.npy: has element type '<M8[D]'"),
        ("model.onnx --data cut.npy", "cut.npy: is truncated"),
        ("model.onnx --data cut.npz", "cut.npz: is truncated"),
        ("model.onnx --data other.npz", "there is no input 'a'"),
        ("model.onnx --data notes.onnx", "is not input data"),
        ("model.onnx --build quant=signed --calibrate narrow.npy", "narrow.npy: input 'x'"),
        ("model.onnx --seconds 0", "--seconds 0 is not valid"),
        ("model.onnx --tolerance lots", "such as 1%"),
        ("model.onnx --secnds 3", "--secnds"),
    ],
)
def test_record(arguments, words, output, folder):
    assert words in refusal(folder, f"record {arguments} {output}")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "give a command"),
        ("recrod", "did you mean 'record'"),
        ("worker", "is started by `opscope record`"),
        ("record model.onnx", "--output is required"),
        ("record model.onnx -o old.opscope", "pass --force"),
        ("record model.onnx -o model.onnx --force", "is also an input"),
        ("record model.onnx -o nowhere/p.opscope", "cannot be created"),
        ("run model.onnx --save old.opscope", "is not a folder"),
        ("zoo bert_small -o model.onnx", "pass --force"),
        ("compare missing.opscope", "no such file"),
        ("compare model.onnx", "is not an Opscope profile"),
        ("compare old.opscope --format xml", "--format"),
        ("view missing.opscope --screenshot w.png", "no such file"),
        ("view other.npz --screenshot w.png", "is not an Opscope profile"),
    ],
)
def test_other_commands(command, words, folder):
    assert words in refusal(folder, command)


def test_compare(folder):
    opscope("record", "model.onnx", "--seconds", 0.1, "--threads", 1, "-o", "p", cwd=folder)
    (folder / "cut").write_bytes((folder / "p").read_bytes()[:20_000])
    assert "cut: is truncated or damaged" in refusal(folder, "compare cut")
    assert "has no build 'fast'; it has: default" in refusal(folder, "compare p --baseline fast")
    assert "pass --force" in refusal(folder, "compare p -o old.opscope")
    assert "is also an input" in refusal(folder, "compare p -o p --force")


def test_every_missing_operator_is_listed_at_once(folder):
    branch = helper.make_graph([helper.make_node("Hidden", [], ["z"])], "branch", [], [])
    nodes = [
        helper.make_node("Unheard", ["x"], ["a"]),
        helper.make_node("Unheard", ["a"], ["b"], body=branch),
        helper.make_node("Relu", ["b"], ["c"], domain="com.example"),
        helper.make_node("Dense", ["c"], ["y"]),
    ]
    harness.save_model(folder / "odd.onnx", nodes, [1])
    listed = "Dense (1 node), Hidden (1 node), Unheard (2 nodes), com.example.Relu (1 node)"
    assert listed in refusal(folder, "record odd.onnx -o p")
