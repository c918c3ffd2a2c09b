"""Seeded models of one operator each, for comparison with MXNet."""

from itertools import product

import numpy as np
from symbols import Draw, floats, single

r = Draw()
BOTH = (False, True)


def arithmetic():
    ties = floats(-2.5, -1.5, -0.5, 0, 0.49999997, 0.5, 1.5, 2.5, 1.2, -3.7)
    for op in ("ceil", "floor", "rint", "round", "fix", "trunc", "sign", "logical_not"):
        yield single(op, ties)
    for op in (
        *("abs", "arccos", "arcsin", "arcsinh", "arctan", "arctanh", "cbrt", "cos", "cosh"),
        *("degrees", "erf", "exp", "expm1", "log1p", "negative", "radians", "rcbrt", "relu"),
        *("reciprocal", "sigmoid", "sin", "sinh", "softsign", "square", "tan", "tanh", "identity"),
        *("ones_like", "zeros_like", "hard_sigmoid", "_contrib_div_sqrt_dim", "BlockGrad"),
        *("_npi_absolute", "_npi_exp", "_npi_tanh", "_npx_relu", "_npx_sigmoid", "MakeLoss"),
    ):
        yield single(op, r.between(-0.9, 0.9, 3, 7))
    for op in ("arccosh", "log", "log10", "log2", "rsqrt", "sqrt"):
        yield single(op, r.between(1, 9, 3, 7))
    for op in ("expm1", "log1p"):
        yield single(op, r(9) * 1e-7)
    for stem in (
        *("plus", "minus", "mul", "maximum", "minimum", "equal", "not_equal", "greater", "mod"),
        *("greater_equal", "lesser", "lesser_equal", "logical_and", "logical_or", "logical_xor"),
        "hypot",
    ):
        yield single(f"broadcast_{stem}", r.whole(-3, 4, 4, 1, 5), r.whole(-3, 4, 1, 6, 5))
        yield single(f"_{stem}", r.whole(-3, 4, 4, 5), r.whole(-3, 4, 4, 5))
        yield single(f"_{stem}_scalar", r.whole(-3, 4, 4, 5), scalar=2)
    for op in (
        *("elemwise_add", "elemwise_sub", "elemwise_mul", "elemwise_div", "broadcast_add"),
        *("broadcast_sub", "broadcast_div", "broadcast_power", "_Plus", "_Minus", "_Maximum"),
        *("_npi_add", "_npi_subtract", "_npi_multiply", "_npi_true_divide", "_npi_power"),
    ):
        yield single(op, r.between(1, 3, 4, 5), r.between(1, 3, 4, 5))
    for op in (
        *("_rminus_scalar", "_rdiv_scalar", "_div_scalar", "_power_scalar", "_rpower_scalar"),
        *("_rmod_scalar", "_MulScalar", "_RMinusScalar", "_npi_rsubtract_scalar", "smooth_l1"),
    ):
        yield single(op, r.between(0.1, 3, 4, 5), scalar=1.5)
    yield single("add_n", r(2, 3), r(2, 3), r(2, 3), num_args=3)
    yield single("clip", r(4, 5), a_min=-0.3, a_max=0.6)
    yield single("where", r.whole(0, 2, 4, 5), r(4, 5), r(4, 5))
    yield single("where", floats(0, 1, 2, 0), r(4, 4), r(4, 4))
    for dtype in ("float16", "float64", "int32", "int64"):
        yield single("Cast", r(4, 5) * 9, dtype=dtype)
    yield single("amp_multicast", r(3), r(3), num_outputs=2, outputs=2)


