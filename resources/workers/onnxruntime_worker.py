"""ONNX Runtime as a build: `runtime=onnxruntime`."""

from __future__ import annotations

import json
import os
import tempfile
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

from opscope_worker import BadInputError, Operator, ProfiledRun, Runtime, serve, timed
from source_map import GraphNode, SourceMap, read_nodes

LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}
TYPES = {"float": "f32", "float16": "f16", "double": "f64", "bfloat16": "bf16"}
SUFFIX = "_kernel_time"


def tensors(entries: list[dict[str, list[int]]], names: list[str]) -> list[dict[str, Any]]:
    """The profiler leaves out packed weights, so the names hold only if none is missing."""
    found = [pair for entry in entries for pair in entry.items()]
    names = names if len(names) == len(found) else [*names[:1], *[""] * len(found)]
    return [
        {
            "name": name,
            "dtype": TYPES.get(dtype, dtype.replace("uint", "u").replace("int", "i")),
            "shape": shape,
        }
        for name, (dtype, shape) in zip(names, found)
    ]


def top_level_runs(trace: list[dict[str, Any]]) -> list[tuple[int, list[dict[str, Any]]]]:
    """Each run's start and its nodes' events. An event is written when it ends."""
    runs = []
    events: list[dict[str, Any]] = []
    for event in trace:
        if event["name"] == "model_run":
            runs.append((event["ts"], events))
            events = []
        elif event["name"].endswith(SUFFIX):
            # The nodes of a subgraph count with the node that holds it.
            holds = event["args"]["op_name"] in ("If", "Loop", "Scan")
            while holds and events and events[-1]["ts"] >= event["ts"]:
                events.pop()
            events.append(event)
    return runs


class OnnxRuntime(Runtime):
    def __init__(self, model: str, options: dict[str, str]) -> None:
        import onnxruntime

        self.library = onnxruntime
        self.model = model
        device = options.get("device", "cpu").lower()
        available = onnxruntime.get_available_providers()
        short = {name.lower().replace("executionprovider", ""): name for name in available}
        self.provider = short.get(device.replace("executionprovider", ""))
        if self.provider is None:
            raise BadInputError(f"device={device} is not available; choose: {', '.join(short)}")
        threads = options.get("threads", "all")
        self.options = {
            "device": device,
            "optimization": options.get("optimization", "all"),
            "threads": str(len(os.sched_getaffinity(0))) if threads == "all" else threads,
        }
        self.session = self.start()

    def start(self, folder: Path | None = None, *, saves_graph: bool = False) -> Any:
        """With a folder, the session writes a profile there."""
        settings = self.library.SessionOptions()
        settings.intra_op_num_threads = int(self.options["threads"])
        level = LEVELS[self.options["optimization"]]
        settings.graph_optimization_level = getattr(self.library.GraphOptimizationLevel, level)
        if folder:
            settings.enable_profiling = True
            settings.profile_file_prefix = str(folder / "profile")
        if folder and saves_graph:
            settings.optimized_model_filepath = str(folder / "graph.onnx")
            key = "session.optimized_model_external_initializers_file_name"
            settings.add_session_config_entry(key, "weights")
        session = self.library.InferenceSession(self.model, settings, providers=[self.provider])
        if self.provider not in session.get_providers():
            raise BadInputError(f"{self.provider} could not be started")
        session.disable_fallback()
        return session

    def runner(self, session: Any) -> Any:
        """With bound inputs and outputs a run copies neither, as in the built-in engine."""
        kinds = [value.type for value in session.get_inputs() + session.get_outputs()]
        if not all(kind.startswith("tensor") and "string" not in kind for kind in kinds):
            return lambda: session.run(None, self.inputs)
        binding = session.io_binding()
        for name, array in self.inputs.items():
            binding.bind_cpu_input(name, array)
        for output in session.get_outputs():
            binding.bind_output(output.name)
        return lambda: session.run_with_iobinding(binding)

    def feed(self, inputs: dict[str, Any]) -> None:
        names = [value.name for value in self.session.get_inputs()]
        by_position = len(names) == len(inputs) and not set(names) & set(inputs)
        self.inputs = dict(zip(names, inputs.values())) if by_position else inputs
        self.work = self.runner(self.session)

    def run(self) -> None:
        self.work()

    def outputs(self) -> dict[str, Any]:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, self.inputs)))

    def traced(self, session: Any, count: int) -> list[tuple[int, int, list[dict[str, Any]]]]:
        """Each run's latency, start and events."""
        work = self.runner(session)
        work()  # a session's first run allocates
        latencies = [timed(work) for _ in range(count)]
        runs = top_level_runs(
            json.loads(Path(session.end_profiling()).read_bytes().decode(errors="replace"))
        )
        if len(runs) != count + 1:
            raise RuntimeError("the profiler stopped recording at its limit of events")
        return [(latency, *run) for latency, run in zip(latencies, runs[1:])]

    def profile(self, count: int) -> list[ProfiledRun]:
        with tempfile.TemporaryDirectory() as folder:
            runs = self.traced(self.start(Path(folder)), count)
        return [
            ProfiledRun(
                latency,
                [
                    n
                    for i, e in enumerate(events)
                    for n in (i, 1000 * (e["ts"] - start), 1000 * e["dur"])
                ],
            )
            for latency, start, events in runs
        ]

    def operators(self, nodes: list[dict[str, Any]]) -> list[Operator]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            try:
                session = self.start(folder, saves_graph=True)
                graph = read_nodes((folder / "graph.onnx").read_bytes())
            except Exception:  # a provider that compiles its nodes cannot save them
                session, graph = self.start(folder), []
            [(_, _, events)] = self.traced(session, 1)

        # The profiler makes up names for nodes that have none. Those come in the graph's order.
        waiting: dict[tuple[str, str], deque[GraphNode]] = defaultdict(deque)
        for node in graph:
            waiting[node.name, node.type].append(node)
        executed = []
        for event in events:
            name, kind = event["name"][: -len(SUFFIX)], event["args"]["op_name"]
            queue = waiting[name, kind] or waiting["", kind]
            executed.append(queue.popleft() if queue else GraphNode(name, kind, [], []))

        operators = []
        for event, node, sources in zip(events, executed, SourceMap(nodes).claim(executed)):
            facts = event["args"]
            names = [nodes[source]["name"] for source in sources if nodes[source]["name"]]
            operators.append(
                Operator(
                    name=node.name
                    if node.name in names
                    else next(iter(names), event["name"][: -len(SUFFIX)]),
                    type=node.type,
                    implementation=facts["provider"] + (":nchwc" if "_nchwc" in node.name else ""),
                    conversion=node.type.startswith(("Reorder", "Memcpy")),
                    nodes=sources,
                    inputs=tensors(facts.get("input_type_shape", []), node.inputs),
                    outputs=tensors(facts.get("output_type_shape", []), node.outputs),
                )
            )
        return operators


def start() -> tuple[str, type[Runtime]]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime.__version__, OnnxRuntime


if __name__ == "__main__":
    serve("onnxruntime", start)
