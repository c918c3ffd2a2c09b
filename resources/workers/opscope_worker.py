"""What the workers of other runtimes share: Opscope's worker protocol, with NumPy alone."""

from __future__ import annotations

import json
import platform
import socket
import time
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Callable


class BadInputError(Exception):
    """Something that the user can correct."""


@dataclass
class Operator:
    name: str
    type: str
    implementation: str = ""
    conversion: bool = False
    nodes: list[int] = field(default_factory=list)
    inputs: list[dict[str, Any]] = field(default_factory=list)
    outputs: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class ProfiledRun:
    latency_ns: int
    events: list[int]  # an operator's id, its start and its duration, for each event


class Runtime(ABC):
    """A loaded model."""

    def __init__(self, model: str, options: dict[str, str], scratch: Path) -> None:
        self.model = model
        self.scratch = scratch  # which the recorder removes, however this process ends
        self.options = {"device": options.get("device", "cpu").lower()}  # those in force
        self.threads = int(options["threads"])
        self.warnings: list[str] = []

    @abstractmethod
    def feed(self, inputs: dict[str, Any]) -> None: ...

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def outputs(self) -> dict[str, Any]: ...

    @abstractmethod
    def profile(self, count: int) -> list[ProfiledRun]:
        """Runs another instance under the runtime's profiler, which cannot be switched off."""

    @abstractmethod
    def operators(self, nodes: list[dict[str, Any]]) -> list[Operator]:
        """In the order of their ids, given the nodes of the model's file."""


def timed(work: Callable[[], object]) -> int:
    start = time.perf_counter_ns()
    work()
    return time.perf_counter_ns() - start


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


class Server:
    def __init__(self, create: Callable[[str, dict[str, str], Path], Runtime]) -> None:
        self.create = create
        self.peak: int | None = None

    def load(self, request: dict[str, Any]) -> dict[str, Any]:
        start = time.perf_counter_ns()
        self.runtime = self.create(request["model"], request["options"], Path(request["scratch"]))
        self.feed(request)
        return {"load_ns": time.perf_counter_ns() - start}

    def feed(self, request: dict[str, Any]) -> dict[str, Any]:
        import numpy as np

        self.runtime.feed({file["name"]: np.load(file["path"]) for file in request["inputs"]})
        return {}

    def describe(self, request: dict[str, Any]) -> dict[str, Any]:
        operators = self.runtime.operators(request.get("nodes", []))
        for number, op in enumerate(operators):
            if op.conversion:  # it counts with the next operator, or at the end with the last
                near = operators[number:] + operators[number::-1]
                owner = next((other for other in near if other.nodes and not other.conversion), op)
                op.name, op.nodes = owner.name, owner.nodes[:1]
        return {
            "options": self.runtime.options,
            "warnings": self.runtime.warnings,
            "operators": [asdict(op) for op in operators],
        }

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        if not request["profile"]:
            return {"latency_ns": [timed(self.runtime.run) for _ in range(request["count"])]}
        self.peak = self.peak or peak_bytes()  # before there is a second instance
        runs = self.runtime.profile(request["count"])
        return {"latency_ns": [r.latency_ns for r in runs], "events": [r.events for r in runs]}

    def outputs(self, request: dict[str, Any]) -> dict[str, Any]:
        import numpy as np

        files: list[dict[str, str]] = []
        for name, value in self.runtime.outputs().items():
            items = enumerate(value) if isinstance(value, list) else [(None, value)]
            for number, item in items:
                if not isinstance(item, np.ndarray):
                    continue
                path = Path(request["folder"]) / f"{len(files)}.npy"
                np.save(path, item.astype(str) if item.dtype == object else item)
                whole = number is None
                files.append({"name": name if whole else f"{name}[{number}]", "path": str(path)})
        return {"outputs": files}

    def memory(self, _: dict[str, Any]) -> dict[str, Any]:
        return {"peak_bytes": self.peak or peak_bytes()}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = getattr(self, request["request"])(request)
        except BadInputError as error:
            return {"error": str(error), "bad_input": True}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {' '.join(str(error).split())}"}
        return reply


def serve(package: str, start: Callable[[], tuple[dict[str, str], type[Runtime]]]) -> None:
    """`start` imports the package, and gives its versions and the class that runs a model."""
    versions = {"python": platform.python_version()}
    create: Callable[[str, dict[str, str], Path], Runtime]
    try:
        own, create = start()
        versions.update(own)
    except ImportError as error:
        complaint = f"this Python cannot import {package} ({error}); install it, or set python=PATH"

        def create(_model: str, _options: dict[str, str], _scratch: Path) -> Runtime:
            raise BadInputError(complaint)

    server = Server(create)
    with socket.socket(fileno=3).makefile("rw", encoding="utf-8") as channel:
        greeting = {"protocol": 1, "versions": versions, "offers": ["feed"]}
        print(json.dumps(greeting), file=channel, flush=True)
        for line in channel:
            print(json.dumps(server.answer(json.loads(line))), file=channel, flush=True)
