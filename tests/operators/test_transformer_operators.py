"""What ONNX Runtime's transformer optimiser writes, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import check_node, floats

RANDOM = np.random.default_rng(0)
X = floats(RANDOM, 2, 5, 16)
VECTORS = [floats(RANDOM, 16) for _ in range(3)]
MASKS = {
    "none": None,
    "lengths": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 0, 2]),
    "keys": np.int32([[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]]),
    "pairs": np.tril(np.ones((2, 5, 5), np.int32)),
}
PROJECTION = [floats(RANDOM, 16, 48) / 4, floats(RANDOM, 48)]


@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(mask, tmp_path):
    check_node(tmp_path, "com.microsoft.Attention", [X, *PROJECTION, MASKS[mask]], num_heads=2)


def test_attention_with_a_past(tmp_path):
    past = floats(np.random.default_rng(1), 2, 2, 4, 3, 4)
    arrays = [X, *PROJECTION, None, past]
    check_node(
        tmp_path,
        "com.microsoft.Attention",
        arrays,
        outputs=2,
        num_heads=4,
        unidirectional=1,
        scale=0.3,
    )


def test_quantized_attention(tmp_path):
    weights = np.int8(PROJECTION[0] * 60)
    scales = [np.float32(0.02), np.float32(1 / 60)]
    arrays = [
        np.uint8(X.clip(-2, 2) * 50 + 110),
        weights,
        PROJECTION[1],
        *scales,
        MASKS["keys"],
        np.uint8(110),
        np.int8(0),
    ]
    check_node(tmp_path, "com.microsoft.QAttention", arrays, num_heads=2)


def test_attention_on_separate_projections(tmp_path):
    arrays = [X[:, :3], X * 2, X[::-1], PROJECTION[1], MASKS["keys"]]
    check_node(tmp_path, "com.microsoft.MultiHeadAttention", arrays, fed=3, num_heads=2)


@pytest.mark.parametrize(
    ("op", "arrays", "attributes"),
    [
        ("BiasGelu", [X, VECTORS[0]], {}),
        ("FastGelu", [X, VECTORS[0]], {}),
        ("FusedMatMul", [X, X * 2], {"transB": 1, "alpha": 0.25}),
        ("Gelu", [X], {}),
        ("QuickGelu", [X], {}),
        (
            "RotaryEmbedding",
            [X, [2], np.cos(X[0].T[:, :4]), np.sin(X[0].T[:, :4])],
            {"interleaved": 1},
        ),
        ("SkipLayerNormalization", [X, X[::-1], *VECTORS], {"epsilon": 1e-3}),
        ("SkipSimplifiedLayerNormalization", [X, X[::-1], *VECTORS[:2]], {"epsilon": 1e-3}),
    ],
)
def test_fused_forms(op, arrays, attributes, tmp_path):
    check_node(tmp_path, f"com.microsoft.{op}", arrays, **attributes)


def test_embedding(tmp_path):
    random = np.random.default_rng(0)
    ids = [random.integers(0, limit, (2, 5)).astype(np.int32) for limit in (30, 2)]
    tables = [floats(random, rows, 16) for rows in (30, 9, 2)]
    mask = np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    arrays = [*ids, *tables, *VECTORS[:2], mask]
    check_node(tmp_path, "com.microsoft.EmbedLayerNormalization", arrays, fed=2, outputs=3)
