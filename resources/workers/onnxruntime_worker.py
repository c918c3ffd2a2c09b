"""ONNX Runtime as a build: `runtime=onnxruntime`."""

from __future__ import annotations

import json
import math
import os
import re
import tempfile
from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from opscope_generation import Generating, GeneratingServer
from opscope_worker import (
    BadInputError,
    DeviceWork,
    Message,
    Operator,
    ProfiledRun,
    Runtime,
    Server,
    arrays_in,
    serve,
    timed,
)
from source_map import GraphNode, SourceMap, is_conversion, read_nodes, unnumbered

LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}
TYPES = {"float": "f32", "float16": "f16", "double": "f64", "bfloat16": "bf16"}
QUEUE_THEIR_WORK = {
    f"{name}ExecutionProvider" for name in ("CUDA", "Tensorrt", "NvTensorRTRTX", "ROCM", "MIGraphX")
}
SUFFIX = "_kernel_time"
GRAPH_EVENT = "SequentialExecutor::Execute"
MAIN = -1  # in the place of the id of the operator that holds a graph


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


@dataclass
class Span:
    """The event of a node, around those of its subgraphs, or of a graph, around its nodes'."""

    name: str
    start: int
    end: int
    facts: dict[str, Any]
    inner: list[Span]
    device_work: list[DeviceWork] = field(default_factory=list)  # that it has launched

    @property
    def type(self) -> str:
        """Empty for a graph."""
        return str(self.facts.get("op_name", ""))

    @cached_property
    def marks(self) -> tuple[str, str, str]:
        return unnumbered(self.name), self.type, str(self.facts.get("input_type_shape"))


def runs_of(trace: list[dict[str, Any]]) -> list[Span]:
    """An event is written when it ends, and so after those within it. A GPU's work follows the
    node that it names as its parent."""
    runs = []
    ended: list[Span] = []
    unclaimed: list[DeviceWork] = []
    for event in trace:
        name, start = event["name"], 1000 * event["ts"]
        if event["cat"] == "Kernel":
            stream = int(event["args"].get("stream", 0))
            work = DeviceWork(name, stream, -1, start, 1000 * event["dur"])
            is_claimed = ended and event["args"].get("parent_name") == ended[-1].name + SUFFIX
            (ended[-1].device_work if is_claimed else unclaimed).append(work)
            continue
        span = Span(
            name.removesuffix(SUFFIX), start, start + 1000 * event["dur"], event["args"], []
        )
        if name == "model_run":
            span.inner = ended[-1].inner if ended else []
            runs.append(span)
            ended = []
        elif name == GRAPH_EVENT or name.endswith(SUFFIX):
            while ended and ended[-1].start >= start and bool(ended[-1].type) != bool(span.type):
                span.inner.append(ended.pop())
            span.inner.reverse()
            ended.append(span)
    for work in unclaimed:  # such as the copy of an output
        place = bisect_right([run.start for run in runs], work.start_ns) - 1
        if place >= 0:
            runs[place].device_work.append(work)
    return runs


def launches_work(span: Span) -> bool:
    return any(inner.device_work or launches_work(inner) for inner in span.inner)


class OperatorIds:
    """The ids that the first worker gave out, which the later ones read from a file.

    Two sessions of one model run their nodes in different orders, and number the names that they
    make up differently. So a node is known by the rest of its name, its type and its shapes.
    """

    def __init__(self, table: dict[str, list[int]]) -> None:
        self.table = table  # by a graph's key, the ids of its nodes when sorted

    @staticmethod
    def key(holder: int, graph: Span) -> str:
        return repr((holder, sorted(node.marks[:2] for node in graph.inner)))

    @staticmethod
    def sorted_places(graph: Span) -> list[int]:
        return sorted(range(len(graph.inner)), key=lambda place: graph.inner[place].marks)

    def add(self, holder: int, graph: Span, ids: list[int]) -> None:
        self.table[self.key(holder, graph)] = [ids[place] for place in self.sorted_places(graph)]

    def of(self, holder: int, graph: Span) -> list[int] | None:
        """In running order."""
        ids = self.table.get(self.key(holder, graph))
        return ids and [number for _, number in sorted(zip(self.sorted_places(graph), ids))]

    def add_events(self, ids: list[int], graph: Span, origin: int, run: ProfiledRun) -> None:
        """A node that holds subgraphs gets the time between their turns."""
        for number, node in [(-1, graph), *zip(ids, graph.inner)]:
            run.device_work += [
                replace(work, operator=number, start_ns=work.start_ns - origin)
                for work in node.device_work
            ]
        for number, node in zip(ids, graph.inner):
            reached = node.start
            for turn in node.inner:
                # Chance may take a branch that the first worker did not. Its If gets that time.
                if (inner := self.of(number, turn)) is not None:
                    run.events += [number, reached - origin, max(turn.start - reached, 0)]
                    self.add_events(inner, turn, origin, run)
                    reached = turn.end
            run.events += [number, reached - origin, max(node.end - reached, 0)]


