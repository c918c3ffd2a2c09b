"""MXNet's operators against NumPy, where they differ from ONNX's, and on hostile attributes."""

import copy

import harness
import numpy as np
import pytest
from operator_cases import CASES
from symbols import Draw, Model, assert_close, command, floats, outputs_of, single

r = Draw()
X = r(2, 3, 4)
Y = r(2, 3, 4)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("op", "attributes", "shape"),
    [
        ("Reshape", {"shape": (4, 0, -1)}, (4, 3, 2)),
        ("Reshape", {"shape": (-3, 0)}, (6, 4)),
        ("Reshape", {"shape": (-4, 1, 2, -1)}, (1, 2, 12)),
        ("Reshape", {"shape": (0, -2, -1)}, (2, 3, 4, 1)),
        ("Reshape", {"shape": (0, 0, -4, -1, 2)}, (2, 3, 2, 2)),
        ("Reshape", {"shape": (-1, 0), "reverse": True}, (6, 4)),
        ("Reshape", {"target_shape": (0, 2)}, (12, 2)),
        ("_npx_reshape", {"newshape": (-2, -5)}, (2, 12)),
        ("_npx_reshape", {"newshape": (-6, 1, -1, -4)}, (1, 2, 3, 4)),
        ("_npx_reshape", {"newshape": (-1, -2), "reverse": True}, (6, 4)),
        ("_np_reshape", {"newshape": (-1, 2), "order": "C"}, (12, 2)),
        ("_npx_batch_flatten", {}, (2, 12)),
    ],
)
def test_reshape_codes(op, attributes, shape, tmp_path):
    assert_close(single(op, X, **attributes).run(tmp_path), [X.reshape(shape)])


MASK = X > -1
NUMPY_CASES = [
    (
        single("broadcast_axis", X[:1, :, :1], axis=(0, 2), size=(2, 5)),
        np.tile(X[:1, :, :1], (2, 1, 5)),
    ),
    (single("SoftmaxOutput", X, weights=[r(2)]), softmax(X.reshape(2, -1)).reshape(X.shape)),
    (single("broadcast_greater", X, Y), (X > Y).astype(np.float32)),
    (single("sum", X), X.sum().reshape(1)),
    (single("amp_multicast", X.astype("f2"), Y, num_outputs=2), X.astype("f2").astype("f4")),
    (single("_npi_greater", X, Y), X > Y),
    (single("_npi_less_scalar", X, scalar=0.5, is_int=False), X < 0.5),
    (single("_npi_logical_not", MASK), ~MASK),
    (single("_npi_multiply", MASK, X), MASK * X),
    (single("_npi_mod", X, Y), X % Y),
    (single("_npi_rtrue_divide_scalar", X, scalar=2, is_int=True), 2 / X),
    (single("_npi_true_divide_scalar", np.arange(4), scalar=2), floats(0, 0.5, 1, 1.5)),
    (single("_npi_sum", X, axis=None, dtype=None, keepdims=False, initial=None), np.array(X.sum())),
    (single("_npi_mean", X, axis=(0, 2)), X.mean((0, 2))),
    (single("_np_max", X, axis=1, keepdims=True), X.max(1, keepdims=True)),
    (single("_npi_std", X, axis=-1, ddof=1), X.std(-1, ddof=1)),
    (single("_npi_var", X, axis=0), X.var(0)),
    (single("_npi_argmax", X, axis=1), X.argmax(1)),
    (single("_npi_cumsum", X, axis=1), X.cumsum(1)),
    (single("_npi_concatenate", X, Y, num_args=2), np.concatenate([X, Y])),
    (single("_npi_concatenate", X, Y, axis=None), np.concatenate([X, Y], None)),
    (single("_npi_stack", X, Y, axis=1), np.stack([X, Y], 1)),
    (single("_npi_transpose", X, axes=(0, 2, 1)), X.transpose(0, 2, 1)),
    (single("_npi_squeeze", X[:1, :1, :1]), np.array(X[0, 0, 0])),
    (single("_npi_broadcast_to", X[0, :1], shape=(2, 3, 4)), np.broadcast_to(X[0, :1], X.shape)),
    (single("_npi_flip", X, axis=None), np.flip(X)),
    (single("_npi_slice", X, begin=(0, 1), end=(2**63 - 1, 2), step=(1, 1)), X[:, 1:2]),
    (single("_npi_matmul", X, Y[0].T), X @ Y[0].T),
    (single("_npi_dot", X, Y.reshape(2, 4, 3)), np.dot(X, Y.reshape(2, 4, 3))),
    (single("_npi_einsum", X, Y, subscripts="bik,bjk->bij"), X @ Y.transpose(0, 2, 1)),
    (single("_npi_where", MASK[0, 0], X, Y), np.where(MASK[0, 0], X, Y)),
    (single("_npi_where_lscalar", MASK, Y, scalar=7), np.where(MASK, 7, Y)),
    (single("_npi_where_rscalar", MASK, Y, scalar=7), np.where(MASK, Y, 7)),
    (single("_npx_activation", X, act_type="log_sigmoid"), np.log(sigmoid(X))),
    (single("_npx_masked_softmax", X, MASK), softmax(np.where(MASK, X, -np.inf))),
    (single("_npx_log_softmax", X, axis=1), np.log(softmax(X, 1))),
]


