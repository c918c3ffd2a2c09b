"""Each module's result, saved by one build and set against those of another."""

from __future__ import annotations

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from opscope_worker import Message
from torch.utils import _pytree as pytree

from opscope_torch.model import array_of, first_tensor
from opscope_torch.modules import INPUT, Watcher


class Saver(Watcher):
    def __init__(self, writers: dict[str, int], folder: Path, most_bytes: int) -> None:
        super().__init__()
        self.writers = writers
        self.folder = folder
        self.room = most_bytes
        self.files: list[Message] = []
        self.paths: dict[bytes, str] = {}  # one module's result is mostly the next one's input

    def take(self, name: str, result: Any) -> Any:
        tensor = first_tensor(result)
        if tensor is None or name not in self.writers or self.room < 0:
            return result
        array = array_of(tensor)
        content = hashlib.sha256(repr(array.shape).encode() + array.tobytes()).digest()
        if content not in self.paths:
            self.paths[content] = str(self.folder / f"{len(self.paths)}.npy")
            self.room -= array.nbytes
            if self.room >= 0:
                np.save(self.paths[content], array)
        facts = {"op": self.writers[name], "shape": array.shape}
        self.files.append({"name": name, "path": self.paths[content], **facts})
        return result

    def reply(self) -> Message:
        if self.room >= 0:
            return {"tensors": self.files}
        warning = "its modules' results are too large to keep, so only its outputs are compared"
        return {"tensors": [], "warnings": [warning]}


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def split_error(reference: Any, replayed: Any, values: Any) -> Message:
    """Over the finite elements, and nothing if the two are not finite in different places."""
    kept = np.isfinite(reference)
    if not kept.any() or not np.array_equal(reference[~kept], values[~kept], equal_nan=True):
        return {}
    y, z, c = (array[kept].astype(np.float64) for array in (reference, replayed, values))

    def decibels(error: Any) -> float | None:
        return finite(10 * np.log10(np.square(y).sum() / np.square(error).sum()))

    with np.errstate(all="ignore"):
        return {
            "sqnr_db": decibels(c - y),
            "cosine": finite((y * c).sum() / np.sqrt(np.square(y).sum() * np.square(c).sum())),
            "max_abs": None if np.isnan(reference).any() else finite(np.abs(c - y).max()),
            "added_db": decibels(c - z),
            "inherited_db": decibels(z - y),
        }


class Replayer(Watcher):
    """Goes on with the other build's result, so that each module gets its counterpart's inputs."""

    def __init__(self, own: list[Message], other: list[Message]) -> None:
        super().__init__()
        self.own = {file["name"]: file for file in own}
        self.other = {file["name"]: file for file in other}
        self.errors: list[Message] = []

    def take(self, name: str, result: Any) -> Any:
        tensor, own, other = first_tensor(result), self.own.get(name), self.other.get(name)
        if tensor is None or own is None or other is None:
            return result
        replayed, values = array_of(tensor), np.load(other["path"])
        if not own["shape"] == other["shape"] == list(replayed.shape):
            return result
        is_same = np.array_equal(replayed, values)
        if not (is_same and name.endswith(INPUT)):
            error = split_error(np.load(own["path"]), replayed, values)
            self.errors.append({"op": other["op"], "name": name, **error})
        if is_same or not tensor.is_floating_point() or tensor.layout != torch.strided:
            return result
        theirs = torch.empty_like(tensor).copy_(torch.from_numpy(values))
        return pytree.tree_map(lambda leaf: theirs if leaf is tensor else leaf, result)
