"""The operators of an uncompiled run, each under its module, with its tensors and its cost."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from opscope_worker import Message, Operator
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from opscope_torch.events import BACKWARD, Call, calls_of, mark
from opscope_torch.model import dtype_name, first_tensor, own_name, tensors_in
from opscope_torch.modules import Watcher, watched
from opscope_torch.work import Work

ROOT = "."  # as a node's module
LOSSES = {"cross-entropy": "CrossEntropy", "mse": "MeanSquaredError", "own": "Mean"}


@dataclass
class Tensor:
    name: str
    dtype: str
    shape: list[int]
    layout: str
    bytes: int
    is_weight: bool = False


@dataclass
class Dispatch:
    """One of the plain operators that a call comes down to."""

    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    flops: float
    is_view: bool

    @property
    def bytes(self) -> int:
        return sum(tensor.bytes for tensor in self.inputs + self.outputs)


class Marker(Watcher):
    """Marks each module's call in the profile, by its place in `stacks`."""

    def __init__(self, inspector: Inspector) -> None:
        super().__init__()
        self.inspector = inspector
        self.results: dict[str, Tensor] = {}
        self.stacks: list[list[str]] = []
        self.marks: list[Any] = []

    def enter(self, path: str, inputs: Any = ()) -> Any:
        super().enter(path, inputs)
        self.marks.append(mark("module", len(self.stacks)))
        self.marks[-1].__enter__()
        self.stacks.append(list(self.open))
        return inputs

    def leave(self, result: Any) -> Any:
        self.marks.pop().__exit__(None, None, None)
        return super().leave(result)

    def take(self, name: str, result: Any) -> Any:
        tensor = first_tensor(result)
        if tensor is not None and tensor in self.inspector.known:
            self.results[name] = self.inspector.known[tensor]
        return result

    def around(self, call: Call) -> list[str]:
        return self.stacks[int(call.around["module"])] if "module" in call.around else []


class Inspector(TorchDispatchMode):  # type: ignore[misc, unused-ignore]
    """The profiler tells neither an operator's results nor which tensor an input is."""

    def __init__(self, work: Work) -> None:
        from torch.utils.flop_counter import flop_registry  # which is slow to import

        super().__init__()
        self.formulas = flop_registry
        self.dispatches: list[Dispatch] = []
        self.known: Any = WeakIdKeyDictionary()
        module = work.model.module
        for name, tensor in work.model.inputs().items():
            self.note(tensor, name)
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            self.note(tensor, own_name(name)).is_weight = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it

    def note(self, tensor: Any, name: str = "") -> Tensor:
        is_dense = tensor.layout == torch.strided and not tensor.is_nested
        is_image = is_dense and tensor.dim() == 4 and not tensor.is_contiguous()
        is_last = is_image and tensor.is_contiguous(memory_format=torch.channels_last)
        facts = self.known[tensor] = Tensor(
            name,
            dtype_name(tensor.dtype),
            [] if tensor.is_nested else list(tensor.shape),
            "channels-last" if is_last else "plain",
            tensor.numel() * tensor.element_size(),
        )
        return facts

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = [self.known.get(t) or self.note(t) for t in tensors_in((args, kwargs))]
        result = op(*args, **(kwargs or {}))
        results = tensors_in(result)
        flops = results[0].numel() if results and torch.Tag.pointwise in op.tags else 0
        if op.overloadpacket in self.formulas and not any(t.is_nested for t in results):
            flops = self.formulas[op.overloadpacket](*args, **(kwargs or {}), out_val=result)
        name = op.overloadpacket.__name__
        is_view = op.is_view or name == "_unsafe_view"
        outputs = [self.note(tensor) for tensor in results]
        with mark("dispatch", len(self.dispatches)):
            self.dispatches.append(Dispatch(name, inputs, outputs, flops, is_view))
        return result


def listed(tensors: list[Tensor]) -> list[Message]:
    return [{key: vars(t)[key] for key in ("name", "dtype", "shape", "layout")} for t in tensors]