def reductions():
    for op in ("sum", "mean", "prod", "max", "min"):
        yield single(op, r(2, 3, 4))
        yield single(op, r(2, 3, 4), axis=(0, -1), keepdims=True)
        yield single(op, r(2, 3, 4), axis=1, exclude=True)
    yield single("norm", r(2, 3, 4))
    yield single("norm", r(2, 3, 4), ord=1, axis=1)
    for op, keep in product(("argmax", "argmin"), BOTH):
        yield single(op, r(2, 3, 4), axis=-1, keepdims=keep)
        yield single(op, r(2, 3, 4), keepdims=keep)
    yield single("argmax_channel", r(4, 6))
    for up in BOTH:
        yield single("sort", r(3, 6), is_ascend=up)
        yield single("argsort", r(5, 6), axis=0, is_ascend=up)
        yield single("topk", r(3, 6, 2), axis=1, k=2, is_ascend=up, ret_typ="both", outputs=2)
    for kind in ("indices", "value", "mask"):
        yield single("topk", r(3, 6), k=3, ret_typ=kind)
    yield single("topk", r(3, 6), k=4, axis=None)
    for a, b in product(BOTH, BOTH):
        yield single("dot", r(4, 3, 4), r(4, 2, 4), transpose_a=a, transpose_b=b)
        yield single("batch_dot", r(2, 4, 4), r(2, 4, 4), transpose_a=a, transpose_b=b)
    yield single("dot", r(5), r(5))
    yield single("_linalg_gemm2", r(2, 3, 4), r(2, 5, 4), transpose_b=True, alpha=0.5)
    prefix = "_contrib_interleaved_matmul_"
    yield single(prefix + "selfatt_qk", r(5, 2, 36), heads=3)
    yield single(prefix + "selfatt_valatt", r(5, 2, 36), r(6, 5, 5), heads=3)
    yield single(prefix + "encdec_qk", r(4, 2, 12), r(5, 2, 24), heads=3)
    yield single(prefix + "encdec_valatt", r(5, 2, 24), r(6, 4, 5), heads=3)


def shapes():
    for shape in (
        (4, 0, -1),
        (-2,),
        (2, -2, 1),
        (-3, 4),
        (0, -3),
        (-4, 1, 2, -2),
        (0, -4, -1, 3, 0),
    ):
        yield single("Reshape", r(2, 3, 4), shape=shape)
    yield single("Reshape", r(6, 3, 2), shape=(-1, 0), reverse=True)
    yield single("Reshape", r(2, 3, 4), target_shape=(9, 0), keep_highest=True)
    yield single("reshape_like", r(6, 4), r(3, 8))
    yield single("reshape_like", r(6, 4), r(7, 2, 3), lhs_begin=0, lhs_end=1, rhs_begin=-2)
    for op in ("Flatten", "transpose", "squeeze", "shape_array", "size_array"):
        yield single(op, r(2, 1, 3, 4))
    yield single("transpose", r(2, 3, 4), axes=(1, 2, 0))
    yield single("SwapAxis", r(2, 3, 4), dim1=0, dim2=2)
    yield single("squeeze", r(1, 3, 1), axis=-1)
    yield single("expand_dims", r(2, 3), axis=-1)
    yield single("Concat", r(2, 3), r(2, 4), num_args=2)
    yield single("stack", r(2, 3), r(2, 3), axis=-1, num_args=2)
    yield single("broadcast_axis", r(1, 3, 1), axis=(0, 2), size=(2, 5))
    yield single("broadcast_axis", r(2, 1, 4), axis=1, size=3)
    yield single("broadcast_to", r(1, 3, 1), shape=(2, 0, 4))
    yield single("broadcast_like", r(1, 3), r(4, 3))
    yield single("broadcast_like", r(1, 3), r(2, 5, 6), lhs_axes=(0,), rhs_axes=(-1,))
    for reps in ((2,), (2, 3), (2, 1, 2)):
        yield single("tile", r(2, 3), reps=reps)
    yield single("repeat", r(2, 3), repeats=2)
    yield single("repeat", r(2, 3), repeats=3, axis=0)
    yield single("depth_to_space", r(2, 8, 2, 3), block_size=2)
    yield single("space_to_depth", r(2, 3, 4, 6), block_size=2)
    yield single("_contrib_arange_like", r(2, 5), axis=1, start=2, step=0.5)
    yield single("_contrib_arange_like", r(2, 5))
    for op, attributes in (
        ("_arange", {"start": 1, "stop": 4, "step": 1.5, "repeat": 2}),
        ("_ones", {"shape": (4,)}),
        ("_full", {"shape": (4,), "value": 2.5, "dtype": "float32"}),
    ):
        model = single(op, **attributes)
        model.add("elemwise_mul", model.heads[0], model.input(r(4)))
        yield model


