"""Seeded shapes and attributes, empty tensors and odd strides included, against ONNX Runtime."""

import harness
import numpy as np
import pytest
from graphs import assert_close, check, check_node, floats, save, save_node
from onnx import helper


@pytest.fixture(params=range(10))
def random(request):
    return np.random.default_rng(request.param)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def some_shape(random, rank, least=0):
    return [pick(random, least, 1, 2, 3, 5, 7, 9, 17) for _ in range(rank)]


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers(op, random, tmp_path):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    steps, batch, size, width = some_shape(random, 4, least=4)
    direction = pick(random, "forward", "reverse", "bidirectional")
    passes = 1 + (direction == "bidirectional")
    optional = [
        floats(random, passes, 2 * gates * width),
        random.integers(0, steps + 1, batch).astype(np.int32),
        floats(random, passes, batch, width),
        *[floats(random, passes, batch, width), floats(random, passes, 3 * width)][
            : 2 * (gates == 4)
        ],
    ]
    weights = [floats(random, passes, gates * width, depth) / 3 for depth in (size, width)]
    arrays = [
        floats(random, steps, batch, size),
        *weights,
        *(pick(random, a, a, None) for a in optional),
    ]
    own = {"GRU": "linear_before_reset", "LSTM": "input_forget"}
    attributes = {own[op]: pick(random, 0, 1)} if op in own else {}
    options = {"outputs": 2 + (gates == 4), "fed": pick(random, 1, 9), "direction": direction}
    check_node(tmp_path, op, arrays, hidden_size=width, **options, **attributes)


def test_transposed_convolution(random, tmp_path):
    rank, groups = pick(random, 1, 2, 3), pick(random, 1, 2, 3)
    strides = random.integers(1, 4, rank)
    arrays = [
        floats(random, 2, 2 * groups, *random.integers(3, 7, rank)),
        floats(random, 2 * groups, 3, *random.integers(1, 4, rank)),
        floats(random, 3 * groups),
    ]
    attributes = {
        "strides": strides,
        "dilations": random.integers(1, 3, rank),
        "pads": random.integers(0, 2, 2 * rank),
        "output_padding": random.integers(0, strides),
    }
    check_node(tmp_path, "ConvTranspose", arrays, group=groups, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_after_a_convolution(mode, random, tmp_path):
    mapping = pick(random, "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    rounding = pick(random, "floor", "round_prefer_floor")
    attributes = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["image"]),
        helper.make_node("Resize", ["image", "", "", "sizes"], ["y"], mode=mode, **attributes),
    ]
    inputs = {"x": floats(random, 2, 3, 8, 4)}
    constants = {"w": floats(random, 11, 3, 1, 1), "sizes": [2, 11, *some_shape(random, 2, 16)]}
    check(save(tmp_path, nodes, inputs, ["y"], constants), inputs)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_early_resizing(op, opset, mode, tmp_path):
    x = floats(np.random.default_rng(0), 1, 2, 5, 6)
    scales = np.array([1, 1, 2.5, 0.5 if op == "Resize" else 2], np.float32)
    arrays, attributes = ([x], {"scales": scales.tolist()}) if opset == 7 else ([x, scales], {})
    check_node(tmp_path, op, arrays, opset=opset, mode=mode, **attributes)


def test_grid_sampling(random, tmp_path):
    arrays = [floats(random, 2, 3, 5, 6), floats(random, 2, 4, 7, 2) * 1.5]
    attributes = {
        "mode": pick(random, "linear", "nearest", "cubic"),
        "padding_mode": pick(random, "zeros", "border", "reflection"),
        "align_corners": pick(random, 0, 1),
    }
    check_node(tmp_path, "GridSample", arrays, fed=2, **attributes)


def test_region_pooling(random, tmp_path):
    image = floats(random, 2, 11, 9, 13)
    corners = np.sort(random.uniform(-2, 28, (6, 2, 2)), axis=1).reshape(6, 4).astype(np.float32)
    samples = random.integers(0, 2, 6)
    attributes = {"output_height": 3, "output_width": 2, "sampling_ratio": pick(random, 0, 2)}
    options = {"fed": 3, "spatial_scale": 0.5}
    check_node(
        tmp_path,
        "RoiAlign",
        [image, corners, samples],
        opset=pick(random, 10, 16),
        **options,
        **attributes,
    )
    far_outside = [image, corners * 8 - 40, samples]
    mode = pick(random, "avg", "max")
    check_node(tmp_path, "RoiAlign", far_outside, opset=16, mode=mode, **options, **attributes)
    regions = np.column_stack([samples, corners]).astype(np.float32)
    check_node(tmp_path, "MaxRoiPool", [image, regions], opset=16, pooled_shape=[3, 2], **options)