def add_details(op: Operator, dispatches: list[Dispatch]) -> list[str]:
    """Gives the names of its weights."""
    if not dispatches:
        return []
    made = {id(tensor) for dispatch in dispatches for tensor in dispatch.outputs}
    read = {id(t): t for dispatch in dispatches for t in dispatch.inputs if id(t) not in made}
    inputs = sorted(read.values(), key=lambda tensor: tensor.is_weight)
    working = [dispatch for dispatch in dispatches if not dispatch.is_view]
    outputs = dispatches[-1].outputs
    if op.phase not in ("", "forward"):  # several calls, whose results later ones read
        outputs = [t for d in dispatches for t in d.outputs if d.flops or d is dispatches[-1]]
    for number, tensor in enumerate(outputs):
        tensor.name = f"{op.name}:{number}"
    op.flops = sum(dispatch.flops for dispatch in working)
    op.bytes = sum(dispatch.bytes for dispatch in working)
    op.implementation = max(working, key=lambda d: d.flops + d.bytes).name if working else "view"
    if op.phase == "update":
        return []
    op.inputs, op.outputs = listed(inputs), listed(outputs)
    return [tensor.name for tensor in inputs if tensor.is_weight and op.phase != "backward"]


class Description:
    """Each operator is its own node. `ids` gives each call's operator."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.operators: list[Operator] = []
        self.nodes: list[Message] = []
        self.id_of: dict[str, int] = {}
        self.namesakes: Counter[str] = Counter()
        self.sequences: list[int] = []
        self.differentiated: list[int] = []  # for each of those, an operator
        inspector = Inspector(work)
        self.marker = Marker(inspector)
        with watched(work.model, self.marker) as function, inspector:
            self.calls = calls_of(lambda: work.run(function))
        self.ids = [self.place(call) for call in self.calls]

        dispatches: list[list[Dispatch]] = [[] for _ in self.operators]
        for call, number in zip(self.calls, self.ids):
            dispatches[number] += [inspector.dispatches[int(n)] for n in call.within if n.isdigit()]
        for op, node, own in zip(self.operators, self.nodes, dispatches):
            node["tensors"] = add_details(op, own)
            node["shape"] = op.outputs[0]["shape"] if op.outputs else []
        writers = {id(t): i for i, own in enumerate(dispatches) for d in own for t in d.outputs}
        # By the name of a module's result or input, the operator that wrote it.
        self.writers = {
            n: writers[id(t)] for n, t in self.marker.results.items() if id(t) in writers
        }

    def add(self, name: str, kind: str, module: str, phase: str, forward: int = -1) -> int:
        if name not in self.id_of:
            number = self.id_of[name] = len(self.operators)
            phase = phase if self.work.training else ""
            self.operators.append(
                Operator(name, kind, nodes=[number], phase=phase, forward=forward)
            )
            self.nodes.append({"name": name, "type": kind, "module": module})
        return self.id_of[name]

    def place(self, call: Call) -> int:
        training = self.work.training
        if training and call.phase == "update":
            return self.add("update", type(training.optimizer).__name__, ROOT, "update")
        if training and call.phase == "backward":
            return self.place_backward(call)
        if training and call.phase == "loss":
            number = self.add("loss", LOSSES[training.kind], ROOT, "loss")
        else:
            stack, kind = self.marker.around(call), type_of(call)
            module = re.sub(r"@\d+$", "", stack[-1]) if stack else ROOT
            name = kind if module == ROOT else f"{module}/{kind}"
            turn = self.namesakes[name]
            self.namesakes[name] += 1
            number = self.add(f"{name}#{turn + 1}" if turn else name, kind, module, "forward")
        if call.sequence >= 0:
            self.sequences.append(call.sequence)
            self.differentiated.append(number)
        return number

    def place_backward(self, call: Call) -> int:
        """What only stores a gradient counts with the function that made it."""
        if call.name.startswith(BACKWARD) and call.sequence >= 0 and self.sequences:
            forward = self.differentiated[max(bisect_right(self.sequences, call.sequence) - 1, 0)]
        elif self.operators[-1].phase == "backward":
            return len(self.operators) - 1
        else:
            forward = len(self.operators) - 1
        op, module = self.operators[forward], self.nodes[forward]["module"]
        return self.add(f"{op.name}:grad", f"{op.type}_backward", module, "backward", forward)


def type_of(call: Call) -> str:
    return call.name.removeprefix(BACKWARD).removeprefix("aten::")
