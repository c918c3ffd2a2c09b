"""Runs a model uncompiled, and tells a watcher of each module that it enters and leaves."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.utils import _pytree as pytree

from opscope_torch.model import Model, own_name

INPUT = ":input"


class Watcher(ABC):
    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.open: list[str] = []  # the calls under way: a path, and "@1" for its second call

    def enter(self, path: str, inputs: Any = ()) -> Any:
        """What a module gets is a result of the code between the modules around it."""
        name = f"{path}@{self.calls[path]}" if self.calls[path] else path
        self.calls[path] += 1
        inputs = self.take(name + INPUT, inputs)
        self.open.append(name)
        return inputs

    def leave(self, result: Any) -> Any:
        return self.take(self.open.pop() + ":output", result)

    @abstractmethod
    def take(self, name: str, result: Any) -> Any:
        """Gives what the model goes on with."""


class ExportInterpreter(torch.fx.Interpreter):  # type: ignore[misc, unused-ignore]
    """An exported program is one flat graph, whose nodes remember their modules."""

    def __init__(self, module: Any, watcher: Watcher) -> None:
        super().__init__(module)
        self.watcher = watcher

    @staticmethod
    def stack_of(node: Any) -> list[tuple[str, str]]:
        stack = node.meta.get("nn_module_stack", {}) if node.op == "call_function" else {}
        return [(key, path) for key, (path, _) in stack.items() if path and "_empty_nn" not in path]

    def run_node(self, node: Any) -> Any:
        stack = self.stack_of(node)
        for _, path in stack[len(self.watcher.open) :]:
            self.watcher.enter(path)
        result = super().run_node(node)
        following = node.next
        while following.op in ("get_attr", "placeholder"):
            following = following.next
        if stack:
            while stack != self.stack_of(following)[: len(stack)]:
                stack.pop()
                result = self.watcher.leave(result)
        return result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves = pytree.tree_leaves((args, kwargs))
        return self.graph.process_outputs(self.run(*leaves, enable_io_processing=False))


def uncompiled() -> AbstractContextManager[Any]:
    if "torch._dynamo" not in sys.modules:
        return nullcontext()
    stance: AbstractContextManager[Any] = torch.compiler.set_stance("force_eager")
    return stance


@contextmanager
def watched(model: Model, watcher: Watcher) -> Iterator[Any]:
    """Gives what to call in the module's place. The hooks are global, since a Transformer layer
    that has one of its own leaves its fast path."""
    if model.is_export:
        yield ExportInterpreter(model.module, watcher)
        return
    modules = model.module.named_modules()
    paths = {m: own_name(path) for path, m in modules if not hasattr(m, "_orig_mod")}

    def before(module: Any, args: Any) -> Any:
        return watcher.enter(paths[module], args) if paths.get(module) else None

    def after(module: Any, _: Any, result: Any) -> Any:
        return watcher.leave(result) if paths.get(module) else None

    with (
        register_module_forward_pre_hook(before),
        register_module_forward_hook(after, always_call=True),
        uncompiled(),
    ):
        yield model.module
