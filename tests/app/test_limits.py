"""Each limit is refused by name, before it costs much memory or processor time."""

import gzip
import os
import shutil

import harness
import numpy as np
import onnx
import pytest
from harness import error_of
from onnx import helper

# Data, rather than address space, of which the libraries reserve much that they never touch.
CAPS = ("prlimit", f"--data={1 << 30}", "--cpu=30")


def refusal(*arguments):
    return error_of(*arguments, prefix=CAPS)


def field(number, content):
    """A field of Protobuf's that has a length."""
    size, prefix = len(content), bytes([number << 3 | 2])
    while size > 127:
        prefix += bytes([size & 127 | 128])
        size >>= 7
    return prefix + bytes([size]) + content


def model_of(graph):
    header = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 20)])
    return header.SerializeToString() + field(7, graph)


def test_too_many_nodes(tmp_path):
    node = field(1, helper.make_node("RandomUniform", [], []).SerializeToString())
    (tmp_path / "m.onnx").write_bytes(model_of(node * 10_000_000))
    assert "more nodes than the limit of 1000000" in refusal(
        "run", tmp_path / "m.onnx", "--save", tmp_path
    )


@pytest.mark.parametrize("depth", [65, 200, 5000])
def test_subgraphs_too_deep(depth, tmp_path):
    graph = b""
    for _ in range(depth):
        branch = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        attribute = field(5, branch.SerializeToString() + field(6, graph))
        graph = field(1, helper.make_node("If", [], []).SerializeToString() + attribute)
    (tmp_path / "m.onnx").write_bytes(model_of(graph))
    assert "deeper than the limit of 64" in refusal("run", tmp_path / "m.onnx", "--save", tmp_path)


def test_functions_that_double_at_each_level(tmp_path):
    def calls(name):
        return [helper.make_node(name, [a], [b], domain="local") for a, b in ("xt", "ty")]

    sets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    bodies = [[helper.make_node("Neg", ["x"], ["y"])], *(calls(f"f{i}") for i in range(40))]
    model = onnx.load(harness.save_model(tmp_path / "m.onnx", calls("f40"), [1], domains=["local"]))
    model.functions.extend(
        helper.make_function("local", f"f{i}", ["x"], ["y"], body, sets)
        for i, body in enumerate(bodies)
    )
    onnx.save(model, tmp_path / "m.onnx")
    assert "limit of 1000000" in refusal("run", tmp_path / "m.onnx", "--save", tmp_path)


def test_a_rank_too_high(model, tmp_path):
    relu = [helper.make_node("Relu", ["x"], ["y"])]
    grown = [helper.make_node("Unsqueeze", ["x", "axes"], ["y"])]
    np.save(tmp_path / "x.npy", np.ones([1] * 17))
    for flags in (
        [harness.save_model(tmp_path / "input.onnx", relu, [1] * 17)],
        [harness.save_model(tmp_path / "grown.onnx", grown, [1], {"axes": np.arange(16)})],
        [model, "--data", tmp_path / "x.npy"],
        ["op:Relu", "--shape", "x".join("1" * 17)],
    ):
        assert "limit of 16" in refusal("run", *flags, "--save", tmp_path / "out")
    harness.opscope("run", "op:Relu", "--shape", "x".join("1" * 16), "--save", tmp_path / "out")


@pytest.mark.parametrize(
    ("start", "command"),
    [
        ('{"traceEvents": [{"ph": "X", "args": ', "import deep.json -o out"),
        ('{"other": ', "import deep.json -o out"),
        ('{"nodes": ', "run deep.json --save out"),
        ('{"tables": ', "study deep.json -o out"),
        ("", "record model.onnx --data x.npy --labels deep.json -o out"),
    ],
)
def test_json_too_deep(start, command, model, tmp_path):
    (tmp_path / "deep.json").write_text(start + "[" * 50_000_000)
    np.save(tmp_path / "x.npy", np.ones((1, 32)))
    assert "256" in error_of(*command.split(), prefix=CAPS, cwd=tmp_path)


@pytest.mark.skipif("OPSCOPE_SLOW" not in os.environ, reason="unpacks 64 GiB; set OPSCOPE_SLOW")
def test_a_trace_too_long(tmp_path):
    blanks = gzip.compress(b" " * (1 << 26))
    (tmp_path / "t.json.gz").write_bytes(gzip.compress(b'{"traceEvents": [') + blanks * 2048)
    caps = (*CAPS[:2], "--cpu=600")
    assert "64 GiB" in error_of("import", tmp_path / "t.json.gz", "-o", tmp_path / "p", prefix=caps)


@pytest.mark.parametrize("op", ["Expand", "Tile", "ConstantOfShape"])
def test_a_plan_larger_than_memory(op, tmp_path):
    inputs = ["sizes"] if op == "ConstantOfShape" else ["x", "sizes"]
    nodes = [helper.make_node(op, inputs, ["t"]), helper.make_node("Add", ["t", "x"], ["y"])]
    sizes = {"sizes": np.array([1 << 22, 1 << 22])}
    model = harness.save_model(tmp_path / "m.onnx", nodes, [1, 1], sizes)
    assert "MiB of memory" in refusal("run", model, "--save", tmp_path / "out")


def test_a_newer_profile_is_refused_by_name(tmp_path):
    profile = shutil.copy(harness.ROOT / "tests/app/released/version1.opscope", tmp_path)
    harness.query(profile, "PRAGMA user_version = 99")
    for command in (["compare"], ["export", "-o", "p.html"], ["view", "--screenshot", "p.png"]):
        assert "has format version 99" in error_of(*command, profile, cwd=tmp_path)
