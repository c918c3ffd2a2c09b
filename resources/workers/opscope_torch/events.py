"""Runs under PyTorch's profiler, as the calls of their outermost operators."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Callable

import numpy as np
import torch
from opscope_worker import DeviceWork, timed

OURS = "opscope "
BACKWARD = "autograd::engine::evaluate_function: "
COMPILED_REGION = "Torch-Compiled Region"


def mark(kind: str, text: object = "") -> Any:
    """A range in the profile. With no profiler on it costs 0.1 µs."""
    return torch._C._profiler._RecordFunctionFast(f"{OURS}{kind} {text}")


@dataclass
class Call:
    """Of an operator, a backward function or a compiled kernel, with all that it calls in turn."""

    name: str
    start_ns: int  # from the start of its run
    duration_ns: int
    sequence: int  # autograd's number, of the first node that it adds or of the one that it runs
    around: dict[str, str]  # by its kind, the text of the innermost mark
    inner_calls: int = 0
    within: list[str] = field(default_factory=list)  # the texts of the marks in it
    device_work: list[DeviceWork] = field(default_factory=list)

    @property
    def phase(self) -> str:
        return self.around.get("phase", "forward")


class RunReader:
    """Takes the host's events in the order of their starts."""

    def __init__(self) -> None:
        self.runs: list[list[Call]] = []
        self.origin = 0
        self.call_end = 0
        self.open: list[tuple[int, dict[str, str]]] = []  # the marks around, each with its end
        self.regions = 0  # the compiled frames that this run has entered
        self.region_of: dict[int, str] = {}  # by a compiled function's sequence number
        self.launchers: dict[int, tuple[Call, int]] = {}  # by correlation id, with the run's origin

    def add(self, start: int, end: int, event: Any) -> None:
        name = event.name()
        if start >= self.call_end:
            self.add_outermost(name, start, end, event.sequence_nr())
        else:
            self.runs[-1][-1].inner_calls += 1
            self.runs[-1][-1].within += name.split(" ", 2)[2:] if name.startswith(OURS) else []
        if start < self.call_end and event.linked_correlation_id() == 0:
            self.launchers[event.correlation_id()] = self.runs[-1][-1], self.origin

    def add_outermost(self, name: str, start: int, end: int, sequence: int) -> None:
        while self.open and self.open[-1][0] <= start:
            self.open.pop()
        around = self.open[-1][1] if self.open else {}
        kind, text = name.split(" ", 2)[1:] if name.startswith(OURS) else ("", "")
        if kind == "run":
            self.runs.append([])
            self.origin, self.regions = start, 0
        elif not self.open:
            return
        elif name.startswith(COMPILED_REGION):
            self.regions += 1
            kind, text = "region", str(self.regions)
        elif name == "CompiledFunction":
            self.region_of[sequence] = around.get("region", "")
        elif name == f"{BACKWARD}CompiledFunctionBackward":
            kind, text = "region", self.region_of.get(sequence, "")
        if kind == "kernel" or (not kind and "::" in name and self.is_operator(name)):
            self.runs[-1].append(
                Call(text or name, start - self.origin, end - start, sequence, around)
            )
            self.call_end = end
        elif kind:
            self.open.append((end, around | {kind: text}))

    @staticmethod
    def is_operator(name: str) -> bool:
        """The others that have a namespace are ranges, such as a user's own."""
        space, _, rest = name.partition("::")
        return name.startswith(BACKWARD) or (space.isidentifier() and rest.isidentifier())

    def add_device_work(self, event: Any) -> None:
        if event.linked_correlation_id() in self.launchers and not event.is_user_annotation():
            call, origin = self.launchers[event.linked_correlation_id()]
            start, stream = event.start_ns() - origin, event.device_resource_id()
            call.device_work.append(
                DeviceWork(event.name(), stream, -1, start, event.duration_ns())
            )


def runs_of(events: Iterable[Any]) -> list[list[Call]]:
    reader = RunReader()
    host, device = [], []
    for event in events:
        if event.device_type() == torch.autograd.DeviceType.CPU:
            host.append((event.start_ns(), event.start_ns() + event.duration_ns(), event))
        else:
            device.append(event)
    for start, end, event in sorted(host, key=lambda entry: (entry[0], -entry[1])):
        reader.add(start, end, event)
    for event in device:
        reader.add_device_work(event)
    return reader.runs


def profiled(
    run: Callable[[], object], count: int = 1, device: str = "cpu"
) -> list[tuple[int, list[Call]]]:
    """Each run's latency and calls."""
    latencies = []
    use_device = None if device == "cpu" else device
    with torch.autograd.profiler.profile(use_kineto=True, use_device=use_device) as profiler:
        for _ in range(count):
            with mark("run"):
                latencies.append(timed(run))
    return list(zip(latencies, runs_of(profiler.kineto_results.events())))


def hook_cost_ns() -> float:
    """What the profiler adds to each call, from one that does next to nothing but call two more."""
    matrix = torch.zeros(2, 2)

    def turns() -> None:
        for _ in range(20):
            matrix.t()

    runs = profiled(turns, 9)
    added = median(latency for latency, _ in runs) - median(timed(turns) for _ in runs)
    return max(added, 0) / sum(1 + call.inner_calls for call in runs[0][1])


def calls_of(run: Callable[[], object]) -> list[Call]:
    return profiled(run)[0][1]


def aligned(first: Sequence[str], second: Sequence[str]) -> dict[int, int]:
    """By places in the first, those in the second, along a longest common subsequence."""
    shorter = min(len(first), len(second))
    head = next((i for i in range(shorter) if first[i] != second[i]), shorter)
    tail = next(
        (i for i in range(shorter - head) if first[-1 - i] != second[-1 - i]), shorter - head
    )
    pairs = {i: i for i in range(head)}
    pairs |= {len(first) - i: len(second) - i for i in range(1, tail + 1)}

    codes = {name: code for code, name in enumerate({*first, *second})}
    rows = [codes[name] for name in first[head : len(first) - tail]]
    columns = np.array([codes[name] for name in second[head : len(second) - tail]], int)
    lengths = np.zeros(len(columns) + 1, int)
    grew = []  # for each row, the columns at which it lengthens the subsequence, as bits
    for code in rows:
        longer = np.maximum.accumulate(np.maximum(lengths[1:], lengths[:-1] + (columns == code)))
        grew.append(np.packbits(longer > lengths[1:], bitorder="little"))
        lengths[1:] = longer
    row, column = len(rows) - 1, len(columns) - 1
    while row >= 0 and column >= 0:
        if not grew[row][column // 8] >> column % 8 & 1:
            row -= 1
        elif rows[row] == columns[column]:
            pairs[head + row] = head + column
            row, column = row - 1, column - 1
        else:
            column -= 1
    return pairs