def test_suppression(random, tmp_path):
    boxes = random.uniform(0, 1, (2, 60, 4)).astype(np.float32)
    arrays = [
        boxes,
        floats(random, 2, 3, 60),
        [pick(random, 0, 5, 99)],
        np.float32([0.3]),
        np.float32([-1]),
    ]
    check_node(tmp_path, "NonMaxSuppression", arrays, fed=2, center_point_box=pick(random, 0, 1))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding(mode, random, tmp_path):
    x = floats(random, *random.integers(4, 8, 3))
    pads = random.integers(0, 4, 6)
    model, inputs = save_node(tmp_path, "Pad", [x, pads], mode=mode)
    check(model, inputs, 0, [np.pad(x, pads.reshape(2, 3).T, mode)])


def test_walking_an_axis(random, tmp_path):
    dtype = pick(random, np.float32, np.float64, np.int32)
    axis = pick(random, 0, 1, -1)
    shape = some_shape(random, 3)
    shape[axis] += 3
    x = random.integers(-4, 5, shape).astype(dtype)  # with many ties
    flags = [pick(random, 0, 1) for _ in range(2)]
    check_node(tmp_path, "TopK", [x, [3]], outputs=2, axis=axis, largest=flags[0])
    check_node(tmp_path, "CumSum", [x, axis], exclusive=flags[0], reverse=flags[1])
    if x.size:
        check_node(
            tmp_path, "ArgMin", [x], axis=axis, keepdims=flags[0], select_last_index=flags[1]
        )
    check_node(tmp_path, "Tile", [x, random.integers(0, 3, 3)])
    check_node(
        tmp_path, "Unique", [np.append(x, dtype(1)).astype(np.float32)], outputs=4, sorted=flags[0]
    )
    check_node(tmp_path, "NonZero", [x.astype(np.float32)])


def test_scattering(random, tmp_path):
    x = floats(random, 5, 3, 7)
    reduction = pick(random, "add", "mul", "max", "min")
    indices = random.integers(-3, 3, (pick(random, 0, 4), 9, 7))
    arrays = [x, indices, floats(random, *indices.shape)]
    check_node(tmp_path, "ScatterElements", arrays, fed=3, axis=1, reduction=reduction)
    tuples = random.integers(0, 3, (6, 2))
    check_node(tmp_path, "ScatterND", [x, tuples, floats(random, 6, 7)], fed=3, reduction=reduction)


@pytest.mark.parametrize(
    "equation",
    ["ij,jk,kl->li", "bhqd,bhkd->bhqk", "...ij,...j", "ii->i", "iji,j", "i,j->ji", "ab...,b->...a"],
)
def test_einsum(equation, tmp_path):
    random = np.random.default_rng(0)
    terms = equation.split("->")[0].replace("...", "YZ").split(",")
    arrays = [floats(random, *(ord(letter) % 4 + 2 for letter in term)) for term in terms]
    model, inputs = save_node(tmp_path, "Einsum", arrays, fed=3, equation=equation)
    check(model, inputs, expected=[np.asarray(np.einsum(equation, *arrays))])


@pytest.mark.parametrize("length", [1, 2, 7, 64, 400])
def test_fourier_transforms(length, tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 90, 3, 2))
    exact = np.fft.fft(x @ [1, 1j], length, axis=1)
    model, inputs = save_node(tmp_path, "DFT", [x, length, 1])
    check(model, inputs, 1e-13, [np.stack([exact.real, exact.imag], axis=-1)])