@pytest.mark.parametrize(
    ("model", "expected"), NUMPY_CASES, ids=[model.nodes[-1]["op"] for model, _ in NUMPY_CASES]
)
def test_against_numpy(model, expected, tmp_path):
    assert_close(model.run(tmp_path), [expected])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_batch_norm_ignores_gamma_by_default(axis, tmp_path):
    gamma, beta, mean, variance = Draw(1).between(0.001, 0.01, 4, X.shape[axis])
    expected = (np.moveaxis(X, axis, -1) - mean) / np.sqrt(variance + 1e-3) + beta
    model = single("BatchNorm", X, weights=[gamma, beta, mean, variance], axis=axis)
    assert_close(model.run(tmp_path), [np.moveaxis(expected, -1, axis)])


def test_full_pooling_keeps_a_window_that_starts_in_the_padding(tmp_path):
    window = {"kernel": (2,), "stride": (2,), "pad": (1,), "pooling_convention": "full"}
    model = single("Pooling", floats([[1, 2, 3]]), pool_type="avg", **window)
    assert_close(model.run(tmp_path), [floats([[0.5, 2.5, 0]])])


def test_same_pooling_pads_the_end(tmp_path):
    window = {"kernel": (3,), "stride": (2,), "pooling_convention": "same"}
    model = single("Pooling", floats([[1, 5, 2, -3, -4]]), **window)
    assert_close(model.run(tmp_path), [floats([[5, 2, -4]])])


def test_deconvolution_to_a_target_shape(tmp_path):
    x, w = floats(1, 2, 3), floats(1, 10, 100)
    window = {"kernel": (3,), "stride": (2,), "num_filter": 1, "target_shape": (4,)}
    model = single("Deconvolution", x[None, None], weights=[w[None, None]], **window)
    assert_close(model.run(tmp_path), [floats([np.convolve([1, 0, 2, 0, 3], w)[2:6]])])


