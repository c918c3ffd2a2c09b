"""Live models and arrays as files, since each instance is a process of its own."""

from __future__ import annotations

import hashlib
import os
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opscope._command import InputError

# The hash makes two modules two models, since the recorder reads this file alone.
LOADER = """\
# {digest}
import sys
import torch

def model():
    sys.path[:0] = {folders!r}
    return torch.load({path!r}, map_location="cpu", weights_only=False)
"""


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def is_instance(value: object, package: str, name: str) -> bool:
    """Without importing the package, which whoever made the value has done."""
    return package in sys.modules and isinstance(value, getattr(sys.modules[package], name))


def is_live(model: object) -> bool:
    """Whether it is a PyTorch module, or a function of tensors."""
    return callable(model) and not is_instance(model, "torch.export", "ExportedProgram")


def array_of(value: Any) -> Any:
    import numpy as np

    if is_instance(value, "torch", "Tensor"):
        value = value.detach().cpu()
        value = value.float() if value.dtype == sys.modules["torch"].bfloat16 else value
        return value.numpy()
    return np.asarray(value)


def own_folders() -> list[str]:
    """Where the caller's code lies, without its packages, which another Python has its own of."""
    prefixes = [Path(prefix) / "lib" for prefix in (sys.prefix, sys.base_prefix)]
    folders = (Path(entry).absolute() for entry in sys.path)
    return [
        str(folder)
        for folder in folders
        if "site-packages" not in folder.parts and not any(map(folder.is_relative_to, prefixes))
    ]


def keys_of(model: Any) -> dict[str, str]:
    """What a live module knows of itself, and a copy of it would not."""
    keys: dict[str, str] = {}
    if is_instance(model, "torch.nn", "Module"):
        device = next((tensor.device for tensor in model.parameters()), None)
        keys |= {"device": str(device)} if device and device.type != "cpu" else {}
        keys |= {"compile": "on"} if getattr(model, "_compiled_call_impl", None) else {}
    return keys


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.models: dict[int, str] = {}  # by the object's identity

    def new(self, name: str) -> Path:
        folder = self.folder / str(len(list(self.folder.iterdir())))
        folder.mkdir()
        return folder / name

    def data(self, value: Any) -> str | None:
        """An array, several in the order of the model's inputs, or several by their names."""
        if value is None or is_path(value):
            return None if value is None else str(os.fspath(value))
        import numpy as np

        path = self.new("data.npz")
        if not isinstance(value, Mapping):
            value = dict(enumerate(value if isinstance(value, (tuple, list)) else [value]))
        # Not by np.savez's keywords, among which an input named "file" would be its own.
        with zipfile.ZipFile(path, "w") as archive:
            for name, item in value.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array_of(item))
        return str(path)

    def labels(self, value: Any) -> str | None:
        if value is None or is_path(value):
            return self.data(value)
        import numpy as np

        np.save(path := self.new("labels.npy"), array_of(value))
        return str(path)

    def model(self, model: Any, inputs: Any) -> str:
        if is_path(model):
            return str(os.fspath(model))
        if id(model) not in self.models:
            self.models[id(model)] = str(self.saved(model, inputs))
        return self.models[id(model)]

    def saved(self, model: Any, inputs: Any) -> Path:
        if is_instance(model, "onnx", "ModelProto"):
            (path := self.new("model.onnx")).write_bytes(model.SerializeToString())
        elif is_instance(model, "torch.export", "ExportedProgram"):
            sys.modules["torch.export"].save(model, path := self.new("model.pt2"))
        elif is_live(model):
            path = self.pickled(model, inputs)
        else:
            raise InputError(
                f"a {type(model).__name__} is no model; give a path, a PyTorch module, "
                "an exported program or an ONNX ModelProto"
            )
        return path

    def pickled(self, module: Any, inputs: Any) -> Path:
        import cloudpickle
        import numpy as np
        import torch
        from torch.utils._pytree import tree_map_only

        if inputs is None or is_path(inputs):
            raise InputError("a live module needs its arguments, as inputs=(x,) or inputs={'x': x}")
        inputs = dict(inputs) if isinstance(inputs, Mapping) else inputs
        inputs = tree_map_only(np.ndarray, torch.tensor, inputs)
        name = type(getattr(module, "_orig_mod", module)).__name__
        path = self.new(f"{name}.pickle")
        try:
            torch.save((module, inputs), path, pickle_module=cloudpickle)
        except Exception as error:
            raise InputError(
                f"{name} cannot be copied to another process ({error}); "
                "give a function that makes it, as 'FILE.py:FUNCTION'"
            ) from error
        digest = hashlib.sha256()
        with path.open("rb") as content:
            while block := content.read(1 << 20):
                digest.update(block)
        text = LOADER.format(digest=digest.hexdigest(), folders=own_folders(), path=str(path))
        path.with_suffix(".py").write_text(text, encoding="utf-8")
        return path.with_suffix(".py")
