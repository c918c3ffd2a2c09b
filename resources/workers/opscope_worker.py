"""What the workers of other runtimes share: Opscope's worker protocol, with NumPy alone."""

from __future__ import annotations

import json
import os
import platform
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

from opscope_fork import Parent, can_fork, peak_bytes, wait_for

Message = dict[str, Any]


class BadInputError(Exception):
    """Something that the user can correct."""


@dataclass
class Operator:
    name: str
    type: str
    implementation: str = ""
    conversion: bool = False
    nodes: list[int] = field(default_factory=list)
    inputs: list[Message] = field(default_factory=list)
    outputs: list[Message] = field(default_factory=list)
    flops: float = 0
    bytes: float = 0
    phase: str = ""
    forward: int = -1


@dataclass
class DeviceWork:
    """A kernel or a copy on a GPU."""

    name: str
    stream: int
    operator: int  # or -1
    start_ns: int
    duration_ns: int

    @property
    def kind(self) -> str:
        start = self.name[:6].lower()
        return start if start in ("memcpy", "memset") else "kernel"


@dataclass
class ProfiledRun:
    latency_ns: int
    events: list[int]  # an operator's id, its start and its duration, for each event
    device_work: list[DeviceWork] = field(default_factory=list)


class Runtime(ABC):
    """A loaded model."""

    def __init__(self, model: str, options: dict[str, str], scratch: Path) -> None:
        self.model = model
        self.scratch = scratch  # which the recorder removes, however this process ends
        self.options = {"device": options.get("device", "cpu").lower()}  # those in force
        self.threads = int(options["threads"])
        self.warnings: list[str] = []

    @abstractmethod
    def feed(self, files: list[Message]) -> None: ...

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def outputs(self) -> dict[str, Any]: ...

    @abstractmethod
    def profile(self, count: int) -> list[ProfiledRun]:
        """Runs under the runtime's profiler."""

    @abstractmethod
    def operators(self, nodes: list[Message]) -> list[Operator]:
        """In the order of their ids. `nodes` are those of the model's file, if the worker's
        greeting says that it needs them; otherwise it adds its own."""


def arrays_in(files: list[Message]) -> dict[str, Any]:
    import numpy as np

    return {file["name"]: np.load(file["path"]) for file in files}


def timed(work: Callable[[], object]) -> int:
    start = time.perf_counter_ns()
    work()
    return time.perf_counter_ns() - start


@contextmanager
def pinned(cpu: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def gpu_reply(runs: list[ProfiledRun]) -> Message:
    labels: dict[tuple[str, str, int], int] = {}
    activities: list[list[int]] = []
    for run in runs:
        activities.append([])
        for work in run.device_work:
            label = labels.setdefault((work.kind, work.name, work.stream), len(labels))
            activities[-1] += [label, work.operator, work.start_ns, work.duration_ns, -1]
    return {
        "labels": [dict(zip(("kind", "name", "stream"), label)) for label in labels],
        "activities": activities,
    }


class Server:
    """Each method that takes a request answers those of its name."""

    def __init__(self, create: Callable[[str, dict[str, str], Path], Runtime]) -> None:
        self.create = create
        self.peak: int | None = None

    def declarations(self) -> Message:
        """For the greeting. These are of a runtime that reads ONNX, and whose profiler cannot be
        switched off. It counts whole microseconds with its own cost among them, and that differs
        by 2 µs an operator between two versions of ONNX Runtime."""
        return {
            "offers": ["feed"],
            "needs": ["nodes"],
            "profiling": "separate",
            "resolution_ns": 3000,
        }

    def preload(self, _: Message) -> Message:
        import numpy.lib.format  # noqa: F401

        return {}

    def load(self, request: Message) -> Message:
        start = time.perf_counter_ns()
        self.runtime = self.create(request["model"], request["options"], Path(request["scratch"]))
        self.feed(request)
        return {"load_ns": time.perf_counter_ns() - start}

    def feed(self, request: Message) -> Message:
        self.runtime.feed(request["inputs"])
        return {}

    def describe(self, request: Message) -> Message:
        self.note_peak()
        nodes = list(request.get("nodes", []))
        operators = self.runtime.operators(nodes) if request.get("operators", True) else []
        for number, op in enumerate(operators):
            if op.conversion:  # it counts with the next operator, or at the end with the last
                near = operators[number:] + operators[number::-1]
                owner = next((other for other in near if other.nodes and not other.conversion), op)
                op.name, op.nodes = owner.name, owner.nodes[:1]
        return {
            "options": self.runtime.options,
            "warnings": self.runtime.warnings,
            "operators": [vars(op) for op in operators],
        } | ({} if "nodes" in request else {"nodes": nodes})

    def run(self, request: Message) -> Message:
        with pinned(request["cpu"]) if "cpu" in request else nullcontext():
            return self.burst(request["count"], profiled=request["profile"])

    def burst(self, count: int, *, profiled: bool) -> Message:
        if not profiled:
            return {"latency_ns": [timed(self.runtime.run) for _ in range(count)]}
        self.note_peak()
        runs = self.runtime.profile(count)
        reply = {"latency_ns": [r.latency_ns for r in runs], "events": [r.events for r in runs]}
        return reply | ({"gpu": gpu_reply(runs)} if any(r.device_work for r in runs) else {})

    def outputs(self, request: Message) -> Message:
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

    def note_peak(self) -> None:
        """Before a profiler adds to it."""
        self.peak = self.peak or peak_bytes()

    def memory(self, _: Message) -> Message:
        return {"peak_bytes": self.peak or peak_bytes()}

    def answer(self, request: Message) -> Message:
        try:
            reply: Message = getattr(self, request["request"])(request)
        except BadInputError as error:
            return {"error": str(error), "bad_input": True}
        except (Exception, SystemExit) as error:
            return {"error": words_of(error)}
        return reply


def words_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


class Refusal(Server):
    """In the place of a runtime that cannot be imported."""

    def __init__(self, complaint: str) -> None:
        self.complaint = complaint

    def declarations(self) -> Message:
        return {"offers": ["inputs", "training"]}

    def answer(self, _: Message) -> Message:
        return {"error": self.complaint, "bad_input": True}


def converse(server: Server, greeting: Message) -> None:
    """The recorder sends nothing while it waits for a reply, so a fork finds the buffer empty."""
    parent: Parent | None = None
    is_child = False
    with socket.socket(fileno=3).makefile("rw", encoding="utf-8") as channel:
        print(json.dumps(greeting), file=channel, flush=True)
        for request in map(json.loads, channel):
            if request["request"] == "exit":
                break
            if request["request"] == "fork":
                parent = parent or Parent()
                child = parent.fork()
                is_child = child == 0
                reply = {"pid": os.getpid()} if is_child else wait_for(child)
            else:
                reply = server.answer(request)
            print(json.dumps(reply), file=channel, flush=True)
    if is_child:
        os._exit(0)


def serve(package: str, start: Callable[[], tuple[dict[str, str], Server]]) -> None:
    """`start` imports the package, and gives its versions and the server."""
    versions = {"python": platform.python_version()}
    try:
        own, server = start()
        versions.update(own)
    except ImportError as error:
        server = Refusal(
            f"this Python cannot import {package} ({error}); install it, or set python=PATH"
        )
    greeting = {"protocol": 1, "versions": versions, **server.declarations()}
    greeting["offers"] += ["fork"] if can_fork() else []
    converse(server, greeting)
