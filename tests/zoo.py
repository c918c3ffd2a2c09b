"""What the tests of the zoo share: its list, inputs for its models, and the checks of a file."""

import functools
from pathlib import Path
from typing import Any

import harness
import numpy as np
import onnx
import onnxruntime

Arrays = dict[str, Any]

DETECTORS = ("ssd", "yolov3", "fasterrcnn", "maskrcnn")
# The sizes of open axes. They differ from the usual ones, and from each other.
SIZES = {"batch": 2, "height": 224, "width": 192, "samples": 40, "query": 4, "document": 300}


@functools.cache
def listing() -> dict[str, tuple[int, float]]:
    """Parameters and FLOPs by name."""
    rows = [line.split() for line in harness.opscope("zoo").stdout.splitlines()[1:]]
    return {row[0].removeprefix("zoo:"): (int(row[1]), float(row[2]) * 1e6) for row in rows}


def exported(name: str, path: Path) -> onnx.ModelProto:
    harness.opscope("zoo", name, "-o", path)
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def parameters_of(model: onnx.ModelProto) -> int:
    weights = [w for w in model.graph.initializer if w.name.endswith((".weight", ".bias"))]
    return sum(int(np.prod(weight.dims)) for weight in weights)


def inputs_for(model: onnx.ModelProto, **sizes: int) -> Arrays:
    random = np.random.default_rng(0)
    inputs = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [d.dim_value or (SIZES | sizes).get(d.dim_param, 23) for d in tensor.shape.dim]
        if tensor.elem_type == onnx.TensorProto.FLOAT:
            inputs[value.name] = random.normal(size=shape).astype(np.float32)
        elif value.name in ("attention_mask", "token_type_ids"):
            inputs[value.name] = np.ones(shape, np.int64)
        else:  # few enough words for a document to hold some of its query's
            inputs[value.name] = random.integers(0, 500, shape)
    return inputs


LAYERS = {"Conv", "Gemm", "MatMul", "LSTM", "BatchNormalization", "LayerNormalization"}


def run_with_layers(model: onnx.ModelProto, inputs: Arrays) -> tuple[list[Any], Arrays]:
    """ONNX Runtime's outputs, and its result of each layer. It adds those to the model's."""
    outputs = [output.name for output in model.graph.output]
    layers = [node.output[0] for node in model.graph.node if node.op_type in LAYERS]
    added = [name for name in layers if name not in outputs]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in added)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    results = dict(zip(outputs + added, session.run(None, inputs), strict=True))
    return [results[name] for name in outputs], {
        name: results[name] for name in outputs[:1] + layers
    }


def assert_normal_range(layers: Arrays) -> None:
    for name, values in layers.items():
        sizes = abs(values)
        assert 0.02 < np.sqrt(np.square(values).mean()) < 50, name
        assert sizes.max() < 1000, name
        assert not ((sizes > 0) & (sizes < np.finfo(np.float32).tiny)).any(), name


def assert_same_detections(found: list[Any], expected: list[Any], pixels: float) -> None:
    """Boxes, scores, labels and more. Scores that nearly tie may change places."""
    assert [array.shape for array in found] == [array.shape for array in expected]
    distances = abs(found[0][:, None] - expected[0][None]).max(axis=2)
    distances[found[2][:, None] != expected[2][None]] = np.inf
    partners = distances.argmin(axis=0)
    assert sorted(partners) == list(range(len(partners)))
    assert distances.min(axis=0).max() < pixels
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        np.testing.assert_allclose(ours[partners], theirs, atol=1e-3)


def check(name: str, folder: Path, builds: list[str], **sizes: int) -> None:
    """The file is valid and of the listed size, and ONNX Runtime computes from it what we do."""
    path = folder / "zoo.onnx"
    model = exported(name, path)
    path.unlink()
    assert parameters_of(model) == listing()[name][0]
    inputs = inputs_for(model, **sizes)
    expected, layers = run_with_layers(model, inputs)
    del model
    assert_normal_range(layers)
    del layers
    dense = 1 if name in DETECTORS else len(expected)
    for build in builds:
        outputs = harness.run(f"zoo:{name}", inputs, folder, "--build", build, "--threads", 1)
        error = harness.relative_error(outputs[:dense], expected[:dense])
        print(f"{name} {build}: {error:.1e}")
        assert error < 1e-4, build
        if name in DETECTORS:
            assert 5 <= len(expected[1]) / len(expected[0]) <= 100
            assert_same_detections(outputs[1:], expected[1:], pixels=0.05)
