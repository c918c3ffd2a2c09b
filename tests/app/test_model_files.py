"""Which files a model may draw on, and that another runtime gets any file."""

import json
import sys

import harness
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


def external_model(path, location="weights"):
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    harness.small_model(path, save_as_external_data=True, location=location, size_threshold=0)
    return path.parent / location


def link_away(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)
    path.symlink_to(target)
    return target


def assert_runs(model, folder):
    inputs = {"x": np.ones((1, 32), "f")}
    expected = harness.oracle(harness.small_model(folder / "whole.onnx"), inputs)
    assert harness.relative_error(harness.run(model, inputs, folder), expected) < 1e-5


def assert_refused(model, folder):
    for command in ("run", "--save"), ("extract", "--node", "first", "-o"), ("record", "-o"):
        message = harness.error_of(command[0], model, *command[1:], folder / "result")
        assert "outside the model's folder" in message
        assert not (folder / "result").exists()


@pytest.mark.parametrize("place", ["weights", "model-2/weights", "blobs/weights"])
def test_a_link_out_of_the_folder_is_refused(place, tmp_path):
    model = tmp_path / "model/m.onnx"
    link_away(external_model(model), tmp_path / place)
    assert_refused(model, tmp_path)


def test_a_linked_folder_and_a_chain_of_links_are_refused(tmp_path):
    model = tmp_path / "a/m.onnx"
    link_away(external_model(model, "parts/weights").parent, tmp_path / "elsewhere")
    assert_refused(model, tmp_path)
    model = tmp_path / "b/m.onnx"
    link_away(link_away(external_model(model), tmp_path / "b/next"), tmp_path / "last")
    assert_refused(model, tmp_path)


def test_links_within_the_folder_and_to_it_are_followed(tmp_path):
    model = tmp_path / "model/m.onnx"
    link_away(external_model(model), tmp_path / "model/store/weights")
    (tmp_path / "latest").symlink_to("model")
    assert_runs(tmp_path / "latest/m.onnx", tmp_path)
    harness.opscope("run", "m.onnx", "--save", tmp_path / "here", cwd=model.parent)


def test_a_linked_model_may_have_its_weights_beside_the_real_file(tmp_path):
    model = tmp_path / "links/m.onnx"
    link_away(external_model(model), tmp_path / "real/weights")
    link_away(model, tmp_path / "real/m.onnx")
    assert_runs(model, tmp_path)


def test_a_model_hubs_cache_is_followed_and_no_further(tmp_path):
    repository = tmp_path / "hub/models--owner--name"
    model = repository / "snapshots/0a1b/onnx/m.onnx"
    blob = link_away(external_model(model), repository / "blobs/77")
    assert_runs(model, tmp_path)
    link_away(model, repository / "blobs/55")
    shared = link_away(blob, tmp_path / "hub/blobs/9f/9f00")
    assert_runs(model, tmp_path)
    link_away(shared, tmp_path / "hub/models--owner--private/blobs/11")
    assert_refused(model, tmp_path)


def test_an_mxnet_symbols_weights_are_not_followed_out_either(tmp_path):
    (tmp_path / "model").mkdir()
    symbol = tmp_path / "model/net-symbol.json"
    nodes = [
        {"op": "null", "name": "x", "inputs": []},
        {"op": "relu", "name": "first", "inputs": [[0, 0, 0]]},
    ]
    symbol.write_text(json.dumps({"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}))
    (tmp_path / "other").write_bytes(b"anything")
    (tmp_path / "model/net-0000.params").symlink_to(tmp_path / "other")
    assert_refused(symbol, tmp_path)


def newer_opset(model):
    model.opset_import[0].version = 99


def newer_function(model):
    body = [helper.make_node("Novel", ["a"], ["b"])]
    sets = [helper.make_opsetid("", 99)]
    model.functions.append(helper.make_function("local", "Call", ["a"], ["b"], body, sets))
    model.graph.node[1].domain, model.graph.node[1].op_type = "local", "Call"


def unknown_operator(model):
    model.graph.node[1].domain = "com.example"


def unknown_attributes(model):
    value = TensorProto(data_type=99, dims=[1], raw_data=b"x")
    added = {"novel": value, "graphs": [model.graph], "type": model.graph.input[0].type}
    model.graph.node[1].attribute.extend([helper.make_attribute(*each) for each in added.items()])


def unknown_type(model):
    model.graph.initializer[0].data_type = 99


def repeated_weights(model):
    model.graph.initializer.append(numpy_helper.from_array(np.ones(16, "f"), "bias"))


@pytest.mark.parametrize(
    "change",
    [
        newer_opset,
        newer_function,
        unknown_operator,
        unknown_attributes,
        unknown_type,
        repeated_weights,
    ],
)
def test_a_worker_gets_a_model_that_the_engine_refuses(change, tmp_path):
    model = onnx.load(harness.small_model(tmp_path / "m.onnx"))
    model.graph.input[0].type.tensor_type.shape.dim.insert(1, onnx.TensorShapeProto.Dimension())
    change(model)
    onnx.save(model, tmp_path / "m.onnx")
    harness.error_of("run", tmp_path / "m.onnx", "--save", tmp_path / "out")
    worker = (
        f"worker={sys.executable} {harness.ROOT / 'tests/app/mock_worker.py'} {tmp_path}/log a 1000"
    )
    profile = tmp_path / "p.opscope"
    harness.opscope(
        "record", tmp_path / "m.onnx", "--build", worker, "--seconds", 0.01, "-o", profile
    )
    assert harness.report(profile)["cases"][0]["shapes"] == {"x": [1, 128, 32]}


def test_onnx_runtime_records_what_only_it_can_run(tmp_path):
    model = onnx.load(harness.small_model(tmp_path / "m.onnx"))
    model.graph.node[1].domain, model.graph.node[1].op_type = "ai.onnx.ml", "Normalizer"
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    model.graph.node.reverse()
    repeated_weights(model)
    onnx.save(model, tmp_path / "m.onnx")
    build = ("--build", f"runtime=onnxruntime,python={sys.executable}")
    harness.opscope("record", tmp_path / "m.onnx", *build, "--seconds", 0.01, "-o", tmp_path / "p")
    operators = harness.report(tmp_path / "p")["builds"][0]["operators"]
    assert {op["name"] for op in operators} == {"first", "relu", "second"}
