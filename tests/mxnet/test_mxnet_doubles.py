"""MXNet's own operators keep the precision of f64."""

import numpy as np
from symbols import assert_close, single

RANDOM = np.random.default_rng(0)


def test_box_nms_orders_scores_that_f32_cannot_tell_apart(tmp_path):
    rows = np.array([[0, 0.7, 0.1, 0.1, 0.3, 0.3], [0, 0.7 + 1e-12, 0.6, 0.6, 0.9, 0.9]])
    assert_close(single("_contrib_box_nms", rows).run(tmp_path), [rows[::-1]], 1e-15)


def test_detections_are_decoded_in_doubles(tmp_path):
    scores, anchor = np.array([[[0.3], [0.7]]]), np.array([[[0.1, 0.2, 0.5, 0.8]]])
    offsets = RANDOM.normal(size=(1, 4)) / 10
    model = single("_contrib_MultiBoxDetection", scores, offsets, anchor, variances=(1, 1, 1, 1))
    size = np.array([0.4, 0.6])
    middle, reach = offsets[0, :2] * size + [0.3, 0.5], np.exp(offsets[0, 2:]) * size / 2
    expected = np.array([[[0, 0.7, *(middle - reach), *(middle + reach)]]])
    assert_close(model.run(tmp_path), [expected], 1e-14)


def test_adaptive_pooling_averages_in_doubles(tmp_path):
    x = RANDOM.normal(size=(1, 2, 5, 5))
    runs = [slice(0, 3), slice(2, 5)]
    expected = np.moveaxis(
        [[x[..., a, b].mean((2, 3)) for b in runs] for a in runs], [0, 1], [2, 3]
    )
    model = single("_contrib_AdaptiveAvgPooling2D", x, output_size=(2, 2))
    assert_close(model.run(tmp_path), [expected], 1e-14)