def indexing():
    yield single("slice", r(4, 5, 6), begin=(1, None), end=(3, -1))
    yield single("slice", r(4, 5, 6), begin=(None, 4, 0), end=(None, 0, 6), step=(-1, -2, None))
    yield single("slice_axis", r(4, 5), axis=-1, begin=-3, end=None)
    yield single("slice_like", r(4, 5, 6), r(2, 3, 4))
    yield single("slice_like", r(4, 5, 6), r(2, 3, 4), axes=(0, -1))
    yield single("Crop", r(1, 2, 7, 8), r(1, 1, 4, 3), num_args=2, center_crop=True)
    yield single("Crop", r(1, 2, 7, 8), num_args=1, h_w=(3, 4), offset=(1, 2))
    yield single("SliceChannel", r(2, 6, 3), num_outputs=2, outputs=2)
    yield single("SliceChannel", r(2, 6, 3), num_outputs=3, axis=2, squeeze_axis=1, outputs=3)
    yield single("_split_v2", r(2, 6), indices=(0, 1, 4), axis=1, outputs=3)
    yield single("reverse", r(2, 3, 4), axis=(0, 2))
    for mode in ("clip", "wrap"):
        yield single("take", r(3, 5, 2), r.whole(-7, 9, 4, 3), axis=1, mode=mode)
        yield single("pick", r(6, 5, 2), r.whole(-7, 9, 6, 2), axis=1, mode=mode)
    yield single("batch_take", r(4, 5), r.whole(0, 5, 4).astype(np.int32))
    yield single("gather_nd", r(4, 5, 2), r.whole(0, 4, 2, 3, 3))
    yield single("one_hot", r.whole(-1, 6, 3, 4), depth=5, on_value=2, off_value=-1)
    yield single("Embedding", r.whole(-2, 9, 3, 4), weights=[r(7, 5)], input_dim=7, output_dim=5)


def products():
    window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 2), "num_filter": 6}
    x = r(2, 4, 9, 8)
    yield single("Convolution", x, weights=[r(6, 2, 3, 2), r(6)], num_group=2, **window)
    yield single("Convolution", x, weights=[r(6, 4, 3, 2)], no_bias=1, dilate=(2, 3), **window)
    yield single("Convolution", r(2, 3, 9), weights=[r(4, 3, 3), r(4)], kernel=(3,), num_filter=4)
    yield single(
        "Convolution",
        r(1, 2, 4, 5, 6),
        weights=[r(3, 2, 2, 2, 2), r(3)],
        kernel=(2, 2, 2),
        num_filter=3,
    )
    yield single("Deconvolution", x, weights=[r(4, 3, 3, 2)], num_group=2, adj=(1, 0), **window)
    yield single("Deconvolution", x, weights=[r(4, 6, 3, 2), r(6)], no_bias=False, **window)
    yield single("FullyConnected", r(2, 3, 4), weights=[r(5, 12), r(5)], num_hidden=5)
    yield single(
        "_npx_fully_connected", r(2, 3, 4), weights=[r(5, 4)], num_hidden=5, no_bias=1, flatten=0
    )


