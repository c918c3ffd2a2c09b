"""MaxPool passes NaN on, as NumPy's and PyTorch's maxima do."""

import harness
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper
from operators import graphs


def images_with_nan(channels):
    random = np.random.default_rng(channels)
    images = graphs.floats(random, 2, channels, 9, 8)
    images[random.random(images.shape) < 0.08] = np.nan
    images[1, :, :5] = random.choice([-np.inf, np.inf, 3e38, 1], (channels, 5, 8))  # and no NaN
    return images


def check_max_pool(folder, builds, channels, dilation):
    images = images_with_nan(channels)
    reach = 2 * dilation + 1
    places = np.arange(images.size).reshape(images.shape)
    values, places = (
        sliding_window_view(array, (reach, reach), (2, 3))[..., ::dilation, ::dilation]
        for array in (images, places)
    )
    values, places = (array.reshape(*array.shape[:4], 9) for array in (values, places))
    first = np.take_along_axis(places, values.argmax(-1, keepdims=True), -1)[..., 0]
    assert 0.2 < np.isnan(values.max(-1)).mean() < 0.8
    window = {"kernel_shape": [3, 3], "dilations": [dilation] * 2}
    model, inputs = graphs.save_node(folder, "MaxPool", [images], outputs=2, **window)
    for build in builds:
        maxima, indices = harness.run(model, inputs, folder, "--build", build)
        np.testing.assert_array_equal(maxima, values.max(-1))
        np.testing.assert_array_equal(indices, first)


@pytest.mark.parametrize(("channels", "dilation"), [(3, 1), (77, 1), (77, 2)])
def test_nan_wins_its_windows(channels, dilation, tmp_path):
    check_max_pool(tmp_path, graphs.builds(), channels, dilation)


def test_nan_passes_a_convolution_joined_to_its_pooling(tmp_path):
    images = np.ones((1, 16, 64, 64), np.float32)
    images[0, 5, ::7, ::5] = np.nan
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["conv"]),
        helper.make_node("Relu", ["conv"], ["relu"]),
        helper.make_node("MaxPool", ["relu"], ["y"], kernel_shape=[2, 2], strides=[2, 2]),
    ]
    weights = {"w": np.ones((80, 16, 1, 1), np.float32)}
    model = graphs.save(tmp_path, nodes, {"x": images}, ["y"], weights)
    expected = images.sum(1).reshape(32, 2, 32, 2).max((1, 3))
    (pooled,) = harness.run(model, {"x": images}, tmp_path)
    np.testing.assert_array_equal(pooled[0], np.broadcast_to(expected, (80, 32, 32)))
