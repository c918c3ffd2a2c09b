"""A NaN, an infinity or a huge value reaches exactly the outputs that read it."""

import harness
import numpy as np
import pytest
from graphs import floats, operators, save_node

# The image, the weights, the attributes, and the kernel that they are chosen to reach.
FORMS = [
    ((2, 32, 29, 31), (48, 32, 3, 3), {"pads": [1, 0, 1, 2]}, "winograd_4x4"),
    ((1, 128, 7, 8), (128, 128, 3, 3), {"pads": [1] * 4}, "winograd_2x2"),
    ((2, 5, 17, 16), (24, 5, 3, 5), {"strides": [2, 1], "pads": [1] * 4}, "direct"),
    ((2, 20, 13, 12), (20, 1, 3, 3), {"group": 20, "pads": [1] * 4}, "depthwise"),
    ((2, 18, 9, 9), (36, 6, 1, 1), {"group": 3}, "tiled"),
]


@pytest.mark.parametrize(("image", "weights", "attributes", "kernel"), FORMS)
def test_convolutions(image, weights, attributes, kernel, tmp_path):
    random = np.random.default_rng(1)
    arrays = [floats(random, *image), floats(random, *weights) / 8]
    model, inputs = save_node(tmp_path, "Conv", arrays, **attributes)
    assert any(kernel in name for _, name in operators(model, inputs))
    for outlier in (np.nan, np.inf, -np.inf, 9.97e36, -1e9):
        x = arrays[0].copy()
        x.flat[random.choice(x.size, 2)] = outlier
        [expected] = harness.oracle(model, {"in0": x})
        [found] = harness.run(model, {"in0": x}, tmp_path)
        plain = abs(expected) < 1e3
        assert 0 < (~plain).sum() < plain.sum() * 2
        np.testing.assert_allclose(found[plain], expected[plain], rtol=0, atol=1e-4)
        limit = 1e-5 * abs(outlier) if np.isfinite(outlier) else 0
        np.testing.assert_allclose(found[~plain], expected[~plain], rtol=0, atol=limit)
