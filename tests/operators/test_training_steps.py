"""`run --train` against the same arithmetic in NumPy's doubles."""

from pathlib import Path
from typing import Any

import graphs
import harness
import numpy as np
import onnx
import pytest
import steps
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(8)
X = graphs.floats(RANDOM, 6, 32) / 8
CLASSES = RANDOM.integers(0, 16, 6)
node = helper.make_node


def weights_of(model: Path) -> steps.Arrays:
    stored = onnx.load(model).graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor).astype(np.float64) for tensor in stored}


def loss_and_gradients(w: steps.Arrays, target: Any) -> tuple[float, steps.Arrays]:
    """Of `harness.small_model`."""
    hidden = np.maximum(X @ w["w1"], 0)
    y = hidden @ w["w2"].T + w["bias"]
    if target.dtype.kind == "f":
        loss, dy = ((y - target) ** 2).mean(), 2 * (y - target) / y.size
    else:
        chances = np.exp(y) / np.exp(y).sum(1, keepdims=True)
        loss = -np.log(chances[range(len(y)), target]).mean()
        dy = (chances - np.eye(16)[target]) / len(y)
    return loss, {"w1": X.T @ (dy @ w["w2"] * (hidden > 0)), "w2": dy.T @ hidden, "bias": dy.sum(0)}


def moved(optimizer: str, w: Any, g: Any, state: list[Any], step: int) -> Any:
    """At a rate of 0.01, a momentum of 0.8 and a decay of 0.1."""
    if optimizer == "sgd":
        state[0] = 0.8 * state[0] + g + 0.1 * w
        return w - 0.01 * state[0]
    state[:] = 0.8 * state[0] + 0.2 * g, 0.999 * state[1] + 0.001 * g * g
    spread = np.sqrt(state[1] / (1 - 0.999**step)) + (1e-6 if optimizer == "lamb" else 1e-8)
    direction = state[0] / (1 - 0.8**step) / spread + 0.1 * w
    trust = np.linalg.norm(w) / np.linalg.norm(direction) if optimizer == "lamb" else 1
    return w - 0.01 * trust * direction