def listing_order(operators: list[Operator], nodes: list[GraphNode]) -> list[int]:
    """Places in running order, sorted alike in every session: as the file has the nodes, with what
    the runtime added just before its first reader."""
    depths: list[int] = []
    depth_of: dict[str, int] = {}
    for node in nodes:
        depths.append(max((depth_of.get(name, 0) for name in node.inputs if name), default=0))
        depth_of.update(dict.fromkeys(node.outputs, depths[-1] + 1))
    keys = {}
    first_reader: dict[str, float] = {}
    for place, node in reversed(list(enumerate(nodes))):
        readers = [first_reader.get(name, math.inf) for name in node.outputs if name]
        rank = max(operators[place].nodes, default=min(readers, default=math.inf))
        first_reader.update({n: min(rank, first_reader.get(n, math.inf)) for n in node.inputs})
        keys[place] = (rank, depths[place], node.outputs, place)
    return sorted(keys, key=keys.__getitem__)


def as_executed(saved: list[GraphNode], graph: Span) -> tuple[list[GraphNode], int]:
    """The saved graph's nodes in running order, and how many of either side have no partner."""
    # The profiler makes up names for nodes that have none. Those come in the graph's order.
    waiting: dict[tuple[str, str], deque[GraphNode]] = defaultdict(deque)
    for node in saved:
        waiting[node.name, node.type].append(node)
    executed, strays = [], 0
    for span in graph.inner:
        queue = waiting[span.name, span.type] or waiting["", span.type]
        strays += not queue
        executed.append(queue.popleft() if queue else GraphNode(span.name, span.type, [], []))
    return executed, strays + sum(map(len, waiting.values()))


class Description:
    """The operators of one run: each node of each graph once, however many turns it takes."""

    def __init__(self, nodes: list[dict[str, Any]], saved: list[GraphNode], run: Span) -> None:
        self.nodes = nodes
        self.operators: list[Operator] = []
        self.saved: list[GraphNode] = []  # for each operator
        self.ids = OperatorIds({})
        self.add(MAIN, run, {"": saved}, [MAIN])

    def add(
        self, holder: int, graph: Span, bodies: dict[str, list[GraphNode]], parents: list[int]
    ) -> None:
        if (ids := self.ids.of(holder, graph)) is not None:
            for number, span in zip(ids, graph.inner):
                self.add_turns(number, span)
            return
        operators, nodes = self.described(graph, bodies, parents)
        ids = [0] * len(nodes)
        for place in listing_order(operators, nodes):
            ids[place] = len(self.operators)
            self.operators.append(operators[place])
            self.saved.append(nodes[place])
            self.add_turns(ids[place], graph.inner[place])
        self.ids.add(holder, graph, ids)

    def add_turns(self, holder: int, span: Span) -> None:
        for turn in span.inner:
            self.add(holder, turn, self.saved[holder].bodies, self.operators[holder].nodes)

    def described(
        self, graph: Span, bodies: dict[str, list[GraphNode]], parents: list[int]
    ) -> tuple[list[Operator], list[GraphNode]]:
        """The profiler does not say which branch ran. If two fit, an operator stands for both."""
        fits = {name: as_executed(saved, graph) for name, saved in (bodies or {"": []}).items()}
        fewest = min(strays for _, strays in fits.values())
        chosen = {name: executed for name, (executed, strays) in fits.items() if strays == fewest}
        claims = [
            SourceMap(self.nodes, parent, name).claim(executed)
            for parent in parents
            for name, executed in chosen.items()
        ]
        nodes = next(iter(chosen.values()))
        return [
            self.operator(span, node, sorted({i for each in claims for i in each[place]}))
            for place, (span, node) in enumerate(zip(graph.inner, nodes))
        ], nodes

    def operator(self, span: Span, node: GraphNode, sources: list[int]) -> Operator:
        names = [self.nodes[source]["name"] for source in sources if self.nodes[source]["name"]]
        marks = {
            ":nchwc": "_nchwc" in node.name,
            ":int8": node.type == "MatMulNBits" and node.integers.get("accuracy_level") == 4,
        }
        return Operator(
            name=node.name if node.name in names else next(iter(names), span.name),
            type=node.type,
            implementation=span.facts["provider"] + "".join(m for m in marks if marks[m]),
            conversion=is_conversion(node),
            nodes=sources,
            inputs=tensors(span.facts.get("input_type_shape", []), node.inputs),
            outputs=tensors(span.facts.get("output_type_shape", []), node.outputs),
        )


