"""Each training step takes the branches, turns and sizes that its own weights decide."""

import numpy as np
import pytest
import steps
from graphs import declare, floats, graph, save
from onnx import helper

node = helper.make_node
RANDOM = np.random.default_rng(3)
X = abs(floats(RANDOM, 5)) + 0.5
RATE = 0.1


def take(model, count, *flags):
    flags += ("--loss=own", "--steps", count, "--learning-rate", RATE)
    return steps.take(model, {"x": X}, model.parent, *flags)


@pytest.mark.parametrize("build", ["default", "mode=eager"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("count", [4, 9])
def test_a_branch_follows_the_weights_and_the_optimiser_goes_on(count, optimizer, build, tmp_path):
    """The gate falls in one branch and rises in the other. Each has weights of its own."""
    w = {"gate": np.full(5, 0.15, np.float32), "w": floats(RANDOM, 5), "v": floats(RANDOM, 5)}

    def branch(op, name):
        nodes = [
            node("Mul", ["x", name], "p"),
            node("Mul", "pp", "q"),
            node(op, ["q", "gate"], "r"),
        ]
        return graph(nodes, [], "r", {name: w[name]})

    nodes = [node("ReduceSum", ["gate"], "s", keepdims=0), node("Greater", "sz", "c")]
    branches = {"else_branch": branch("Sub", "w"), "then_branch": branch("Add", "v")}
    constants = {"gate": w["gate"], "z": np.float32(0)}
    model = save(tmp_path, [*nodes, node("If", "c", "y", **branches)], {"x": X}, "y", constants)
    taken = take(model, count, "--optimizer", optimizer, "--momentum", 0.9, "--build", build)

    w = {name: value.astype(np.float64) for name, value in w.items()}
    states = {name: [0, 0, 0] for name in w}
    losses, signs = [], []
    for _ in range(count):
        signs.append(1 if w["gate"].sum() > 0 else -1)
        own = "v" if signs[-1] > 0 else "w"
        losses.append(((X * w[own]) ** 2 + signs[-1] * w["gate"]).mean())
        for name, g in {"gate": np.full(5, signs[-1] / 5), own: 2 * X * X * w[own] / 5}.items():
            mean, square, updates = states[name]
            mean = 0.9 * mean + (g if optimizer == "sgd" else 0.1 * g)
            states[name] = mean, square, updates = mean, 0.999 * square + 0.001 * g * g, updates + 1
            spread = (np.sqrt(square / (1 - 0.999**updates)) + 1e-8) * (1 - 0.9**updates)
            w[name] = w[name] - RATE * mean / (1 if optimizer == "sgd" else spread)
    assert signs[0] == 1
    assert -1 in signs or (optimizer, count) == ("sgd", 4)
    assert taken.losses == pytest.approx(losses, abs=1e-5)
    steps.assert_close(taken.weights, {name: w[name] for name in w if states[name][2]}, 1e-4)


def test_a_loop_follows_the_weights(tmp_path):
    """It adds `x` as often as the weights' sum says."""
    declared = [declare("turn", np.array(0)), declare("going", np.array(True)), declare("a", X)]
    body = graph([node("Add", "ax", "b")], declared, ["going", "b"])
    nodes = [node("ReduceSum", "w", "s", keepdims=0), node("Cast", "s", "n", to=7)]
    nodes.append(node("Loop", ["n", "", "w"], "y", body=body))
    w = np.full(5, 0.63, np.float32)
    taken = take(save(tmp_path, nodes, {"x": X}, "y", {"w": w}), 4, "--momentum", 0)
    sums = [3.15, 3.05, 2.95, 2.85]
    assert taken.losses == pytest.approx([s / 5 + int(s) * X.mean() for s in sums], abs=1e-5)


def test_a_size_follows_the_weights(tmp_path):
    """The loss is the mean of the positive weights, which fall below zero one after another."""
    nodes = [node("Greater", "wz", "c"), node("Mul", "wx", "p"), node("NonZero", "c", "i")]
    w = np.array([0.01, 0.05, 0.1, 2, 3], np.float32)
    constants = {"w": w, "z": np.float32(0)}
    model = save(tmp_path, [*nodes, node("Gather", "pi", "y")], {"x": X}, "y", constants)
    taken = take(model, 6, "--momentum", 0)
    losses = []
    for _ in range(6):
        losses.append((w * X)[w > 0].mean())
        w = w - RATE * X * (w > 0) / (w > 0).sum()
    assert (w > 0).sum() == 2
    assert taken.losses == pytest.approx(losses, abs=1e-5)