@pytest.mark.parametrize("build", [*graphs.builds(), "mode=eager"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lamb"])
def test_five_steps(tmp_path: Path, optimizer: str, build: str) -> None:
    model = harness.small_model(tmp_path / "m.onnx")
    target = graphs.floats(np.random.default_rng(1), 6, 16) if optimizer == "adam" else CLASSES
    flags = ("--optimizer", optimizer, "--steps", 5, "--learning-rate", 0.01, "--build", build)
    flags += ("--momentum", 0.8, "--weight-decay", 0.1)
    taken = steps.take(model, {"x": X}, tmp_path, *flags, labels=target)
    w = weights_of(model)
    states = {name: [0, 0] for name in w}
    for step in range(1, 6):
        loss, gradients = loss_and_gradients(w, target)
        assert taken.losses[step - 1] == pytest.approx(loss, rel=1e-5)
        w = {name: moved(optimizer, w[name], gradients[name], states[name], step) for name in w}
    steps.assert_close(taken.gradients, gradients, 1e-4)
    steps.assert_close(taken.weights, w, 1e-5)
    assert taken.others["loss"] == np.float32(taken.losses[-1])


def test_a_seeded_target_is_saved_and_follows_the_seed(tmp_path: Path) -> None:
    model = harness.small_model(tmp_path / "m.onnx")
    first, second = (steps.take(model, {"x": X}, tmp_path, "--seed", seed) for seed in (1, 2))
    assert (first.others["target"] != second.others["target"]).any()
    loss, gradients = loss_and_gradients(weights_of(model), first.others["target"])
    assert first.losses == [pytest.approx(loss, rel=1e-5)]
    steps.assert_close(first.gradients, gradients, 1e-5)


def test_frozen_weights_stay_and_inputs_get_gradients(tmp_path: Path) -> None:
    model = harness.small_model(tmp_path / "m.onnx")
    flags = ("--freeze", "w*", "--input-gradients", "on")
    taken = steps.take(model, {"x": X}, tmp_path, *flags)
    assert (set(taken.gradients), set(taken.weights)) == ({"x", "bias"}, {"bias"})


def test_16_bit_products_are_close_and_differ(tmp_path: Path) -> None:
    model = harness.small_model(tmp_path / "m.onnx")
    target = np.zeros((6, 16), np.float32)
    taken = steps.take(model, {"x": X}, tmp_path, "--build", "precision=f16", labels=target)
    expected = loss_and_gradients(weights_of(model), target)[1]
    assert 50 < harness.sqnr(expected["w2"], taken.gradients["w2"]) < 90


@pytest.mark.parametrize(
    ("last", "name", "shape", "target"),
    [
        ("Identity", "y", (4, 5), (4,)),
        ("Identity", "y", (4, 5, 1, 1), (4, 1, 1)),
        ("Identity", "logits", (2, 3, 5), (2, 3)),
        ("Softmax", "y", (2, 3, 5), (2, 3)),
        ("Identity", "y", (2, 3, 5), None),
        ("Identity", "y", (4, 1), None),
        ("Identity", "y", (2, 3, 4, 5), None),
    ],
)
def test_the_usual_loss(tmp_path: Path, last: str, name: str, shape: Any, target: Any) -> None:
    w = graphs.floats(np.random.default_rng(0), *shape)
    inputs = {"x": np.full(1, 30, np.float32)}
    nodes = [node("Mul", ["x", "w"], ["a"]), node(last, ["a"], [name])]
    taken = steps.take(graphs.save(tmp_path, nodes, inputs, [name], {"w": w}), inputs, tmp_path)
    given, scores = taken.others["target"], 30 * w.astype(np.float64)
    if target is None:
        expected = ((scores - given) ** 2).mean()
    else:
        assert given.shape == target
        rows = scores.reshape(-1, 5)
        expected = (np.log(np.exp(rows).sum(1)) - rows[range(len(rows)), given.ravel()]).mean()
    assert taken.losses == [pytest.approx(expected, rel=1e-5)]


@pytest.mark.parametrize("statistics", ["batch", "frozen"])
def test_batch_norm_and_its_running_statistics(tmp_path: Path, statistics: str) -> None:
    x = graphs.floats(np.random.default_rng(0), 4, 3, 5, 2) * 2 + 1
    stored = {name: np.full(3, 0.5, np.float32) for name in ("gamma", "beta", "mean", "variance")}
    layer = node("BatchNormalization", ["x", *stored], ["y"], momentum=0.75)
    model = graphs.save(tmp_path, [layer], {"x": x}, ["y"], stored)
    flags = ("--statistics", statistics, "--steps", 2, "--learning-rate", 0)
    taken = steps.take(model, {"x": x}, tmp_path, *flags)
    mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
    after = {"gamma": stored["gamma"], "beta": stored["beta"]}
    if statistics == "batch":
        for name, latest in (("mean", mean), ("variance", variance)):
            after[name] = 0.5 * 0.75**2 + latest.ravel() * (1 - 0.75**2)
    else:
        mean, variance = 0.5, 0.5
    y = (x - mean) / np.sqrt(variance + 1e-5) * 0.5 + 0.5
    np.testing.assert_allclose(taken.others["output"], y, atol=1e-5)
    steps.assert_close(taken.weights, after, 1e-5)
    assert set(taken.gradients) == {"gamma", "beta"}


def test_dropout_draws_anew_in_each_step(tmp_path: Path) -> None:
    inputs = {"x": np.ones((100, 100), np.float32)}
    nodes = [node("Dropout", ["x", "ratio"], ["y"])]
    model = graphs.save(tmp_path, nodes, inputs, ["y"], {"ratio": np.float32(0.25)})
    first, second = (steps.take(model, inputs, tmp_path, "--steps", count) for count in (1, 2))
    for taken in (first, second):
        y = taken.others["output"]
        np.testing.assert_allclose(np.unique(y), [0, 4 / 3], rtol=1e-6)
        assert (y == 0).mean() == pytest.approx(0.25, abs=0.02)
    both = (first.others["output"] == 0) & (second.others["output"] == 0)
    assert both.mean() == pytest.approx(0.25**2, abs=0.01)


def test_settings_and_masks_are_no_weights(tmp_path: Path) -> None:
    inputs = {"x": graphs.floats(np.random.default_rng(0), 1, 2, 2, 2)}
    stored = {
        "scales": np.array([1, 1, 2, 2], np.float32),
        "half": np.array([0.5], np.float32),
        "mask": np.array([0, 0, 0, -np.inf], np.float32),
        "w": np.ones((4, 1), np.float16),
        "bias": np.ones(1, np.float32),
    }
    nodes = [
        node("Resize", ["x", "", "scales"], ["a"]),
        node("Mul", ["a", "half"], ["b"]),
        node("Add", ["b", "mask"], ["c"]),
        node("Relu", ["c"], ["d"]),
        node("Cast", ["w"], ["wide"], to=onnx.TensorProto.FLOAT),
        node("MatMul", ["d", "wide"], ["e"]),
        node("Add", ["e", "bias"], ["y"]),
    ]
    taken = steps.take(graphs.save(tmp_path, nodes, inputs, ["y"], stored), inputs, tmp_path)
    assert {name: w.dtype for name, w in taken.weights.items()} == {"w": "f4", "bias": "f4"}


@pytest.mark.parametrize(("dtype", "low"), [("f2", -np.inf), ("f2", -65504), ("f8", -np.inf)])
def test_a_mask_of_any_type_is_no_weight(tmp_path: Path, dtype: str, low: float) -> None:
    inputs = {"x": np.ones((1, 3), dtype)}
    stored = {"w": np.array([1, 2, 3], "f2"), "mask": np.array([0, 0, low], dtype)}
    nodes = [node("CastLike", ["w", "x"], ["v"]), node("Mul", ["x", "v"], ["a"])]
    nodes += [node("Add", ["a", "mask"], ["b"]), node("Softmax", ["b"], ["y"])]
    model = graphs.save(tmp_path, nodes, inputs, ["y"], stored)
    taken = steps.take(model, inputs, tmp_path, "--steps", 2, labels=np.array([0]))
    assert set(taken.weights) == {"w"}
    assert taken.losses[1] < taken.losses[0]


@pytest.mark.parametrize("statistics", ["batch", "frozen"])
def test_statistics_behind_other_nodes_stay_statistics(tmp_path: Path, statistics: str) -> None:
    inputs = {"x": graphs.floats(np.random.default_rng(0), 4, 3, 2, 2)}
    stored = {"scale": np.float32([1, 2, 3]), "bias": np.float32([0, 1, 0])}
    layer = node("BatchNormalization", ["x", "scale", "bias", "mean", "variance"], ["y"])
    plain = stored | {"mean": np.float32([1, 0, 2]), "variance": stored["scale"]}
    behind = [
        node("Cast", ["narrow"], ["mean"], to=onnx.TensorProto.FLOAT),
        node("Identity", ["scale"], ["variance"]),
    ]
    flags = ("--statistics", statistics, "--steps", 2)
    expected, taken = (
        steps.take(graphs.save(tmp_path, nodes, inputs, ["y"], given), inputs, tmp_path, *flags)
        for nodes, given in (
            ([layer], plain),
            ([*behind, layer], stored | {"narrow": np.float16(plain["mean"])}),
        )
    )
    steps.assert_close(taken.gradients, expected.gradients, 0)
    steps.assert_close(taken.weights, expected.weights, 0)


@pytest.mark.parametrize(
    ("op", "attributes", "power"),
    [
        ("ReduceL2", {}, 2),
        ("GlobalLpPool", {"p": 3}, 3),
        ("LpPool", {"p": 2, "kernel_shape": [2]}, 2),
    ],
)
def test_a_norm_of_zeros_has_no_slope(tmp_path: Path, op: str, attributes: Any, power: int) -> None:
    """The mean of two norms of x w, of which one is 0."""
    inputs = {"x": np.float32([[[0, 0]], [[3, 4]]])}
    stored = {"w": np.float32([1, 2]), "axes": np.array([2])}
    norm = node(op, ["a", "axes"] if op == "ReduceL2" else ["a"], ["y"], **attributes)
    model = graphs.save(tmp_path, [node("Mul", ["x", "w"], ["a"]), norm], inputs, ["y"], stored)
    a = np.array([3.0, 8.0])
    slope = (a / np.linalg.norm(a, power)) ** (power - 1) * [3, 4] / 2
    steps.assert_close(
        steps.take(model, inputs, tmp_path, "--loss", "own").gradients, {"w": slope}, 1e-5
    )


def test_an_earlier_steps_further_files_are_removed(tmp_path: Path) -> None:
    command = ("run", harness.small_model(tmp_path / "m.onnx"), "--train", "--save", tmp_path)
    harness.opscope(*command)
    (tmp_path / "weight_notes.pb").touch()
    harness.opscope(*command, "--freeze", "w*", "--force")
    numbered = {path.name for path in tmp_path.glob("*_*.pb")}
    assert numbered == {"gradient_0.pb", "weight_0.pb", "weight_notes.pb"}


def test_a_loop_whose_length_is_computed_shares_its_weight(tmp_path: Path) -> None:
    """y = x w^3, so that its mean has a slope of 3 x w^2 / 4."""
    inputs = {"x": np.array([1, 2, 0, 4], np.float32)}
    w = np.array([0.5, 1, 2, -1], np.float32)
    turn = [node("Identity", ["go"], ["on"]), node("Mul", ["old", "w"], ["new"])]
    carried = {"i": np.int64(0), "go": np.bool_(True), "old": w}
    nodes = [
        node("Mul", ["x", "w"], ["early"]),
        node("NonZero", ["early"], ["places"]),
        node("Size", ["places"], ["turns"]),
        node("Loop", ["turns", "", "x"], ["y"], body=graphs.graph(turn, carried, ["on", "new"])),
    ]
    model = graphs.save(tmp_path, nodes, inputs, ["y"], {"w": w})
    taken = steps.take(model, inputs, tmp_path, "--loss", "own")
    slope = 3 * inputs["x"] * w**2 / 4
    steps.assert_close(taken.gradients, {"w": slope}, 1e-6)
    steps.assert_close(taken.weights, {"w": w - 0.01 * slope}, 1e-6)


def test_a_missing_rule_names_the_node(tmp_path: Path) -> None:
    inputs = {"x": np.eye(3, dtype=np.float32)}
    nodes = [node("Add", ["x", "w"], ["a"]), node("Det", ["a"], ["d"], "volume")]
    nodes.append(node("Mul", ["d", "v"], ["y"]))
    stored = {"w": inputs["x"], "v": np.ones(2, np.float32)}
    model = graphs.save(tmp_path, nodes, inputs, ["y", "a"], stored)
    command = ("run", model, "--train", "--save", tmp_path / "out")
    assert "node 'volume' (Det): has no gradient" in harness.error_of(*command)
    assert not (tmp_path / "out").exists()
    assert set(steps.take(model, inputs, tmp_path, "--freeze", "w").gradients) == {"v"}
    assert set(steps.take(model, inputs, tmp_path, "--loss-of", "a").gradients) == {"w"}


@pytest.mark.parametrize(
    ("flags", "labels", "words"),
    [
        (("--optimizer", "rmsprop"), None, "it may be sgd, adam, lamb"),
        (("--momentum", "1"), None, "momentum='1' is not valid"),
        (("--learning-rate", "nan"), None, "learning-rate='nan' is not valid"),
        (("--freeze", "w3"), None, "no weight is named 'w3'"),
        (("--freeze", "*"), None, "nothing to train"),
        (("--loss-of", "z"), None, "did you mean 'y'"),
        (("--build", "quant=signed"), None, "int8 layers cannot be trained"),
        ((), np.array([16]), "a label is 16, and 'y' has 16 classes"),
        ((), np.array([1, 2]), "the labels are i64 2, and the loss of 'y' needs i64 1"),
        (("--loss", "cross-entropy"), np.array([1.0]), "needs i64 1"),
    ],
)
def test_mistakes(tmp_path: Path, flags: Any, labels: Any, words: str) -> None:
    model = harness.small_model(tmp_path / "m.onnx")
    if labels is not None:
        np.save(tmp_path / "labels.npy", labels)
        flags += ("--labels", tmp_path / "labels.npy")
    assert words in harness.error_of("run", model, "--train", "--save", tmp_path / "out", *flags)


def test_nothing_is_replaced_unasked_or_saved_after_an_overflow(tmp_path: Path) -> None:
    model = harness.small_model(tmp_path / "m.onnx")
    command = ("run", model, "--save", tmp_path / "out")
    assert "requires --train" in harness.error_of(*command, "--steps", 2)
    wild = ("--train", "--loss", "mse", "--learning-rate", 1000, "--steps", 50)
    assert "lower the --learning-rate" in harness.error_of(*command, *wild, status=4)
    assert not (tmp_path / "out").exists()
    harness.opscope(*command, "--train")
    assert "--force" in harness.error_of(*command, "--train")
