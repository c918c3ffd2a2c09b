"""OpenVINO as a build: `runtime=openvino`."""

from __future__ import annotations

import os
import sys
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from opscope_generation import Generating, GeneratingServer
from opscope_worker import (
    BadInputError,
    Message,
    Operator,
    ProfiledRun,
    Runtime,
    Server,
    arrays_in,
    serve,
    timed,
)
from source_map import SourceMap, read_output_names

# They are in the graph that runs, and do no work.
IDLE = {"Const", "Constant", "Input", "Output", "Parameter", "Result"}
HOLD_SUBGRAPHS = {"If", "Loop", "TensorIterator"}


def tensor(port: Any) -> dict[str, Any]:
    shape = port.get_partial_shape()
    return {
        "name": f"{port.get_node().get_friendly_name()}:{port.get_index()}",
        "dtype": port.get_element_type().get_type_name().replace("boolean", "bool"),
        "shape": list(shape.to_shape()) if shape.is_static else [],
    }


def array_of(values: Any) -> Any:
    """Of bf16 it gives the bits under the name of f16."""
    if values.get_element_type().get_type_name() == "bf16":
        return (values.data.view("u2").astype("u4") << 16).view("f4")
    return values.data


def mean_ns(request: Any) -> dict[str, float]:
    """Each node's mean time over all runs so far, which is all that OpenVINO tells."""
    return {
        node.node_name: node.real_time / timedelta(microseconds=1) * 1000
        for node in request.profiling_info
    }


