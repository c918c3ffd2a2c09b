"""The random operators, by their distributions."""

import harness
import numpy as np
import pytest
from graphs import save, save_node
from onnx import helper
from scipy import stats

COUNT = 50_000
LEVEL = 1e-4
ZEROS = np.zeros(COUNT, np.float32)


def draw(folder, op, arrays, **options):
    return harness.run(*save_node(folder, op, arrays, **options), folder)


@pytest.mark.parametrize("like", [False, True])
@pytest.mark.parametrize(
    ("op", "attributes", "law"),
    [
        ("RandomNormal", {"mean": 2.0, "scale": 3.0}, stats.norm(2, 3)),
        ("RandomUniform", {"low": -1.0, "high": 4.0}, stats.uniform(-1, 5)),
    ],
)
def test_continuous_draws(op, attributes, law, like, tmp_path):
    if like:
        values = draw(tmp_path, op + "Like", [ZEROS], **attributes)[0]
    else:
        model, _ = save_node(tmp_path, op, [], shape=[COUNT], **attributes)
        harness.opscope("run", model, "--save", tmp_path)
        values = harness.saved_outputs(tmp_path)[0]
    assert stats.kstest(values, law.cdf).pvalue > LEVEL
    assert stats.pearsonr(values[1:], values[:-1]).pvalue > LEVEL


def test_bernoulli(tmp_path):
    chances = [0, 0.1, 0.7, 1]
    values = draw(tmp_path, "Bernoulli", [np.float64(chances)[:, None] + ZEROS])[0]
    for row, chance in zip(values, chances, strict=True):
        assert stats.binomtest(int(row.sum()), COUNT, chance).pvalue > LEVEL


def test_multinomial(tmp_path):
    chances = np.array([[0.1, 0.6, 0.3], [0.5, 0.25, 0.25]])
    values = draw(tmp_path, "Multinomial", [np.float32(np.log(chances) + 3)], sample_size=COUNT)[0]
    for row, expected in zip(values, chances, strict=True):
        assert stats.chisquare(np.bincount(row), expected * COUNT).pvalue > LEVEL


def test_dropout_in_training(tmp_path):
    values, mask = draw(tmp_path, "Dropout", [ZEROS + 3, np.float32(0.75), True], outputs=2)
    np.testing.assert_array_equal(values, mask * 12)
    assert stats.binomtest(int(mask.sum()), COUNT, 0.25).pvalue > LEVEL


def test_nodes_draw_apart_and_builds_draw_alike(tmp_path):
    nodes = [helper.make_node("RandomUniformLike", "x", name) for name in "ab"]
    model = save(tmp_path, nodes, {"x": ZEROS}, "ab")
    first, second = (
        harness.run(model, {"x": ZEROS}, tmp_path, "--threads", count) for count in (1, 2)
    )
    np.testing.assert_array_equal(first, second)
    assert stats.pearsonr(*first).pvalue > LEVEL
