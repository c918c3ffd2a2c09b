"""The forms of opset 6 that later ones dropped, which ONNX has no cases for, against NumPy."""

import numpy as np
import pytest
from graphs import check, floats, save_node

RANDOM = np.random.default_rng(0)
X, C, PLANE = floats(RANDOM, 2, 3, 4, 3), floats(RANDOM, 3), floats(RANDOM, 3, 4)
ALONG = C[:, None, None]
NORMALISED = (X - ALONG) / np.sqrt(ALONG**2 + 1e-5) * ALONG + ALONG
FORMS = [
    ("Add", [X, C], {"broadcast": 1, "axis": 1}, X + ALONG),
    ("Sub", [X, C], {"broadcast": 1}, X - C),
    ("Mul", [X, PLANE], {"broadcast": 1, "axis": 1}, X * PLANE[..., None]),
    ("Pow", [abs(X), C], {"broadcast": 1, "axis": 1}, abs(X) ** ALONG),
    ("Greater", [X, C], {"broadcast": 1, "axis": 1}, X > ALONG),
    ("PRelu", [X, C], {}, np.where(X < 0, X * ALONG, X)),
    ("Gemm", [PLANE, PLANE, C], {"broadcast": 1, "transB": 1}, PLANE @ PLANE.T + C),
    ("BatchNormalization", [X, C, C, C, C**2], {"is_test": 1}, NORMALISED),
    ("Clip", [X], {"min": -0.5, "max": 0.25}, X.clip(-0.5, 0.25)),
    ("Pad", [C], {"pads": [2, 1], "value": 7.0}, np.pad(C, (2, 1), constant_values=7)),
    ("Pad", [C], {"pads": [2, 1], "mode": "reflect"}, np.pad(C, (2, 1), "reflect")),
    ("Slice", [X], {"starts": [1], "ends": [-1], "axes": [2]}, X[:, :, 1:-1]),
    ("Softmax", [X], {"axis": 2}, np.exp(X) / np.exp(X).sum((2, 3), keepdims=True)),
    ("LogSoftmax", [X], {}, X - np.log(np.exp(X).sum((1, 2, 3), keepdims=True))),
    ("ReduceSum", [X], {"axes": [1], "keepdims": 0}, X.sum(1)),
    ("Unsqueeze", [PLANE], {"axes": [0, 2]}, PLANE[None, :, None]),
]


@pytest.mark.parametrize(("op", "arrays", "attributes", "expected"), FORMS)
def test_form(op, arrays, attributes, expected, tmp_path):
    check(*save_node(tmp_path, op, arrays, opset=6, **attributes), expected=[expected])
