"""A language model on ONNX Runtime. Where its attention allows, each cache is one buffer that is
both the past and the present, as in onnxruntime-genai. Otherwise a step's outputs are the next
one's inputs."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxruntime_worker import MAIN, Description, OnnxRuntime, OperatorIds, Span, runs_of
from opscope_generation import Arrays, Stepping, is_encoders, past_of, picked
from opscope_worker import BadInputError, Message, Operator, ProfiledRun
from source_map import read_nodes

NUMPY_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
# The phase of the encoder, and of the decoder's first and later runs, and what ends their names.
PARTS = {"encoder": ("prefill", ""), "first": ("prefill", ""), "later": ("decode", ":decode")}
MOST_EVENTS = 400_000  # the profiler stops at a million


def types_of(session: Any) -> dict[str, str]:
    return {
        value.name: NUMPY_TYPES.get(value.type, value.type.removeprefix("tensor(").rstrip(")"))
        for value in session.get_inputs()
    }


def has_grouped_attention(path: str, scratch: Path) -> bool:
    """Large constants may come before the node. The answer is kept, to stay out of load times."""
    name, known = b"GroupQueryAttention", scratch / "grouped.json"
    if not known.exists():
        with Path(path).open("rb") as file:
            text = b""
            while name not in text and (more := file.read(1 << 20)):
                text = text[-len(name) :] + more
        known.write_text(json.dumps(name in text))
    return bool(json.loads(known.read_text()))


class OnnxRuntimeGenerating(Stepping):
    def __init__(self, request: Message) -> None:
        super().__init__(request)
        if self.options["device"] != "cpu":
            raise BadInputError("ONNX Runtime generates on device=cpu only; drop that key")
        self.parts = {
            role: OnnxRuntime(path, request["options"], self.scratch)
            for role, path in self.files.items()
        }
        self.options = self.parts["decoder"].options
        self.use({role: part.session for role, part in self.parts.items()})
        inputs = self.sessions["decoder"].get_inputs()
        self.declared = {v.name: v.shape for v in inputs if v.name.startswith("past")}
        self.in_place = self.files.keys() == {"decoder"} and (
            has_grouped_attention(self.model, self.scratch)
            or all(isinstance(shape[2], int) for shape in self.declared.values())
        )
        self.ids_file = self.scratch / "generation-ids.json"

    def use(self, sessions: dict[str, Any]) -> None:
        self.sessions = sessions
        self.types = {role: types_of(session) for role, session in sessions.items()}
        self.results = {
            role: [output.name for output in session.get_outputs()]
            for role, session in sessions.items()
        }
        self.binding: Any = None

    def encode(self, inputs: Arrays) -> Any:
        return self.sessions["encoder"].run(None, picked(inputs, self.types["encoder"]))[0]

    def begin(self, encoded: Arrays) -> None:
        import numpy as np

        if self.binding is not None:
            return
        types = self.types["decoder"]
        length = self.capacity if self.in_place else 0
        self.carried = encoded | {
            name: np.zeros(self.cache_shape(name, shape, length), types[name])
            for name, shape in self.declared.items()
        }
        if self.in_place:
            self.binding = self.sessions["decoder"].io_binding()
            self.binding.bind_output("logits")
            for name in self.results["decoder"]:
                if (cache := self.carried.get(past_of(name))) is not None:
                    place = ("cpu", 0, cache.dtype, cache.shape, cache.ctypes.data)
                    self.binding.bind_input(past_of(name), *place)
                    self.binding.bind_output(name, *place)
            self.others = {name: kind for name, kind in types.items() if name not in self.carried}
            self.cache_bytes = sum(cache.nbytes for cache in self.carried.values())
            self.buffers: dict[tuple[int, ...], Any] = {}

    def step_in_place(self, inputs: Arrays) -> Any:
        given = picked(inputs, self.others)
        for name, array in given.items():
            self.binding.bind_cpu_input(name, array)
        # The logits of each length keep the buffer that their first step made.
        key = inputs["input_ids"].shape
        if key in self.buffers:
            self.binding.bind_ortvalue_output("logits", self.buffers[key])
        else:
            self.binding.bind_output("logits")
        self.sessions["decoder"].run_with_iobinding(self.binding)
        if key not in self.buffers:
            self.buffers[key] = self.binding.get_outputs()[0]
        return self.buffers[key].numpy()

    def step(self, inputs: Arrays, past: int) -> Any:
        if self.in_place:
            return self.step_in_place(inputs)
        role = "first_decoder" if past == 0 and "first_decoder" in self.sessions else "decoder"
        values = self.sessions[role].run(None, picked(inputs | self.carried, self.types[role]))
        results = dict(zip(self.results[role], values))
        for name, value in results.items():
            if name.startswith("present") and (past == 0 or not is_encoders(name)):
                self.carried[past_of(name)] = value
        if past + inputs["input_ids"].shape[1] == self.capacity:
            self.cache_bytes = sum(self.carried[name].nbytes for name in self.declared)
        return results["logits"]

    def traced(
        self, folder: Path, count: int, tokens: int
    ) -> list[tuple[list[int], dict[str, list[Span]]]]:
        """For each generation, its tokens' times and the runs of each of `PARTS`."""
        usual, logits = self.sessions, self.logits.copy()
        sessions = {}
        for role, part in self.parts.items():
            (folder / role).mkdir()
            sessions[role] = part.start(folder / role, saves_graph=not self.ids_file.exists())
        self.use(sessions)
        warming = len(self.generate(min(tokens, 2)))
        times = [self.generate(tokens) for _ in range(count)]
        self.use(usual)
        self.logits = logits
        runs = {}
        for role, session in sessions.items():
            trace = Path(session.end_profiling()).read_bytes().decode(errors="replace")
            runs[role] = runs_of(json.loads(trace))
        generations = []
        for length in [warming] + [tokens] * count:
            first = runs.get("first_decoder", runs["decoder"])
            if not first or len(runs["decoder"]) < length - ("first_decoder" in runs):
                raise RuntimeError("the profiler stopped recording at its limit of events")
            parts = {"encoder": [runs["encoder"].pop(0)]} if "encoder" in runs else {}
            parts["first"] = [first.pop(0)]
            parts["later"] = [runs["decoder"].pop(0) for _ in range(length - 1)]
            generations.append(parts)
        return list(zip(times, generations[1:]))

    def describe(self, nodes: dict[str, list[Message]]) -> Message:
        roles = {"encoder": "encoder", "later": "decoder"}
        roles["first"] = "first_decoder" if "first_decoder" in self.files else "decoder"
        all_nodes: list[Message] = []
        operators: list[Operator] = []
        tables = {}
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            [(_, parts)] = self.traced(Path(name), 1, min(self.new_tokens, 2))
            for part, runs in parts.items():
                if not runs:
                    continue
                saved = read_nodes((Path(name) / roles[part] / "graph.onnx").read_bytes())
                own = Description(nodes[roles[part]], saved, runs[0])
                phase, suffix = PARTS[part]
                tables[part] = (len(operators), len(own.operators), own.ids.table)
                operators += [
                    replace(op, phase=phase, nodes=[len(all_nodes) + i for i in op.nodes])
                    for op in own.operators
                ]
                all_nodes += [renamed(node, part, suffix) for node in nodes[roles[part]]]
        self.ids_file.write_text(json.dumps(tables))
        return {"nodes": all_nodes, "operators": [vars(op) for op in operators]}

    def profile(self, count: int) -> list[ProfiledRun]:
        """Each operator has one event, with its time in all tokens."""
        if not self.ids_file.exists():
            return super().profile(count)
        tables = json.loads(self.ids_file.read_text())
        step_events = max(events for _, events, _ in tables.values())
        tokens = min(self.new_tokens, max(2, MOST_EVENTS // (count * max(step_events, 1))))
        # The traced steps stand for all.
        scale = (self.new_tokens - 1) / max(tokens - 1, 1)
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            generations = self.traced(Path(name), count, tokens)
        profiled = []
        for times, parts in generations:
            sums: Counter[int] = Counter()
            for part, (offset, _, table) in tables.items():
                known = OperatorIds(table)
                for run in parts[part]:
                    if (ids := known.of(MAIN, run)) is None:
                        raise RuntimeError("it ran other operators than when it was first loaded")
                    own = ProfiledRun(0, [])
                    known.add_events(ids, run, run.start, own)
                    for number, duration in zip(own.events[::3], own.events[2::3]):
                        sums[offset + number] += round(duration * (scale if part == "later" else 1))
            profiled.append(ProfiledRun(times[0] + round(sum(times[1:]) * scale), []))
            start = 0
            for number, duration in sums.items():
                profiled[-1].events += [number, start, duration]
                start += duration
        return profiled


def renamed(node: Message, part: str, suffix: str) -> Message:
    """As the built-in engine names a node and its results in that part."""
    ending = ":encoder" if part == "encoder" else suffix
    tensors = [name + ending if name in node["outputs"] else name for name in node["tensors"]]
    return {
        "name": node["name"] and node["name"] + suffix,
        "type": node["type"],
        "tensors": tensors,
    }