def pooling():
    for kind, convention in product(("max", "avg", "sum", "lp"), ("valid", "full")):
        for _ in range(4):
            kernel = r.random.integers(2, 5, 2)
            yield single(
                "Pooling",
                r(2, 3, *r.random.integers(5, 12, 2)),
                kernel=tuple(kernel.tolist()),
                stride=tuple(r.random.integers(1, kernel // 2 + 2).tolist()),
                pad=tuple(r.random.integers(0, kernel // 2).tolist()),
                pool_type=kind,
                pooling_convention=convention,
                count_include_pad=r.random.integers(2),
                p_value=2,
            )
        yield single("Pooling", r(2, 3, 5, 4), global_pool=True, pool_type=kind, p_value=2)
    yield single("Pooling", r(2, 6, 5, 3), kernel=(2, 2), layout="NHWC", pool_type="avg")
    for size in ((2, 2), (3, 4), (4, 5)):
        yield single("_contrib_AdaptiveAvgPooling2D", r(2, 3, 6, 8), output_size=size)


def normalization():
    for axis, fixed in product((0, 1, 2, -1), BOTH):
        x = r(2, 3, 4, 5)
        n = x.shape[axis]
        weights = [r(n), r(n), r(n), r.between(0.001, 0.01, n)]
        yield single("BatchNorm", x, weights=weights, axis=axis, fix_gamma=fixed)
    yield single("BatchNorm", r(4, 3), weights=[r(3), r(3), r(3), r.between(0.001, 0.01, 3)])
    for axis in (1, -1):
        yield single("LayerNorm", r(2, 4, 4), weights=[r(4), r(4)], axis=axis)
    yield single("InstanceNorm", r(2, 3, 4, 5) / 9, weights=[r(3), r(3)])
    yield single("GroupNorm", r(2, 6, 4, 5), weights=[r(2), r(2)], num_groups=2)
    for mode in ("instance", "channel", "spatial"):
        yield single("L2Normalization", r(2, 3, 4, 5), mode=mode, eps=0.1)
    yield single("LRN", r(2, 8, 4, 5) * 30, nsize=5)


def activations():
    for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
        yield single("Activation", r(3, 9) * 4, act_type=kind)
    for kind in ("leaky", "elu", "selu", "gelu", "rrelu"):
        yield single("LeakyReLU", r(3, 9), act_type=kind)
    yield single("LeakyReLU", r(2, 3, 3, 3), weights=[r(3)], act_type="prelu")
    for op in ("softmax", "log_softmax", "softmin"):
        yield single(op, r(2, 3, 4))
        yield single(op, r(2, 3, 4), axis=1, temperature=2.5)
    yield single("softmax", r(2, 3, 4), r.whole(1, 5, 2, 3).astype(np.int32), use_length=True)
    for mode in ("instance", "channel"):
        yield single("SoftmaxActivation", r(2, 3, 4), mode=mode)
    yield single("SoftmaxOutput", r(2, 12), weights=[r(2)])
    yield single("SoftmaxOutput", r(2, 3, 4), weights=[r(2, 3)])
    yield single("SoftmaxOutput", r(2, 3, 4), weights=[r(2, 4)], multi_output=True)
    yield single("SoftmaxOutput", r(2, 3, 4), weights=[r(2, 3)], preserve_shape=True)
    for kind in ("Linear", "Logistic", "MAE"):
        yield single(f"{kind}RegressionOutput", r(2, 3), weights=[r(2, 3)])
    yield single("Dropout", r(3, 4), p=0.5)


def sequences():
    gates = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
    for mode, layers, directions in product(gates, (1, 3), (1, 2)):
        columns = 5 + 4 + 2 + (layers - 1) * (4 * directions + 4 + 2)
        states = [r(layers * directions, 2, 4) for _ in range(2 if mode == "lstm" else 1)]
        yield single(
            "RNN",
            r(6, 2, 5),
            weights=[r(directions * gates[mode] * 4 * columns) * 0.4, *states],
            mode=mode,
            num_layers=layers,
            state_size=4,
            bidirectional=directions == 2,
            state_outputs=True,
            outputs=1 + len(states),
        )
    for op in ("SequenceMask", "SequenceLast", "SequenceReverse"):
        yield single(op, r(5, 3, 2))
        yield single(op, r(5, 3, 2), floats(2, 5, 1), use_sequence_length=True)
    yield single("SequenceMask", r(2, 5), floats(2, 4), use_sequence_length=1, axis=1, value=-9)
    yield single("SequenceLast", r(2, 5, 3), floats(2, 4), use_sequence_length=1, axis=1)


def images():
    x = r(2, 3, 5, 6)
    for mode in ("constant", "edge", "reflect"):
        yield single("Pad", x, mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=4)
    yield single("UpSampling", x, scale=3, sample_type="nearest", num_args=1)
    for mode in ("concat", "sum"):
        both = {"sample_type": "nearest", "num_args": 2, "multi_input_mode": mode}
        yield single("UpSampling", x, r(2, 3, 10, 12), scale=2, **both)
    for scale, kernel in ((2, 4), (3, 5)):
        bilinear = {"sample_type": "bilinear", "num_filter": 3, "num_args": 2}
        yield single("UpSampling", x, weights=[r(3, 1, kernel, kernel)], scale=scale, **bilinear)
    resize = "_contrib_BilinearResize2D"
    for corners in BOTH:
        yield single(resize, x, height=9, width=4, align_corners=corners)
    for mode in ("size", "odd_scale"):
        yield single(resize, x, scale_height=2, scale_width=1.5, mode=mode)
    for mode in ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up"):
        yield single(resize, x, mode=mode)
    yield single(resize, x, r(2, 1, 7, 9), mode="like")
    yield single("BilinearSampler", x, r.between(-1.2, 1.2, 2, 2, 4, 7))
    regions = np.hstack([r.whole(0, 2, 9, 1), boxes(9) * 24])
    window = {"pooled_size": (2, 3), "spatial_scale": 0.5}
    yield single("ROIPooling", r(2, 3, 12, 14), regions, **window)
    for ratio, aligned in product((-1, 2), BOTH):
        window |= {"sample_ratio": ratio, "aligned": aligned}
        yield single("_contrib_ROIAlign", r(2, 3, 12, 14), regions, **window)


def boxes(*shape):
    corner = r.between(0, 0.6, *shape, 2)
    return np.concatenate([corner, corner + r.between(0.2, 0.4, *shape, 2)], -1)


def detection():
    prior = "_contrib_MultiBoxPrior"
    yield single(prior, r(1, 2, 3, 5), sizes=(0.3, 0.9), ratios=(1, 2, 0.5), clip=True)
    yield single(prior, r(1, 2, 3, 5), ratios=(2, 3), steps=(0.2, 0.1), offsets=(0.1, 0.7))
    for options in (
        {},
        {"id_index": 0},
        {"id_index": 0, "force_suppress": True, "overlap_thresh": 0.2},
        {"id_index": 0, "background_id": 1, "valid_thresh": 0.3, "topk": 20},
        {"in_format": "center"},
        {"out_format": "center"},
        {"in_format": "center", "out_format": "center"},
    ):
        rows = [r.whole(-1, 3, 2, 60, 1), r.between(-0.2, 1, 2, 60, 1), boxes(2, 60)]
        yield single("_contrib_box_nms", np.concatenate(rows, -1), **options)
    for options in (
        {},
        {"threshold": 0.6, "nms_topk": 12, "clip": False},
        {"force_suppress": True, "nms_threshold": 0.3, "variances": (0.2, 0.1, 0.3, 0.1)},
    ):
        inputs = r.between(0, 1, 2, 4, 50), r(2, 200), boxes(1, 50)
        yield single("_contrib_MultiBoxDetection", *inputs, **options)
    for op, batch, options in (
        ("Proposal", 1, {"rpn_post_nms_top_n": 40}),
        ("Proposal", 1, {"rpn_pre_nms_top_n": 30, "rpn_post_nms_top_n": 50, "iou_loss": True}),
        ("MultiProposal", 2, {"rpn_post_nms_top_n": 20, "threshold": 0.5, "rpn_min_size": 40}),
    ):
        yield single(
            f"_contrib_{op}",
            r.between(0, 1, batch, 12, 10, 12),
            r(batch, 24, 10, 12) * 0.3,
            np.tile(floats(150, 180, 1.2), (batch, 1)),
            scales=(2, 4),
            output_score=True,
            outputs=2,
            **options,
        )
    for form in ("corner", "center"):
        yield single("_contrib_box_iou", boxes(2, 3), boxes(5), format=form)
        yield single("_contrib_box_decode", r(2, 5, 4), boxes(1, 5), format=form, std2=2, clip=1)


def quantization():
    for options in (
        {},
        {"out_type": "auto", "min_calib_range": -1, "max_calib_range": 2},
        {"out_type": "auto", "min_calib_range": 0, "max_calib_range": 2},
    ):
        yield single("_contrib_quantize_v2", r(2, 3, 4, 5), outputs=3, **options)
    for dtype, low in (("int8", -100), ("uint8", 0)):
        ends = [floats(low / 50), floats(3)]
        yield single("_contrib_quantize", r(4, 9), weights=ends, out_type=dtype, outputs=3)
        levels = r.whole(low, low + 220, 2, 3, 6, 6).astype(dtype)
        yield single("_contrib_dequantize", levels, weights=ends)
        yield single("_contrib_quantized_flatten", levels, weights=ends, outputs=3)
        signed = levels.astype(np.int8)
        yield single("_contrib_quantized_act", signed, weights=ends, act_type="relu", outputs=3)
        for kind in ("max", "avg"):
            window = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pool_type": kind}
            yield single("_contrib_quantized_pooling", levels, weights=ends, outputs=3, **window)


FAMILIES = (arithmetic, reductions, shapes, indexing, products, pooling, normalization)
FAMILIES += (activations, sequences, images, detection, quantization)

CASES = {
    f"{family.__name__}{i}-{model.nodes[-1]['op']}": model
    for family in FAMILIES
    for i, model in enumerate(family())
}
