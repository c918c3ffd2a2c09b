"""One run of a build: its module on its device and in its precision, compiled or not."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from opscope_worker import BadInputError, Message

from opscope_torch.events import mark
from opscope_torch.inputs import take_inputs
from opscope_torch.model import Model, dtype_name, named_tensors
from opscope_torch.training import Training

PRECISIONS = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def available_device(name: str) -> Any:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise BadInputError(f"device={name} is not available: {cause}") from None


class Work:
    def __init__(self, model: Model, request: Message) -> None:
        options, self.seed = request["options"], request["seed"]
        self.model = model
        self.device = available_device(options.get("device", "cpu"))
        if self.device.type == "meta":
            raise BadInputError("device=meta computes nothing; choose another")
        self.synchronize = None
        if self.device.type != "cpu":
            self.synchronize = torch.get_device_module(self.device).synchronize
        self.dtype = PRECISIONS.get(options.get("precision", ""))
        trains = "training" in request
        # A step keeps its weights in f32, as mixed-precision training does.
        self.autocasts = trains and self.dtype not in (None, torch.float32)
        self.place(None if self.autocasts else self.dtype)
        self.warnings = take_inputs(model, request["inputs"])
        if not model.is_export:  # whose mode was fixed when it was exported
            model.module.train(trains)
        torch.set_grad_enabled(trains)
        self.training = Training(model, request["training"], self.seed) if trains else None
        self.function = model.module
        if (mode := options.get("compile", "off")) != "off":
            plain = getattr(model.module, "_orig_mod", model.module)
            self.function = torch.compile(plain, mode=None if mode == "on" else mode)

    def place(self, dtype: Any) -> None:
        self.model.module.to(self.device, dtype)
        self.model.set_inputs(
            [
                tensor.detach().to(self.device, dtype if tensor.is_floating_point() else None)
                for tensor in self.model.inputs().values()
            ]
        )

    def feed(self, files: list[Message]) -> None:
        take_inputs(self.model, files)
        if self.training:
            self.training.take_inputs(self.model)

    def precision(self) -> str:
        """The one that was asked for, or else that of the largest weight or input."""
        tensors = [*self.model.module.parameters()] or [*self.model.inputs().values()]
        real = [tensor for tensor in tensors if tensor.is_floating_point()]
        largest = max(real, key=torch.numel).dtype if real else torch.float32
        return dtype_name(self.dtype or largest)

    def precise(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.dtype) if self.autocasts else nullcontext()

    def forward(self, function: Any) -> Any:
        if self.training:  # dropout keeps its masks
            (torch if self.synchronize else torch.default_generator).manual_seed(self.seed)
        with self.precise():
            return self.model.call(function)

    def step(self, training: Training, function: Any) -> Any:
        training.clear()
        result = self.forward(function)
        with mark("phase", "loss"), self.precise():
            loss = training.loss(result)
        del result
        with mark("phase", "backward"):
            loss.backward()
        with mark("phase", "update"):
            training.update()
        return loss

    def run(self, function: Any = None) -> Any:
        """`function` stands in for the module."""
        function = self.function if function is None else function
        if self.training:
            result = self.step(self.training, function)
        else:
            result = function(*self.model.args, **self.model.kwargs)
        if self.synchronize:
            self.synchronize(self.device)
        return result

    def outputs(self) -> dict[str, Any]:
        result = self.run()
        if self.training:
            return {"loss": result} | self.training.first_gradient()
        return {
            name if name[:1].isalpha() else f"output.{name}".rstrip("."): tensor
            for name, tensor in named_tensors(result).items()
        }
