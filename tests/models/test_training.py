"""Gradients and optimiser steps against PyTorch's, which computes in doubles here."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness
import pytest
import steps
import torch
from torch import Tensor, nn
from torch.nn import functional

TOLERANCE = 1e-4
CLASSES = 4


class Convolutional(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()
        )
        self.block = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=1, groups=16, bias=False),
            nn.BatchNorm2d(16),
            nn.Hardswish(),
            nn.Conv2d(16, 16, 1),
        )
        self.down = nn.Conv2d(16, 24, 3, stride=2, padding=1)
        self.up = nn.ConvTranspose2d(24, 8, 2, stride=2)
        self.head = nn.Linear(24, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.stem(x), 3, 2, 1)
        x = x + self.block(x)
        x = torch.cat([x, self.up(functional.silu(self.down(x)))], 1)
        return self.head(functional.avg_pool2d(x, 2).tanh().mean((2, 3)))


class Block(nn.Module):
    """The keys have no bias: its gradient is 0, and Adam would turn rounding into steps."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.value, self.mix = (nn.Linear(32, 32) for _ in range(3))
        self.key = nn.Linear(32, 32, bias=False)
        self.first, self.second = nn.LayerNorm(32), nn.LayerNorm(32)
        self.dense = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))

    def forward(self, x: Tensor) -> Tensor:
        parts = (self.query, self.key, self.value)
        heads = [part(x).unflatten(2, (4, 8)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = self.first(x + self.mix(mixed.transpose(1, 2).flatten(2)))
        return self.second(x + self.dense(x))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(20, 32)
        self.places = nn.Parameter(torch.randn(16, 32) / 4)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(32, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(self.words(x) + self.places[: x.shape[1]])[:, -1])


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.RNNBase]) -> None:
        super().__init__()
        self.words = nn.Embedding(20, 12)
        self.layers = kind(12, 16, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(32, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(self.words(x))[0][:, -1])


class Lamb(torch.optim.Optimizer):
    """Algorithm 2 of You et al., 2020, which PyTorch lacks."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        for w in self.param_groups[0]["params"]:
            count, mean, square = self.state[w].get("moments", (0, 0, 0))
            count, mean = count + 1, 0.9 * mean + 0.1 * w.grad
            square = 0.999 * square + 0.001 * w.grad**2
            self.state[w]["moments"] = count, mean, square
            direction = mean / (1 - 0.9**count) / ((square / (1 - 0.999**count)).sqrt() + 1e-6)
            direction += self.defaults["weight_decay"] * w
            w -= self.defaults["lr"] * w.norm() / direction.norm() * direction


@dataclass
class Task:
    """The label can be read off the input: its bright quarter, or its first token."""

    network: nn.Module
    path: Path
    x: Tensor
    labels: Tensor

    def take(self, folder: Path, *flags: object) -> steps.Steps:
        inputs = {"x": self.x.numpy()}
        return steps.take(self.path, inputs, folder, *flags, labels=self.labels.numpy())

    def backward(self, network: nn.Module) -> float:
        network.zero_grad()
        x = self.x.double() if self.x.is_floating_point() else self.x
        loss = functional.cross_entropy(network(x), self.labels)
        loss.backward()
        return float(loss.detach())


@pytest.fixture(scope="module", params=["cnn", "transformer", "LSTM", "GRU", "RNN"])
def task(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Task:
    torch.manual_seed(8)
    labels = torch.arange(32) % CLASSES
    if request.param == "cnn":
        network: nn.Module = Convolutional()
        x = torch.randn(32, 3, 16, 16)
        for image, label in zip(x, labels.tolist(), strict=True):
            image[label % 3, 4 * label : 4 * label + 4] += 2
    else:
        recurrent = getattr(nn, request.param, None)
        network = Recurrent(recurrent) if recurrent else Transformer()
        x = torch.randint(CLASSES, 20, (32, 7))
        x[:, 0] = labels
    # The exporter merges tensors that are equal, as those of fresh normalisations are.
    with torch.no_grad():
        for tensor in network.state_dict().values():
            if tensor.is_floating_point():
                tensor += torch.rand_like(tensor) / 50
    path = tmp_path_factory.mktemp(request.param) / "m.onnx"
    options = {"dynamo": False, "do_constant_folding": False, "opset_version": 20}
    torch.onnx.export(network.eval(), (x,), path, input_names=["x"], **options)
    return Task(network, path, x, labels)


def arrays(tensors: Iterable[tuple[str, Tensor]]) -> dict[str, Any]:
    return {name: tensor.detach().numpy() for name, tensor in tensors}


@pytest.mark.parametrize("build", [*harness.every_build(), "fusion=off", "mode=eager"])
@pytest.mark.parametrize("statistics", ["batch", "frozen"])
def test_gradients(task: Task, tmp_path: Path, statistics: str, build: str) -> None:
    network = copy.deepcopy(task.network).double().train(statistics == "batch")
    loss = task.backward(network)
    taken = task.take(tmp_path, "--statistics", statistics, "--build", build)
    assert taken.losses == [pytest.approx(loss, rel=TOLERANCE)]
    expected = arrays((name, w.grad) for name, w in network.named_parameters())
    steps.assert_close(taken.gradients, expected, TOLERANCE)


@pytest.mark.parametrize("backend", harness.backends())
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lamb"])
def test_five_steps(task: Task, tmp_path: Path, optimizer: str, backend: str) -> None:
    network = copy.deepcopy(task.network).double().train()
    parameters = list(network.parameters())
    theirs = {
        "sgd": torch.optim.SGD(parameters, 0.01, momentum=0.9, weight_decay=0.01),
        "adam": torch.optim.AdamW(parameters, 0.001, weight_decay=0.01),
        "lamb": Lamb(parameters, 0.001, weight_decay=0.01),
    }[optimizer]
    losses = []
    for _ in range(5):
        losses.append(task.backward(network))
        theirs.step()
    flags = ("--optimizer", optimizer, "--weight-decay", 0.01, "--build", f"backend={backend}")
    taken = task.take(tmp_path, *flags, "--steps", 5)
    assert taken.losses == pytest.approx(losses, rel=TOLERANCE)
    # PyTorch's running variance is the unbiased one, and ONNX's is not.
    expected = arrays(item for item in network.state_dict().items() if "num_batches" not in item[0])
    for tensors in (expected, taken.weights):
        for name in [name for name in tensors if name.endswith("running_var")]:
            del tensors[name]
    steps.assert_close(taken.weights, expected, TOLERANCE)


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.05), ("adam", 0.01), ("lamb", 0.02)])
def test_the_loss_falls(task: Task, tmp_path: Path, optimizer: str, rate: float) -> None:
    # LAMB's steps keep their length, so it leaves a minimum again, in PyTorch as well.
    count = 60 if optimizer == "lamb" else 200
    taken = task.take(tmp_path, "--optimizer", optimizer, "--learning-rate", rate, "--steps", count)
    assert taken.losses[-1] < taken.losses[0] / 10
    assert (taken.others["output"].argmax(1) == task.labels.numpy()).all()
