"""A build as Python gives it, and as the command line takes it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from opscope._command import InputError


class Build:
    """One way to run a model.

    `keys` are those of `--build`, with `_` for `-`, and True and False for on and off.
    `args` go to the function of a model `FILE.py:FUNCTION`.
    """

    def __init__(
        self, model: Any = None, *, args: Mapping[str, object] | None = None, **keys: object
    ):
        self.model = model
        self.keys = {spelled(key): text_of(v) for key, v in keys.items() if v is not None}
        self.keys |= {f"arg.{name}": str(value) for name, value in (args or {}).items()}

    def __repr__(self) -> str:
        is_named = self.model is None or isinstance(self.model, (str, os.PathLike))
        return f"Build({self.model if is_named else type(self.model).__name__}, {self.keys})"


def spelled(key: str) -> str:
    """A pattern of nodes, after `@`, keeps its underscores."""
    name, at, pattern = key.partition("@")
    return name.replace("_", "-") + at + pattern.replace(",", "\\,")


def text_of(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)


def specification(name: str, keys: Mapping[str, str]) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a build; use letters, digits, '_', '-' and '.'")
    pairs = (key + "=" + value.replace(",", "\\,") for key, value in keys.items())
    return f"{name}:{','.join(pairs) or 'default'}"
