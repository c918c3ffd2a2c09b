"""Small ONNX graphs, and their comparison with ONNX Runtime."""

import harness
import numpy as np
import onnx
from onnx import helper, numpy_helper


def floats(random, *shape):
    return random.normal(size=shape).astype(np.float32)


def declare(name, array):
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


def graph(nodes, inputs, outputs, constants=None):
    """`inputs` holds declarations, or arrays by name."""
    if isinstance(inputs, dict):
        inputs = [declare(name, array) for name, array in inputs.items()]
    weights = [numpy_helper.from_array(np.asarray(a), n) for n, a in (constants or {}).items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "test", inputs, outputs, weights)


def save(folder, nodes, inputs, outputs, constants=None, opset=22, functions=()):
    sets = [("", opset), ("com.microsoft", 1), ("local", 1)]
    model = helper.make_model(
        graph(nodes, inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*entry) for entry in sets],
        ir_version=10,
        functions=functions,
    )
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def save_node(folder, op, arrays, outputs=1, fed=1, opset=22, **attributes):
    """The first `fed` arrays are inputs, and the rest are weights. None leaves one out."""
    names = ["" if array is None else f"in{i}" for i, array in enumerate(arrays)]
    given = [(name, np.asarray(a)) for name, a in zip(names, arrays, strict=True) if name]
    results = [f"out{i}" for i in range(outputs)]
    domain, _, op = op.rpartition(".")
    node = helper.make_node(op, names, results, "tested", domain=domain, **attributes)
    inputs = dict(given[:fed])
    return save(folder, [node], inputs, results, dict(given[fed:]), opset), inputs


def builds():
    backends = harness.backends()
    return ["default", f"backend={backends[-1]},index=32,fusion=off"]


def assert_close(outputs, expected, tolerance):
    """Floats within `tolerance` of the largest expected magnitude, and the rest equal."""
    for actual, wanted in zip(outputs, expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            largest = abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(actual, wanted)


def check(model, inputs, tolerance=1e-5, expected=None):
    expected = harness.oracle(model, inputs) if expected is None else expected
    for build in builds():
        assert_close(
            harness.run(model, inputs, model.parent, "--build", build), expected, tolerance
        )


def check_node(folder, op, arrays, tolerance=1e-5, **options):
    check(*save_node(folder, op, arrays, **options), tolerance)


def recorded(model, inputs, *flags):
    """The report of a short recording of two builds."""
    np.savez(model.parent / "inputs.npz", **inputs)
    data = ("--data", model.parent / "inputs.npz", "--seconds", 0.01, "--force")
    harness.opscope("record", model, *data, *flags, "-o", model.parent / "p.opscope")
    return harness.report(model.parent / "p.opscope")


def operators(model, inputs, build="default"):
    """The type and the implementation of each operator that ran."""
    recorded(model, inputs, "--build", build)
    return harness.query(model.parent / "p.opscope", "SELECT type, implementation FROM operators")