class OnnxRuntime(Runtime):
    def __init__(self, model: str, options: dict[str, str], scratch: Path) -> None:
        import onnxruntime

        super().__init__(model, options, scratch)
        self.library = onnxruntime
        self.ids_file = scratch / "operator-ids.json"
        device = self.options["device"]
        available = onnxruntime.get_available_providers()
        short = {name.lower().replace("executionprovider", ""): name for name in available}
        self.provider = short.get(device.replace("executionprovider", ""))
        if self.provider is None:
            raise BadInputError(f"device={device} is not available; choose: {', '.join(short)}")
        self.options["optimization"] = options.get("optimization", "all")
        self.options["threads"] = str(self.threads)
        self.session = self.start()

    def start(self, folder: Path | None = None, *, saves_graph: bool = False) -> Any:
        """With a folder, the session writes a profile there."""
        settings = self.library.SessionOptions()
        settings.intra_op_num_threads = self.threads
        level = LEVELS[self.options["optimization"]]
        settings.graph_optimization_level = getattr(self.library.GraphOptimizationLevel, level)
        if folder:
            settings.enable_profiling = True
            settings.profile_file_prefix = str(folder / "profile")
        if folder and saves_graph:
            settings.optimized_model_filepath = str(folder / "graph.onnx")
            key = "session.optimized_model_external_initializers_file_name"
            settings.add_session_config_entry(key, "weights")
        session = self.library.InferenceSession(
            self.model, settings, providers=[self.provider], read_config_from_model=False
        )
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

    def feed(self, files: list[Message]) -> None:
        inputs = arrays_in(files)
        names = [value.name for value in self.session.get_inputs()]
        by_position = len(names) == len(inputs) and not set(names) & set(inputs)
        self.inputs = dict(zip(names, inputs.values())) if by_position else inputs
        self.work = self.runner(self.session)

    def run(self) -> None:
        self.work()

    def outputs(self) -> dict[str, Any]:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, self.inputs)))

    def traced(self, session: Any, count: int) -> list[tuple[int, Span]]:
        """Each run's latency and events."""
        work = self.runner(session)
        work()  # a session's first run allocates
        latencies = [timed(work) for _ in range(count)]
        trace = Path(session.end_profiling()).read_bytes().decode(errors="replace")
        runs = runs_of(json.loads(trace))
        if len(runs) != count + 1:
            raise RuntimeError("the profiler stopped recording at its limit of events")
        return list(zip(latencies, runs[1:]))

    def profile(self, count: int) -> list[ProfiledRun]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            runs = self.traced(self.start(Path(folder)), count)
        if not self.ids_file.exists():  # no operator has been described yet
            return [ProfiledRun(latency, []) for latency, _ in runs]
        known = OperatorIds(json.loads(self.ids_file.read_text()))
        profiled = []
        for latency, run in runs:
            if (ids := known.of(MAIN, run)) is None:
                raise RuntimeError("it ran other operators than when it was first loaded")
            profiled.append(ProfiledRun(latency, []))
            known.add_events(ids, run, run.start, profiled[-1])
        return profiled

    def operators(self, nodes: list[dict[str, Any]]) -> list[Operator]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            folder = Path(name)
            try:
                session = self.start(folder, saves_graph=True)
                saved = read_nodes((folder / "graph.onnx").read_bytes())
            except Exception:  # a provider that compiles its nodes cannot save them
                session, saved = self.start(folder), []
            [(_, run)] = self.traced(session, 1)
        description = Description(nodes, saved, run)
        self.ids_file.write_text(json.dumps(description.ids.table))
        self.check_provider(description.operators)
        if self.provider in QUEUE_THEIR_WORK and not launches_work(run):
            self.warnings.append(
                "this ONNX Runtime was built without its GPU profiler, and would time only the "
                "launches of kernels, so it has no operators' times"
            )
            return []
        return description.operators

    def check_provider(self, operators: list[Operator]) -> None:
        """Whatever a provider declines goes to the CPU without a word."""
        device = self.options["device"]
        others = sum(op.implementation.split(":")[0] != self.provider for op in operators)
        if operators and others == len(operators):
            raise BadInputError(f"device={device} takes no operator of this model; use device=cpu")
        if others:
            self.warnings = [f"{others} of {len(operators)} operators run on the CPU, not {device}"]


def generating(request: Message) -> Generating:
    from onnxruntime_generation import OnnxRuntimeGenerating  # which builds on this module

    return OnnxRuntimeGenerating(request)


def start() -> tuple[dict[str, str], Server]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # which it reads as it loads
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would only spin beside the model's
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for the versions that do not
    versions = {"onnxruntime": onnxruntime.__version__}
    if commit := re.search(r"git-commit-id=(\w+)", getattr(onnxruntime, "get_build_info", str)()):
        versions["onnxruntime build"] = commit[1]
    return versions, GeneratingServer(OnnxRuntime, generating)


if __name__ == "__main__":
    serve("onnxruntime", start)
