"""A module and its example inputs, from FILE.py:FUNCTION or FILE.pt2."""

from __future__ import annotations

import ast
import inspect
import random
import sys
import traceback
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from opscope_worker import BadInputError, words_of
from torch.utils import _pytree as pytree

DTYPES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float64: "f64",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint8: "u8",
}


def dtype_name(dtype: Any) -> str:
    return DTYPES.get(dtype, str(dtype).removeprefix("torch."))


def own_name(path: str) -> str:
    """Without the wrappers that torch.compile puts around a module."""
    return ".".join(piece for piece in path.split(".") if piece != "_orig_mod")


def array_of(tensor: Any) -> Any:
    """In a type and an order that an .npy file and the recorder both have."""
    tensor = tensor.detach().cpu().to_dense()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.float()
    return tensor.contiguous().numpy()


def tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def first_tensor(value: Any) -> Any:
    return next((t for t in tensors_in(value) if not t.is_nested), None)


def named_tensors(value: Any) -> dict[str, Any]:
    """By the keys and positions that lead to each, as "past.0.key"."""
    return {
        ".".join(pytree.keystr((key,)).strip("[]'.") for key in path): leaf
        for path, leaf in pytree.tree_flatten_with_path(value)[0]
        if isinstance(leaf, torch.Tensor)
    }


def blame(file: Path, error: BaseException) -> BadInputError:
    """With the last line of the user's file that the error passed through."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    return BadInputError(f"{file.name}{f', line {lines[-1]}' if lines else ''}: {words_of(error)}")


@dataclass
class Model:
    file: Path
    module: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    arguments: dict[str, Any] = field(default_factory=dict)  # that its function was given
    is_export: bool = False

    def call(self, function: Any) -> Any:
        return function(*self.args, **self.kwargs)

    def inputs(self) -> dict[str, Any]:
        """By the names of forward's parameters, which an ONNX export has too."""
        forward = getattr(self.module, "_orig_mod", self.module).forward
        try:
            parameters = list(inspect.signature(forward).parameters.values())
        except ValueError:  # TorchScript's
            parameters = []
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
        names += [f"input_{i}" for i in range(len(names), len(self.args))]
        return named_tensors(dict(zip(names, self.args)) | self.kwargs)

    def set_inputs(self, tensors: list[Any]) -> None:
        given = iter(tensors)
        self.args, self.kwargs = pytree.tree_map_only(
            torch.Tensor, lambda _: next(given), (self.args, self.kwargs)
        )

    def storages(self) -> list[Any]:
        """Of the weights, each once."""
        held = [*self.module.parameters(), *self.module.buffers()]
        held += [value for module in self.module.modules() for value in vars(module).values()]
        plain = [
            value.untyped_storage()
            for value in held
            if type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
        ]
        return list({storage.data_ptr(): storage for storage in plain}.values())


class Function(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A plain callable, where a module is expected."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self.forward = function


def imported(file: Path) -> types.ModuleType:
    """As if it were run from its folder, but not as `__main__`, and never from a stale .pyc."""
    taken = file.stem in sys.modules or "." in file.stem
    module = types.ModuleType("opscope_model" if taken else file.stem)
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(file.parent))
    sys.argv = [str(file)]
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def chosen_function(module: types.ModuleType, file: str, name: str) -> Any:
    if callable(function := vars(module).get(name)):
        return function
    own = [
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and key[0] != "_"
    ]
    if not name and len(own) == 1:
        return vars(module)[own[0]]
    problem = f"has no function '{name}'" if name else f"needs a function's name, as {file}:NAME"
    raise BadInputError(f"{file}: {problem}; its functions are: {', '.join(own) or 'none'}")


def argument_value(text: str, parameter: inspect.Parameter | None) -> Any:
    """A Python literal, unless it is none or the parameter is for text."""
    if parameter and (parameter.annotation in (str, "str") or isinstance(parameter.default, str)):
        return text
    if text.lower() in ("true", "false", "none"):
        text = text.capitalize()
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def arguments_of(function: Any, options: dict[str, str], dims: dict[str, int]) -> dict[str, Any]:
    """A size of --dim goes to the parameter of its name. The batch alone needs none."""
    signature = inspect.signature(function)
    parameters = signature.parameters
    arguments = {
        key[4:]: argument_value(text, parameters.get(key[4:]))
        for key, text in options.items()
        if key.startswith("arg.")
    }
    for name, size in dims.items():
        if name in arguments:
            raise BadInputError(f"--dim {name} and arg.{name} both set '{name}'; drop one")
        if name in parameters or name != "batch":
            arguments[name] = size
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise BadInputError(
            f"{function.__name__}({', '.join(parameters)}): {error}; "
            "a build gives arguments as arg.NAME=VALUE"
        ) from None
    return arguments


def from_function(file: Path, name: str, options: dict[str, str], dims: dict[str, int]) -> Model:
    function = chosen_function(imported(file), file.name, name)
    arguments = arguments_of(function, options, dims)
    made = function(**arguments)
    if not (isinstance(made, (tuple, list)) and len(made) == 2 and callable(made[0])):
        raise BadInputError(
            f"{file.name}: {function.__name__} must return a module and a tuple of its inputs, "
            f"and returns a {type(made).__name__}"
        )
    module, inputs = made
    module = module if isinstance(module, torch.nn.Module) else Function(module)
    if isinstance(inputs, Mapping):
        return Model(file, module, (), dict(inputs), arguments)
    args = tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)
    return Model(file, module, args, {}, arguments)


def from_export(file: Path, options: dict[str, str], dims: dict[str, int]) -> Model:
    if any(key.startswith("arg.") for key in options) or set(dims) - {"batch"}:
        raise BadInputError(
            f"{file.name}: takes no arguments; set its inputs with --shape or --dim batch"
        )
    with file.open("rb") as content:
        program = torch.export.load(content)
    if program.example_inputs is None:
        raise BadInputError(f"{file.name}: was saved without example inputs; export it with them")
    args, kwargs = program.example_inputs
    return Model(file, program.module(), args, kwargs, is_export=True)


def load_model(name: str, options: dict[str, str], dims: dict[str, int], seed: int) -> Model:
    """Seeded, so that two builds draw the same weights."""
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    is_export = name.lower().endswith(".pt2")
    path, _, function = name.rpartition(":")
    if is_export or name.lower().endswith(".py"):
        path, function = name, ""
    file = Path(path).absolute()
    try:
        if is_export:
            return from_export(file, options, dims)
        return from_function(file, function, options, dims)
    except BadInputError:
        raise
    except (Exception, SystemExit) as error:
        raise blame(file, error) from None