def test_convolution_with_channels_last(tmp_path):
    x, w = Draw(1)(1, 4, 5, 3), Draw(2)(2, 2, 2, 3)
    model = single(
        "Convolution", x, weights=[w], kernel=(2, 2), num_filter=2, no_bias=1, layout="NHWC"
    )
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 2))
    assert_close(model.run(tmp_path), [np.einsum("nhwcij,oijc->nhwo", windows, w)])


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_gate_order_of_a_recurrent_layer(mode, tmp_path):
    draw, rows = Draw(1), 5 * (4 if mode == "lstm" else 3)
    w, u, b, c = draw(rows, 4), draw(rows, 5), draw(rows), draw(rows)
    states = [draw(1, 3, 5) for _ in range(2 if mode == "lstm" else 1)]
    h, cell, steps = states[0][0], states[-1][0], []
    for x in X:
        if mode == "lstm":
            i, f, g, o = np.split(x @ w.T + b + h @ u.T + c, 4, 1)
            cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(cell)
        else:
            (xr, xz, xn), (hr, hz, hn) = np.split(x @ w.T + b, 3, 1), np.split(h @ u.T + c, 3, 1)
            z = sigmoid(xz + hz)
            h = (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * h
        steps.append(h)
    flat = np.concatenate([w, u, b, c], None)
    model = single("RNN", X, weights=[flat, *states], mode=mode, state_size=5, num_layers=1)
    assert_close(model.run(tmp_path), [np.stack(steps)])


def test_box_nms_suppresses_within_a_class(tmp_path):
    rows = floats(
        [0, 0.5, 0, 0, 1, 1], [0, 0.9, 0, 0, 1, 1.1], [1, 0.6, 0, 0, 1, 1], [0, np.nan, 2, 2, 3, 3]
    )
    expected = np.vstack([rows[1], rows[2], np.full((2, 6), -1, np.float32)])
    assert_close(single("_contrib_box_nms", rows, id_index=0).run(tmp_path), [expected])


def levels(x, reach, top=127.5):
    return np.clip(np.round(x * top / reach), -128, np.floor(top))


@pytest.mark.parametrize("calibrated", [False, True])
def test_fused_int8_convolution(calibrated, tmp_path):
    draw = Draw(1)
    x, w, b = draw(1, 8, 6, 6), draw(4, 8, 1, 1), draw(4)
    inner, model = Model(), Model()
    convolved = inner.add("Convolution", *[inner.add("null")] * 3, kernel=(1, 1), num_filter=4)
    inner.add("Activation", convolved, act_type="relu")
    bounds = {"min_calib_range": -2, "max_calib_range": 1} if calibrated else {}
    data, *ends = outputs_of(model.add("_contrib_quantize_v2", model.input(x), **bounds))
    fused = {"quantized": "true", "with_act": "true", "min_calib_range": 0, "max_calib_range": 5}
    model.add(
        "_sg_mkldnn_conv", data, model.weight(w), model.weight(b), *ends, subgraph=inner, **fused
    )

    x_reach, w_reach = 2 if calibrated else abs(x).max(), abs(w).max((1, 2, 3), keepdims=True)
    sums = np.einsum("nchw,ocij->nohw", levels(x, x_reach), levels(w, w_reach))
    real = sums * (x_reach * w_reach[:, 0] / 127.5**2) + b[:, None, None]
    (result,) = model.run(tmp_path)
    assert result.dtype == np.uint8
    # The bias is rounded to a level of the sums, which can tip a tie.
    assert abs(result - np.maximum(real, 0).clip(0, 5 * 255 / 255.5) * 255.5 / 5).max() < 0.52


def test_shifted_quantization(tmp_path):
    draw = Draw(1)
    x, w = draw.between(-1, 3, 2, 8), draw.whole(-127, 128, 5, 8)
    scale = 255.5 / 4
    bias = 1000 - round(scale) * w.sum(1)
    inner, model = Model(), Model()
    inner.add("FullyConnected", *[inner.add("null")] * 3, num_hidden=5)
    bounds = {"min_calib_range": -1, "max_calib_range": 3, "shifted": True}
    data, *ends = outputs_of(model.add("_contrib_quantize_v2", model.input(x), **bounds))
    stored = [model.weight(w.astype(np.int8)), model.weight(bias.astype(np.int32))]
    ends += [model.weight(floats(end)) for end in (-2, 2, -1, 1)]
    fused = {"quantized": True, "enable_float_output": True}
    model.add("_sg_mkldnn_fully_connected", data, *stored, *ends, subgraph=inner, **fused)
    expected = (np.round(x * scale) @ w.T + 1000) / scale / (127.5 / 2)
    assert_close(model.run(tmp_path), [expected])


IMAGE = r(1, 4, 6, 6)
HUGE = 2**31 - 1


def unweighted(op, count, *inputs, **attributes):
    model = Model()
    entries = [*map(model.input, inputs), *[model.add("null") for _ in range(count)]]
    model.add(op, *entries, name="it", **attributes)
    return model


def convolution(**changes):
    return unweighted("Convolution", 2, IMAGE, **{"kernel": (3, 3), "num_filter": 4} | changes)


def recurrent(**changes):
    attributes = {"mode": "gru", "state_size": 4, "num_layers": 1} | changes
    model = Model()
    inputs = model.input(X), model.add("null"), model.add("_zeros", shape=(1, 0, 1))
    model.add("RNN", *inputs, name="it", **attributes)
    return model


HOSTILE = [
    (convolution(kernel=(3, -3)), "kernel"),
    (convolution(kernel=(3,)), "kernel"),
    (convolution(kernel=(HUGE, HUGE)), "too many elements"),
    (convolution(kernel="(3, x)"), "kernel"),
    (convolution(stride=(0, 1)), "stride"),
    (convolution(pad=(2**63, 0)), "pad"),
    (convolution(num_filter=-1), "num_filter"),
    (convolution(num_group=0), "num_group"),
    (convolution(num_group=3), "groups"),
    (convolution(no_bias="maybe"), "no_bias"),
    (convolution(no_bias=True), "no_bias"),
    (convolution(colour="red"), "colour"),
    (recurrent(state_size=HUGE), "too many elements"),
    (recurrent(num_layers=HUGE), "layers"),
    (recurrent(projection_size=2), "projection_size"),
    (unweighted("BatchNorm", 4, X, axis=3), "axis 3"),
    (single("Reshape", X, shape=(0, 0, 0, 0)), "past the last axis"),
    (single("Reshape", X, shape=(-4, 2)), "two sizes"),
    (single("Reshape", X, shape=(-4, 0, -1, -2)), "cannot split"),
    (single("Reshape", X, shape=(-5,)), "shape code"),
    (single("broadcast_axis", X, axis=(0,), size=(4,)), "cannot broadcast"),
    (single("broadcast_axis", X, axis=(0, 1), size=(4,)), "sizes"),
    (single("transpose", X, axes=(0, 0, 1)), "once"),
    (single("slice_axis", X, axis=1, begin=2, end=9), "outside"),
    (single("SliceChannel", X, num_outputs=2), "does not divide"),
    (single("SliceChannel", X, num_outputs=3, outputs=4), "no output 3"),
    (single("Crop", IMAGE, h_w=(4, 4), offset=(3, 0)), "outside"),
    (single("_arange", start=0, stop=1, step=0), "no end"),
    (single("_zeros", shape=(-2,)), "negative"),
    (single("_contrib_box_nms", X), "coord_start"),
    (single("_contrib_MultiBoxDetection", X, X, X), "do not fit"),
    (single("_contrib_Proposal", IMAGE, IMAGE, r(1, 3)), "do not fit"),
    (single("relu", X, X), "2 inputs"),
]


@pytest.mark.parametrize(("model", "cause"), HOSTILE, ids=[cause for _, cause in HOSTILE])
def test_a_bad_node_is_named_with_the_cause(model, cause, tmp_path):
    message = model.error(tmp_path)
    assert "node 'it'" in message
    assert cause in message


def test_random_attributes_never_crash(tmp_path):
    random = np.random.default_rng(0)
    numbers = ["0", "-1", "-7", "1", "5", str(-HUGE - 1), str(2**63 - 1), "1e38", "nan", ""]
    models = [model for model in CASES.values() if model.nodes[-1]["attrs"]]
    refused = 0
    for original in models:
        model = copy.deepcopy(original)
        attributes = model.nodes[-1]["attrs"]
        key = random.choice(list(attributes))
        count = attributes[key].count(",") + random.integers(1, 3) if "(" in attributes[key] else 1
        attributes[key] = ",".join(random.choice(numbers, count))
        flags = ("--data", tmp_path / "inputs.npz")
        (tmp_path / "m-0000.params").unlink(missing_ok=True)
        done = harness.opscope(*command(model.save(tmp_path), *flags), status=None)
        assert done.returncode in (0, 2), (model.nodes[-1], done.stderr)
        assert done.returncode == 0 or "node '" in done.stderr, (model.nodes[-1], done.stderr)
        refused += done.returncode == 2
    assert 0 < refused < len(models)
