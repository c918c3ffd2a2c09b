"""What MXNet's own operators mean in a training step."""

from pathlib import Path

import numpy as np
import pytest
import steps
from symbols import Model

X = np.random.default_rng(0).normal(size=(4, 3, 6, 6)).astype(np.float32)


@pytest.mark.parametrize("stored", [False, True])
def test_a_network_without_weights_learns(tmp_path: Path, stored: bool) -> None:
    model = Model()

    def variables(*names: str) -> list[list[int]]:
        return [model.add("null", name=name) for name in names]

    y = model.add("Convolution", model.input(X), *variables("w", "b"), kernel=(3, 3), num_filter=8)
    y = model.add(
        "BatchNorm", y, *variables("gamma", "beta", "mean", "var"), use_global_stats=stored
    )
    y = model.add("Pooling", model.add("relu", y), kernel=(2, 2), stride=(2, 2))
    y = model.add("FullyConnected", y, *variables("fw", "fb"), num_hidden=4)
    model.add("SoftmaxOutput", y, *variables("softmax_label"))
    taken = steps.take(
        model.save(tmp_path), model.inputs, tmp_path, "--steps", 30, labels=np.arange(4)
    )
    assert taken.losses[-1] < taken.losses[0] / 10
    # Gamma is fixed unless the node says otherwise.
    assert set(taken.gradients) == {"w", "b", "beta", "fw", "fb"}
    assert set(taken.weights) - set(taken.gradients) == (set() if stored else {"mean", "var"})


def test_no_gradient_passes_a_block(tmp_path: Path) -> None:
    model = Model()
    product = model.add("elemwise_mul", model.input(X), model.weight(X, "w"))
    model.add("elemwise_mul", product, model.add("BlockGrad", product))
    taken = steps.take(model.save(tmp_path), model.inputs, tmp_path, "--loss", "own")
    steps.assert_close(taken.gradients, {"w": X**3 / X.size}, 1e-6)