@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize("length", [7, 16, 20])
def test_a_real_signal_has_exactly_real_bins(length, onesided, tmp_path):
    x = np.random.default_rng(0).normal(size=(30, length, 1))
    model, inputs = save_node(tmp_path, "DFT", [x, length, 1], onesided=onesided)
    result = harness.run(model, inputs, tmp_path)[0][:, : length // 2 + 1]
    np.testing.assert_array_equal(result[..., 1] == 0, np.fft.rfft(x[..., 0]).imag == 0)


@pytest.mark.parametrize(
    "op", ["Cos", "Elu", "Log", "Mish", "Selu", "Sin", "Softplus", "Softsign", "LogSoftmax"]
)
def test_vectorised_functions_match_their_plain_forms(op, tmp_path):
    random = np.random.default_rng(0)
    x = floats(random, 5, 203) * np.float32([[1e-4], [1], [30], [1e3], [1e6]])
    x[1, :5] = [0, np.inf, -np.inf, np.nan, 1e-41] if op != "LogSoftmax" else 0
    model, inputs = save_node(tmp_path, op, [x.astype(np.float64)])
    plain = harness.run(model, inputs, tmp_path)[0]
    tuned = harness.run(*save_node(tmp_path, op, [x]), tmp_path)[0]
    np.testing.assert_allclose(tuned, plain, rtol=1e-5, atol=2e-7)
    if op in ("Cos", "Log", "Sin"):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(plain, getattr(np, op.lower())(inputs["in0"]), rtol=1e-14)


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Clip", 7, {"min": -0.5}),
        ("GlobalLpPool", 7, {"p": 3}),
        ("Hardmax", 11, {"axis": 2}),
        ("LogSoftmax", 11, {}),
        ("LpPool", 11, {"kernel_shape": [2, 3], "p": 1}),
        ("LRN", 13, {"size": 3, "alpha": 0.5}),
        ("MeanVarianceNormalization", 9, {"axes": [1, 3]}),
        ("Pad", 7, {"pads": [0, 0, 1, -1, 0, 0, -2, 3], "value": 2.0}),
        ("ReduceL2", 11, {"axes": [1, -1], "keepdims": 0}),
        ("ReduceLogSumExp", 13, {}),
        ("Slice", 9, {"starts": [1], "ends": [-1], "axes": [2]}),
        ("Softmax", 11, {"axis": 2}),
        ("TopK", 9, {"k": 2, "outputs": 2}),
    ],
)
def test_earlier_opsets(op, opset, attributes, tmp_path):
    check_node(
        tmp_path, op, [floats(np.random.default_rng(0), 2, 5, 4, 6)], opset=opset, **attributes
    )


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint64])
@pytest.mark.parametrize(
    ("a", "b"), [((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((3, 0), (0, 2))]
)
def test_products_of_other_types_are_exact(dtype, a, b, tmp_path):
    random = np.random.default_rng(0)
    arrays = [random.integers(0, 2**14, shape).astype(dtype) for shape in (a, b)]
    check(*save_node(tmp_path, "MatMul", arrays, fed=2), 0, [arrays[0] @ arrays[1]])


def test_numbers_survive_being_text(tmp_path):
    nodes = [helper.make_node("Cast", "x", "s", to=8), helper.make_node("Cast", "s", "y", to=1)]
    inputs = {"x": np.float32([0.1, -3e38, 1e-40, np.inf, -np.inf, np.nan, 7])}
    check(save(tmp_path, nodes, inputs, ["y"]), inputs, 0, [inputs["x"]])


@pytest.mark.parametrize(
    ("op", "sizes"), [("Reshape", [4, 3]), ("Unsqueeze", [1]), ("Squeeze", [0]), ("Expand", [1])]
)
@pytest.mark.parametrize("build", ["default", "mode=eager", "reshape=copy"])
def test_a_weight_in_a_shape_that_an_input_gives(op, sizes, build, tmp_path):
    nodes = [
        helper.make_node(op, ["w", "sizes"], "v"),
        helper.make_node("Flatten", "v", "f"),
        helper.make_node("Neg", "f", "y"),
    ]
    inputs = {"sizes": np.int64(sizes)}
    model = save(tmp_path, nodes, inputs, "vy", {"w": floats(np.random.default_rng(0), 1, 2, 6)})
    outputs = harness.run(model, inputs, tmp_path, "--build", build)
    assert_close(outputs, harness.oracle(model, inputs), 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_colour_planes_become_pixels(dtype, random, tmp_path):
    shape = (pick(random, 1, 2), 3, *random.integers(1, 120, 2))
    image = random.integers(0, 256, shape).astype(dtype)
    check_node(tmp_path, "Transpose", [image], perm=[0, 2, 3, 1])