class OpenVino(Runtime):
    def __init__(self, model: str, options: dict[str, str], scratch: Path) -> None:
        import openvino

        super().__init__(model, options, scratch)
        self.library = openvino
        self.core = openvino.Core()
        # Left alone, it drops to 16 bits where the processor has them.
        self.precision = self.options["precision"] = options.get("precision", "f32")
        self.device = self.options["device"].upper()
        if self.device != "CPU" and self.device not in self.core.available_devices:
            choices = ", ".join(self.core.available_devices).lower()
            raise BadInputError(
                f"device={self.options['device']} is not available; choose: {choices}"
            )
        self.inputs: dict[str, Any] = {}
        self.request: Any = None

    def start(self, *, profiled: bool) -> Any:
        """Compiles for the present shapes, as the built-in engine plans for them."""
        model = self.core.read_model(self.model)
        ports = model.inputs
        named = {name: i for i, port in enumerate(ports) for name in port.get_names()}
        places = [named.get(name, i) for i, name in enumerate(self.inputs)]
        model.reshape({i: list(array.shape) for i, array in zip(places, self.inputs.values())})
        settings = self.settings() | {"PERF_COUNT": profiled}
        compiled = self.core.compile_model(model, self.device, settings)
        self.note_what_runs(compiled)
        request = compiled.create_infer_request()
        for place, array in zip(places, self.inputs.values()):
            request.set_input_tensor(place, self.tensor_of(array, ports[place].get_element_type()))
        return request

    def settings(self) -> dict[str, Any]:
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": self.precision}
        # Whatever the precision, it would put the activations beside int8 weights on int8 too.
        optional: dict[str, Any] = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
        if self.device == "CPU":
            optional |= {
                "INFERENCE_NUM_THREADS": self.threads,
                "KV_CACHE_PRECISION": self.precision,
            }
        known = self.core.get_property(self.device, "SUPPORTED_PROPERTIES")
        return settings | {key: value for key, value in optional.items() if key in known}

    def note_what_runs(self, compiled: Any) -> None:
        """The settings are only hints, in whose place it takes others without a word."""
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        if precision != self.precision:
            raise BadInputError(
                f"OpenVINO cannot run precision={self.precision} on this {self.device}, and would "
                f"run {precision}; choose precision={precision}"
            )
        if self.device == "CPU":
            threads = int(compiled.get_property("INFERENCE_NUM_THREADS"))
            self.options["threads"] = str(threads)
            changed = f"OpenVINO runs threads={threads} here, and not threads={self.threads}"
            self.warnings = [changed] if threads != self.threads else []

    def tensor_of(self, array: Any, element_type: Any) -> Any:
        if element_type.get_type_name() != "bf16":
            return self.library.Tensor(array)
        # NumPy lacks the type, so it comes as f32.
        tensor = self.library.Tensor(element_type, list(array.shape))
        tensor.data.view("u2")[...] = array.view("u4") >> 16
        return tensor

    def feed(self, files: list[Message]) -> None:
        self.inputs = arrays_in(files)
        self.request = self.start(profiled=False)
        self.twin: Any = None

    def run(self) -> None:
        self.request.infer(share_outputs=True)

    @cached_property
    def output_names(self) -> list[str]:
        """Compiling merges an output's name with those of the tensors that it was copied from."""
        return read_output_names(Path(self.model).read_bytes())

    def outputs(self) -> dict[str, Any]:
        if len(self.output_names) != len(self.request.model_outputs):
            raise RuntimeError("OpenVINO's model has other outputs than the file")
        tensors = map(self.request.get_output_tensor, range(len(self.output_names)))
        return dict(zip(self.output_names, map(array_of, tensors)))

    @staticmethod
    def executed(request: Any) -> list[Any]:
        graph = request.get_compiled_model().get_runtime_model().get_ordered_ops()
        # Not by what has a time: a node under a microsecond has one only by chance.
        nodes = [node for node in graph if fact(node, "layerType") not in IDLE]
        return sorted(nodes, key=lambda node: int(fact(node, "execOrder")))

    def profiled_twin(self) -> Any:
        if self.twin is None:
            self.twin = self.start(profiled=True)
            self.twin.infer(share_outputs=True)
            self.twin_runs = 1
        return self.twin

    def profile(self, count: int) -> list[ProfiledRun]:
        """Every run gets each operator's mean over the burst, and they are laid end to end."""
        request = self.profiled_twin()
        before = {name: mean * self.twin_runs for name, mean in mean_ns(request).items()}
        latencies = [timed(lambda: request.infer(share_outputs=True)) for _ in range(count)]
        self.twin_runs += count
        after = {name: mean * self.twin_runs for name, mean in mean_ns(request).items()}
        events: list[int] = []
        start = 0
        for number, node in enumerate(self.executed(request)):
            name = node.get_friendly_name()
            duration = max(round((after.get(name, 0) - before.get(name, 0)) / count), 0)
            events += [number, start, duration]
            start += duration
        return [ProfiledRun(latency, events) for latency in latencies]

    def operators(self, nodes: list[dict[str, Any]]) -> list[Operator]:
        request = self.profiled_twin()
        sources = SourceMap(nodes)
        operators = []
        for node in self.executed(request):
            found = map(sources.find, fact(node, "originalLayersNames").split(","))
            ids = sorted({source for source in found if source is not None})
            if fact(node, "layerType") in HOLD_SUBGRAPHS:  # whose nodes it does not time apart
                ids = sorted({*ids, *sources.within(ids)})
            operators.append(
                Operator(
                    name=next(
                        (nodes[i]["name"] for i in ids if nodes[i]["name"]),
                        node.get_friendly_name(),
                    ),
                    type=fact(node, "layerType"),
                    implementation=fact(node, "primitiveType"),
                    conversion=fact(node, "layerType") == "Reorder",
                    nodes=ids,
                    inputs=[tensor(port) for port in node.input_values()],
                    outputs=[tensor(port) for port in node.outputs()],
                )
            )
        return operators


def fact(node: Any, key: str) -> str:
    facts = node.get_rt_info()
    return str(facts[key].astype(str)) if key in facts else ""


def generating(request: Message) -> Generating:
    from openvino_generation import OpenVinoGenerating  # which builds on this module

    return OpenVinoGenerating(request)


def start() -> tuple[dict[str, str], Server]:
    # Importing its converter, which is not needed, would send telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would only spin beside the model's
    import openvino

    version, *build = openvino.__version__.split("-")[:3]  # the name of a branch may follow
    return {"openvino": version, "openvino build": "-".join(build)}, GeneratingServer(
        OpenVino, generating
    )


if __name__ == "__main__":
    serve("openvino", start)
