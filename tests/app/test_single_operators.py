"""`op:TYPE`, against NumPy and ONNX Runtime, and `extract`."""

import harness
import numpy as np
import onnx
import pytest
from onnx import helper


def words(shapes, attributes=""):
    flags = [("--shape", shape) for shape in shapes.split()]
    flags += [("--attr", attribute) for attribute in attributes.split()]
    return [word for flag in flags for word in flag]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=0)


FORMULAS = [
    ("Transpose", "x=2x3x4", "perm=1,0,2", lambda x: x.transpose(1, 0, 2)),
    ("Expand", "x=2x1x4", "shape=(2,3,4)", lambda x: np.broadcast_to(x, (2, 3, 4))),
    ("broadcast_axis", "x=1x3x1", "axis=0,2 size=2,4", lambda x: np.broadcast_to(x, (2, 3, 4))),
    ("Reshape", "x=2x3x4", "shape=-1,4", lambda x: x.reshape(6, 4)),
    ("mxnet.Reshape", "x=2x3x4", "shape=(-3,0)", lambda x: x.reshape(6, 4)),
    ("ReduceSum", "x=2x3x4", "axes=1 keepdims=false", lambda x: x.sum(axis=1)),
    ("LeakyRelu", "x=2x3x4", "alpha=2", lambda x: np.where(x < 0, 2 * x, x)),
    ("Clip", "x=2x3x4", "max=0.5", lambda x: np.minimum(x, 0.5)),
    ("Softmax", "x=2x3x4", "axis=0", softmax),
    ("Slice", "x=2x3x4", "starts=1 ends=3 axes=-1", lambda x: x[..., 1:3]),
    ("Cast", "x=2x3x4", "to=f16", lambda x: x.astype(np.float16)),
]


@pytest.mark.parametrize(("op", "shape", "attributes", "formula"), FORMULAS)
def test_an_operator_computes_its_formula(op, shape, attributes, formula, tmp_path):
    sizes = [int(size) for size in shape[2:].split("x")]
    x = np.random.default_rng(0).normal(size=sizes).astype(np.float32)
    [result] = harness.run(f"op:{op}", {"x": x}, tmp_path, *words(shape, attributes))
    np.testing.assert_allclose(result, formula(x), rtol=1e-6, atol=1e-6, strict=True)


def test_weights_are_constant_and_a_sweep_opens_the_batch(tmp_path):
    profile = tmp_path / "p.opscope"
    flags = [*words("X=1x4x8x8 W=6x4x3x3 B=6", "pads=1,1,1,1"), "--dim", "batch=2,3"]
    builds = ["--build", "default", "--build", "quant=shifted"]
    harness.opscope("record", "op:Conv", *flags, *builds, "--seconds", 0.1, "-o", profile)
    report = harness.report(profile)
    assert [case["shapes"] for case in report["cases"]] == [{"X": [n, 4, 8, 8]} for n in (2, 3)]
    assert report["cases"][0]["label"] == "W=6x4x3x3 B=6 pads=1,1,1,1"
    [conv] = [op for op in report["builds"][3]["operators"] if op["type"] == "QConv"]
    assert conv["flops"] == 2 * 3 * 6 * 8 * 8 * 4 * 9
    assert report["builds"][3]["largest_tensor"]["share_of_int32"] == 3 * 6 * 64 / (2**31 - 1)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "cause"),
    [
        ("Relo", "4", "", "did you mean op:Relu"),
        ("Relu", "", "", "needs the shape of its input"),
        ("Relu", "4x0", "", "'0' is not a positive size"),
        ("Relu", "x=f17:4", "", "'f17' is not an element type"),
        ("Conv", "1x3x8x8", "", "needs 2 inputs (X, W, B)"),
        ("Softmax", "4", "axes=0", "has no attribute 'axes'; it has: axis"),
        ("Softmax", "4", "axis", "write KEY=VALUE"),
        ("Softmax", "4", "axis=0.5", "takes whole numbers"),
        ("Softmax", "4", "axis=0 axis=0", "twice"),
        ("Softmax", "4", "axis=3", "axis 3 is out of range"),
        ("Add", "2x3 4x3", "", "do not broadcast"),
        ("_backward_BatchNorm", "2x3", "use_global_stats=0", "use_global_stats=True"),
    ],
)
def test_mistakes_are_explained(op, shapes, attributes, cause, tmp_path):
    flags = words(shapes, attributes)
    assert cause in harness.error_of("record", f"op:{op}", *flags, "-o", tmp_path / "p")
    assert not list(tmp_path.iterdir())


def extracted(model, folder, *flags):
    path = folder / "part.onnx"
    done = harness.opscope("extract", model, *flags, "-o", path, "--save", folder / "read")
    count = len(list((folder / "read").iterdir()))
    tensors = [onnx.load_tensor(folder / "read" / f"input_{i}.pb") for i in range(count)]
    onnx.checker.check_model(path)
    return path, {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}, done


def test_an_extract_gives_what_its_nodes_gave_in_the_model(model, tmp_path):
    x = np.random.default_rng(0).normal(size=(5, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    flags = ("--data", tmp_path / "x.npy", "--node", "relu", "sec*")
    part, read, _ = extracted(model, tmp_path, *flags)
    graph = onnx.load(part).graph
    assert [node.name for node in graph.node] == ["relu", "second"]
    assert {weights.name for weights in graph.initializer} == {"w2", "bias"}
    assert {name: array.shape for name, array in read.items()} == {"a": (5, 48)}
    assert (
        harness.relative_error(harness.oracle(part, read), harness.oracle(model, {"x": x})) < 1e-6
    )


def test_an_extract_keeps_shapes_that_were_computed_and_whole_branches(tmp_path):
    def branch(op):
        output = helper.make_tensor_value_info(op, onnx.TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(op, ["flat"], [op])], op, [], [output])

    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("ReduceProd", ["shape"], ["count"]),
        helper.make_node("ReduceMax", ["x"], ["top"], keepdims=0),
        helper.make_node("Greater", ["top", "zero"], ["positive"]),
        helper.make_node("Reshape", ["x", "count"], ["flat"], "flatten"),
        helper.make_node(
            "If", ["positive"], ["y"], then_branch=branch("Neg"), else_branch=branch("Abs")
        ),
    ]
    model = harness.save_model(tmp_path / "m.onnx", nodes, [3, 4], {"zero": np.float32(0)})
    part, read, _ = extracted(model, tmp_path, "--node", "flatten", "--node", "#5")
    assert list(read) == ["x"]
    np.testing.assert_array_equal(harness.oracle(part, read)[0], -read["x"].ravel())


def test_an_extract_of_mxnet_keeps_its_seeded_weights(tmp_path):
    flags = words("data=2x8", "num_hidden=3")
    part, read, _ = extracted("op:FullyConnected", tmp_path, *flags, "--node", "*")
    weights = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(part).graph.initializer}
    expected = read["data"] @ weights["weight"].T + weights["bias"]
    assert harness.relative_error(harness.run(part, read, tmp_path), [expected]) < 1e-6


def test_extract_refuses_unknown_nodes_and_its_own_model(model, tmp_path):
    before = model.read_bytes()
    out = tmp_path / "part.onnx"
    assert "did you mean 'relu'" in harness.error_of("extract", model, "--node", "rleu", "-o", out)
    assert "also an input" in harness.error_of(
        "extract", model, "--node", "relu", "-o", model, "--force"
    )
    assert model.read_bytes() == before
    assert not out.exists()
