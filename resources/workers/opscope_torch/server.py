"""The requests that the PyTorch worker answers in its own way."""

from __future__ import annotations

import ctypes
import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from opscope_worker import BadInputError, Message, Operator, ProfiledRun, Runtime, Server, timed

from opscope_torch.events import Call, aligned, hook_cost_ns, profiled
from opscope_torch.inputs import make_inputs
from opscope_torch.kernels import (
    KernelMarks,
    compiled_operators,
    has_compiled,
    note_sources_when_compiling,
)
from opscope_torch.model import Model, array_of, blame, load_model
from opscope_torch.modules import watched
from opscope_torch.operators import Description
from opscope_torch.results import Replayer, Saver
from opscope_torch.work import Work

OMP_PAUSE_HARD = 2


def on_the_cpu(request: Message) -> bool:
    return bool(request["options"].get("device", "cpu") == "cpu")


def hide_gpus() -> None:
    """A process that has met one cannot fork."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def model_of(request: Message, dims: dict[str, int]) -> Model:
    if on_the_cpu(request):
        hide_gpus()
    # Its own, so that the first compilation is a cold one and all later ones are found there.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(request["scratch"]) / "compiled")
    torch.set_num_threads(int(request["options"]["threads"]))
    return load_model(request["model"], request["options"], dims, request["seed"])


class Torch(Runtime):
    def __init__(self, request: Message) -> None:
        options = request["options"]
        super().__init__(request["model"], options, Path(request["scratch"]))
        dims = request["inputs"][0].get("dims", {}) if request["inputs"] else {}
        self.work = Work(model_of(request, dims), request)
        torch.set_num_threads(self.threads)  # again, in case the model's file has set its own
        self.warnings = self.work.warnings
        self.calls_file = self.scratch / "calls.json"
        self.compile_file = self.scratch / "compile-ns"
        self.writers: dict[str, int] = {}
        note_sources_when_compiling()
        if options.get("compile") == "off":  # also for a module that its author has compiled
            torch.compiler.set_stance("force_eager")
        try:
            first_ns = timed(self.work.run)
        except BadInputError:
            raise
        except Exception as error:
            raise RuntimeError(blame(self.work.model.file, error)) from None
        self.is_compiled = has_compiled()
        if self.is_compiled and not self.compile_file.exists():
            self.compile_file.write_text(str(first_ns - timed(self.work.run)))
        mode = options.get("compile", "on") if self.is_compiled else "off"
        if mode != options.get("compile", mode):
            self.warnings.append("PyTorch compiled no part of it")
        threads = str(torch.get_num_threads())
        self.options |= {"compile": mode, "precision": self.work.precision(), "threads": threads}

    def move_weights(self) -> None:
        """To new pages, as a fresh process has them. Views and tied weights stay as they are."""
        for storage in self.work.model.storages():
            if storage.resizable() and not storage.is_shared():
                storage.resize_(storage.nbytes())
            elif storage.filename is None:
                storage.copy_(storage.clone())

    def feed(self, files: list[Message]) -> None:
        self.work.feed(files)

    def run(self) -> None:
        self.work.run()

    def outputs(self) -> dict[str, Any]:
        return {name: array_of(tensor) for name, tensor in self.work.outputs().items()}

    @cached_property
    def kernel_marks(self) -> KernelMarks:
        return KernelMarks()

    def profiled_calls(self, count: int) -> list[tuple[int, list[Call]]]:
        with self.kernel_marks():
            return profiled(self.work.run, count, self.work.device.type)

    def profile(self, count: int) -> list[ProfiledRun]:
        """A call that the described run did not make is left in the remainder. The profiler's cost
        is measured anew each time, so that its error is noise, and no bias of one build."""
        names, ids = (
            json.loads(self.calls_file.read_text()) if self.calls_file.exists() else ([], [])
        )
        runs = []
        hook_ns = hook_cost_ns()
        for latency, calls in self.profiled_calls(count):
            runs.append(run := ProfiledRun(latency, []))
            for place, known in sorted(aligned([call.name for call in calls], names).items()):
                call = calls[place]
                own_ns = max(round(call.duration_ns - hook_ns * call.inner_calls), 1)
                run.events += [ids[known], call.start_ns, own_ns]
                for work in call.device_work:
                    work.operator = ids[known]
                    run.device_work.append(work)
        return runs

    def operators(self, nodes: list[Message]) -> list[Operator]:
        description = Description(self.work)
        nodes += description.nodes
        calls, operators, ids = description.calls, description.operators, description.ids
        if self.is_compiled:
            [(_, calls)] = self.profiled_calls(1)
            operators, ids = compiled_operators(self.work, description, calls)
            if not self.kernel_marks.swaps:
                self.warnings.append("this compiler does not name its kernels, so some have no row")
        else:
            self.writers = description.writers
        self.calls_file.write_text(json.dumps([[call.name for call in calls], ids]))
        return operators


class TorchServer(Server):
    runtime: Torch

    def __init__(self) -> None:
        self.peak = None
        self.is_preloaded = False

    def declarations(self) -> Message:
        """The resolution allows for what remains of the profiler's cost."""
        offers = ["inputs", "feed", "training", "figures", "tensors", "replay"]
        return {"offers": offers, "resolution_ns": 3000}

    def inputs(self, request: Message) -> Message:
        return make_inputs(model_of(request, request["dims"]), request)

    def preload(self, request: Message) -> Message:
        """A fork has none of its parent's threads, so OpenMP must first end its own."""
        end_threads = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
        if on_the_cpu(request) and end_threads:
            hide_gpus()
            # Once the compiler has made up a device, a first backward pass starts a thread for it.
            torch.ones((), requires_grad=True).backward()
            self.runtime, self.is_preloaded = Torch(request), True
            end_threads(OMP_PAUSE_HARD)
        return {}

    def load(self, request: Message) -> Message:
        """It gives no time, since instances share the building of the module."""
        if self.is_preloaded:
            self.runtime.move_weights()
            self.feed(request)
        else:
            self.runtime = Torch(request)
        Path("/proc/self/clear_refs").write_text("5")  # the peak is that of the runs
        return {}

    def figures(self, _: Message) -> Message:
        figures = {"hook_ns": hook_cost_ns()}
        if self.runtime.compile_file.exists():
            figures["compile_ns"] = int(self.runtime.compile_file.read_text())
        return {"build": figures}

    def tensors(self, request: Message) -> Message:
        """A compiled module has no results but its outputs."""
        saver = Saver(self.runtime.writers, Path(request["folder"]), request["most_bytes"])
        if self.runtime.writers:
            with watched(self.runtime.work.model, saver) as function, torch.no_grad():
                self.runtime.work.forward(function)
        return saver.reply()

    def replay(self, request: Message) -> Message:
        replayer = Replayer(request["own"], request["other"])
        parting_ways = suppress(RuntimeError, IndexError)  # the errors until then are kept
        with watched(self.runtime.work.model, replayer) as function, torch.no_grad(), parting_ways:
            self.runtime.work.forward(function)
        return {"errors": replayer.errors}
