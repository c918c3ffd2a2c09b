"""A training step, with the settings and the loss that the built-in engine would take."""

from __future__ import annotations

import re
from typing import Any

import torch
from opscope_worker import BadInputError
from torch.nn import functional

from opscope_torch.model import Model, named_tensors, own_name


def freeze(module: Any, patterns: str) -> None:
    for pattern in filter(None, map(str.strip, patterns.split(","))):
        expression = ".*".join(map(re.escape, pattern.split("*")))
        found = [
            weight
            for name, weight in module.named_parameters()
            if re.fullmatch(expression, own_name(name))
        ]
        if not found:
            raise BadInputError(f"--freeze '{pattern}' matches no parameter")
        for weight in found:
            weight.requires_grad_(False)


def optimizer_of(parameters: list[Any], settings: dict[str, str]) -> Any:
    """At a rate of 0, so that every step computes on the same numbers."""
    kind = settings.get("optimizer", "sgd").lower()
    momentum = float(settings.get("momentum", 0.9))
    decay = float(settings.get("weight-decay", 0))
    if kind == "sgd":
        return torch.optim.SGD(parameters, 0.0, momentum=momentum, weight_decay=decay)
    if kind == "adam":
        return torch.optim.AdamW(parameters, 0.0, betas=(momentum, 0.999), weight_decay=decay)
    raise BadInputError(f"PyTorch has no optimizer '{kind}'; choose sgd or adam")


class Training:
    def __init__(self, model: Model, settings: dict[str, str], seed: int) -> None:
        self.settings = settings
        self.seed = seed
        freeze(model.module, settings.get("freeze", ""))
        if settings.get("statistics", "").lower() == "frozen":
            for module in model.module.modules():
                if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                    module.eval()
        self.parameters = {n: p for n, p in model.module.named_parameters() if p.requires_grad}
        self.wants_inputs = settings.get("input-gradients", "").lower() == "on"
        self.wants_inputs |= not self.parameters
        weights = list(self.parameters.values())
        self.optimizer = optimizer_of(weights, settings) if weights else None
        self.kind = ""
        self.take_inputs(model)

    def take_inputs(self, model: Model) -> None:
        real = {name: t for name, t in model.inputs().items() if t.is_floating_point()}
        self.inputs = {n: t.requires_grad_() for n, t in real.items() if self.wants_inputs}
        if not self.parameters and not self.inputs:
            raise BadInputError("--train: the model has no parameter and no real-valued input")
        self.target: Any = None

    def read_output(self, result: Any) -> tuple[str, Any]:
        outputs = {name or "output": t for name, t in named_tensors(result).items()}
        name = self.settings.get("loss-of", next(iter(outputs), ""))
        if name not in outputs:
            raise BadInputError(
                f"--loss-of: the model has no output '{name}'; it has: {', '.join(outputs)}"
            )
        return name, outputs[name]

    def choose_loss(self, name: str, output: Any) -> None:
        self.kind = self.settings.get("loss", "auto").lower()
        if self.kind == "auto":
            has_classes = output.dim() == 2 or output.shape[2:] == (1, 1) or "logits" in name
            has_classes = has_classes and output.dim() > 1 and self.rows_of(output).shape[1] > 1
            self.kind = "cross-entropy" if has_classes else "mse" if output.dim() else "own"
        generator = torch.Generator().manual_seed(self.seed)
        if self.kind == "cross-entropy":
            if output.dim() < 2:
                raise BadInputError(f"--loss cross-entropy: output '{name}' has no classes")
            count, classes, *image = self.rows_of(output).shape
            self.target = torch.randint(classes, (count, *image), generator=generator)
        else:
            self.target = torch.randn(output.shape, generator=generator).to(output.dtype)
        self.target = self.target.to(output.device)

    @staticmethod
    def rows_of(output: Any) -> Any:
        """Classes lie on axis 1 of an image, and otherwise last."""
        return output if output.dim() in (2, 4) else output.reshape(-1, output.shape[-1])

    def loss(self, result: Any) -> Any:
        name, output = self.read_output(result)
        if self.target is None:
            self.choose_loss(name, output)
        if self.kind == "cross-entropy":
            return functional.cross_entropy(self.rows_of(output), self.target)
        return functional.mse_loss(output, self.target) if self.kind == "mse" else output.mean()

    def clear(self) -> None:
        for tensor in (*self.parameters.values(), *self.inputs.values()):
            tensor.grad = None

    def update(self) -> None:
        if self.optimizer:
            self.optimizer.step()

    def first_gradient(self) -> dict[str, Any]:
        """It has passed through the whole model."""
        for name, tensor in (self.parameters | self.inputs).items():
            if tensor.grad is not None:
                return {f"{own_name(name)}:grad": tensor.grad}
        return {}
