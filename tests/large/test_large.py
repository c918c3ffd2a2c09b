"""Tensors of more than 2^31 elements. Each model makes its own, and gives out a few values."""

import resource

import harness
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

ROWS, COLUMNS = 2**16 + 5, 2**15 + 3
BOUNDARY_ROW = 2**31 // COLUMNS
GIB = 2**30


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], output, **attributes)


def vectors(dtype):
    """Their sum is the large matrix. Its one 255 is in its last row."""
    random = np.random.default_rng(0)
    down = random.integers(0, 100, (ROWS, 1)).astype(dtype)
    across = random.integers(0, 100, (1, COLUMNS)).astype(dtype)
    down[-1], across[0, -7] = 128, 127
    return {"down": down, "across": across}


DOWN, ACROSS = vectors(np.uint8).values()
# Rows on both sides of the boundary, and both ends.
PICKS = np.array([0, BOUNDARY_ROW - 1, BOUNDARY_ROW, BOUNDARY_ROW + 1, ROWS - 1])
PICKED = DOWN[PICKS] + ACROSS
SUM = node("Add", "down across", "large")
PICK = node("Gather", "large picks", "y")
SEVEN = numpy_helper.from_array(np.array([7], np.uint8))
WEIGHTS = np.random.default_rng(1).integers(-1, 2, (COLUMNS, 2)).astype(np.float32)
CONSTANTS = {
    "picks": PICKS,
    "shape": [ROWS, COLUMNS],
    "flat_shape": [-1],
    "edge": [2**31 - 2, 2**31 - 1, 2**31, 2**31 + 1, ROWS * COLUMNS - 1],
    "last_columns": [COLUMNS - 2, COLUMNS - 1],
    "one": [1],
    "end": [ROWS],
    "weights": WEIGHTS,
}
EDGE = np.unravel_index(CONSTANTS["edge"], (ROWS, COLUMNS))

CASES = {
    "fill": (
        [node("ConstantOfShape", "shape", "large", value=SEVEN), PICK],
        np.full_like(PICKED, 7),
    ),
    "expand": ([node("Expand", "down shape", "large"), PICK], DOWN[PICKS] + 0 * ACROSS),
    "broadcast": ([SUM, PICK], PICKED),
    "transpose": (
        [SUM, node("Transpose", "large", "turned"), node("Gather", "turned last_columns", "y")],
        (DOWN + ACROSS[:, -2:]).T,
    ),
    "gather": (
        [SUM, node("Reshape", "large flat_shape", "flat"), node("Gather", "flat edge", "y")],
        DOWN[EDGE[0], 0] + ACROSS[0, EDGE[1]],
    ),
    "slice": (
        [SUM, node("Slice", "large one end", "rest"), node("Gather", "rest last_picks", "y")],
        DOWN[[-2, -1]] + ACROSS,
    ),
    "concat": (
        [SUM, node("Concat", "across large", "joined", axis=0), node("Gather", "joined end", "y")],
        PICKED[-1:],
    ),
    "reduce": ([SUM, node("ReduceMax", "large one", "y")], DOWN + np.uint8(127)),
    "reduce_all": ([SUM, node("ReduceMax", "large", "y")], np.array([[255]], np.uint8)),
    "argmax": (
        [SUM, node("Reshape", "large flat_shape", "flat"), node("ArgMax", "flat", "y")],
        np.array([ROWS * COLUMNS - 7]),
    ),
}


def model_of(folder, nodes, dtype):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    constants = CONSTANTS | {"last_picks": [-2, -1]}
    graph = helper.make_graph(
        nodes,
        "large",
        [helper.make_tensor_value_info(k, kind, v.shape) for k, v in vectors(dtype).items()],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    path = folder / "large.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
    return path


def check(folder, nodes, expected, build, dtype=np.uint8):
    model = model_of(folder, nodes, dtype)
    [result] = harness.run(model, vectors(dtype), folder, "--build", build)
    np.testing.assert_array_equal(result, expected, strict=True)
    assert 2 * GIB < 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 20 * GIB

    # With too little address space for the tensor, so that allocating it would end otherwise.
    script = f'ulimit -v {2 * GIB // 1024}; exec "$@"'
    command = ("run", model, "--build", f"{build},index=32,threads=1", "--save", folder / "none")
    message = harness.error_of(*command, prefix=("sh", "-c", script, "sh"))
    assert f"tensor 'large' ({'u8' if dtype == np.uint8 else 'f32'} {ROWS}x{COLUMNS})" in message
    assert "index=64" in message


@pytest.mark.parametrize("name", CASES)
def test_values_past_the_boundary(name, tmp_path):
    check(tmp_path, *CASES[name], "broadcast=tuned")


@pytest.mark.parametrize("name", ["expand", "broadcast"])
def test_naive_broadcasts(name, tmp_path):
    check(tmp_path, *CASES[name], "broadcast=naive")


@pytest.mark.parametrize("backend", harness.backends())
def test_product(backend, tmp_path):
    """Every partial sum is a whole number under 2^24, and so exact in f32."""
    expected = DOWN * WEIGHTS.sum(axis=0) + ACROSS @ WEIGHTS
    nodes = [SUM, node("MatMul", "large weights", "y")]
    check(tmp_path, nodes, expected, f"backend={backend}", np.float32)
