"""f64 operators compute in f64: against ONNX's reference in NumPy, or plain definitions."""

import harness
import numpy as np
import onnx
import pytest
from graphs import assert_close, save, save_node
from onnx.reference import ReferenceEvaluator

RANDOM = np.random.default_rng(5)


def reals(*shape):
    return RANDOM.normal(size=shape)


def layer(gates, directions=1):
    return [reals(4, 2, 3), *(reals(directions, gates * 5, n) for n in (3, 5))]


IMAGE = reals(2, 4, 7, 6)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
CASES = [
    ("Conv", [IMAGE, reals(6, 2, 3, 2), reals(6)], {"group": 2, **WINDOW}),
    ("Conv", [reals(1, 2, 9), reals(3, 2, 3)], {"dilations": [2]}),
    ("Conv", [reals(2, 2, 3, 4, 5), reals(3, 2, 2, 3, 3)], {"pads": [1] * 6}),
    ("ConvTranspose", [IMAGE, reals(4, 3, 3, 2), reals(3)], WINDOW),
    ("Col2Im", [reals(2, 8, 12), np.array([4, 5]), np.array([2, 2])], {}),
    ("MaxPool", [IMAGE], WINDOW),
    ("MaxPool", [1 + IMAGE * 1e-10], {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ("AveragePool", [IMAGE], WINDOW),
    ("AveragePool", [IMAGE], {"count_include_pad": 1, **WINDOW}),
    ("LpPool", [IMAGE], {"p": 3, "kernel_shape": [2, 3]}),
    ("GlobalAveragePool", [IMAGE], {}),
    ("RNN", [*layer(1), reals(1, 10)], {"hidden_size": 5}),
    ("GRU", [*layer(3), reals(1, 30)], {"hidden_size": 5}),
    ("GRU", [*layer(3), reals(1, 30)], {"hidden_size": 5, "linear_before_reset": 1}),
    ("LSTM", [*layer(4), reals(1, 40), None, *reals(2, 1, 2, 5), reals(1, 15)], {"hidden_size": 5}),
    ("Resize", [IMAGE, None, None, np.array([2, 4, 10, 11])], {"mode": "linear"}),
    ("Attention", [reals(2, 2, 3, 7), reals(2, 2, 4, 7), reals(2, 2, 4, 5)], {"opset": 23}),
]


def run_exactly(model, inputs, expected):
    """f32 arithmetic anywhere would leave errors of 1e-8 or more."""
    for build in ("default", "index=32,mode=eager"):
        assert_close(harness.run(model, inputs, model.parent, "--build", build), expected, 1e-13)


@pytest.mark.parametrize(("op", "arrays", "options"), CASES, ids=[case[0] for case in CASES])
def test_against_the_reference(op, arrays, options, tmp_path):
    model, inputs = save_node(tmp_path, op, arrays, **options)
    run_exactly(model, inputs, ReferenceEvaluator(onnx.load(model)).run(None, inputs))


def test_the_positions_of_maxima_that_f32_cannot_tell_apart(tmp_path):
    x = 1 + reals(1, 1, 12) * 1e-10
    model, inputs = save_node(tmp_path, "MaxPool", [x], 2, kernel_shape=[4], strides=[4])
    windows = x.reshape(1, 1, 3, 4)
    run_exactly(model, inputs, [windows.max(-1), windows.argmax(-1) + np.array([0, 4, 8])])


def test_local_response(tmp_path):
    model, inputs = save_node(tmp_path, "LRN", [IMAGE], size=3, alpha=0.5)
    squares = np.pad(IMAGE**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    sums = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    run_exactly(model, inputs, [IMAGE / (1 + 0.5 / 3 * sums) ** 0.75])


def test_cubic_resizing(tmp_path):
    """By Keys' kernel, since ONNX's reference has its weights in f32."""
    row = reals(7)
    model, inputs = save_node(tmp_path, "Resize", [row, None, None, np.array([10])], mode="cubic")
    distance = abs((np.arange(10)[:, None] + 0.5) * 0.7 - 0.5 - np.arange(-2, 9))
    near, far = (
        np.polyval([1.25, -2.25, 0, 1], distance),
        np.polyval([-0.75, 3.75, -6, 3], distance),
    )
    weights = np.select([distance <= 1, distance < 2], [near, far])
    run_exactly(model, inputs, [weights @ np.pad(row, 2, "edge")])


def slope(y, x):
    """Linear interpolation of this plane is exact."""
    return 0.1 + np.pi * y - np.e * x


PLANE = slope(*np.mgrid[:9, :8])[None, None]


def test_sampling_on_a_grid(tmp_path):
    grid = RANDOM.uniform(-1, 1, (1, 3, 4, 2))
    model, inputs = save_node(tmp_path, "GridSample", [PLANE, grid], align_corners=1)
    run_exactly(model, inputs, [slope((grid[..., 1] + 1) * 4, (grid[..., 0] + 1) * 3.5)[None]])


def test_deformable_convolution(tmp_path):
    offsets = RANDOM.uniform(0, 1, (1, 2, 9, 8))
    offsets[:, 0, -1] = offsets[:, 1, :, -1] = 0
    model, inputs = save_node(tmp_path, "DeformConv", [PLANE, np.full((1,) * 4, 0.7), offsets])
    run_exactly(model, inputs, [0.7 * slope(*(np.mgrid[:9, :8] + offsets[0]))[None, None]])


def test_regions(tmp_path):
    left, top, right, bottom = box = np.array([1.1, 1.7, 6.3, 7.9])
    model, inputs = save_node(tmp_path, "RoiAlign", [PLANE, box[None], np.array([0])])
    middle = slope((top + bottom - 1) / 2, (left + right - 1) / 2)
    run_exactly(model, inputs, [np.full((1,) * 4, middle)])
    regions = np.array([[0.0, 1, 2, 5, 6]])
    model, inputs = save_node(tmp_path, "MaxRoiPool", [PLANE, regions], pooled_shape=[1, 1])
    run_exactly(model, inputs, [np.full((1,) * 4, slope(6, 1))])


def test_training_refuses_what_it_would_round_to_f32(tmp_path):
    x = np.ones((2, 3))
    nodes = [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])]
    model = save(tmp_path, nodes, {"x": x}, ["y"], {"w": np.ones((3, 4))})
    train = ("run", model, "--train", "--save", tmp_path / "out")
    assert "the weight 'w' is f64" in harness.error_of(*train)
    assert "the input 'x' is f64" in harness.error_of(
        *train, "--freeze", "w", "--input-gradients", "on"
    )
