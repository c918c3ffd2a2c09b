"""OpenVINO as a build: `runtime=openvino`."""

from __future__ import annotations

import os
import sys
from datetime import timedelta
from typing import Any

from opscope_worker import BadInputError, Operator, ProfiledRun, Runtime, serve, timed
from source_map import SourceMap

# They are in the graph that runs, and do no work.
IDLE = {"Const", "Constant", "Input", "Output", "Parameter", "Result"}


def tensor(port: Any) -> dict[str, Any]:
    shape = port.get_partial_shape()
    return {
        "name": f"{port.get_node().get_friendly_name()}:{port.get_index()}",
        "dtype": port.get_element_type().get_type_name().replace("boolean", "bool"),
        "shape": list(shape.to_shape()) if shape.is_static else [],
    }


def mean_ns(request: Any) -> dict[str, float]:
    """Each node's mean time over all runs so far, which is all that OpenVINO tells."""
    return {
        node.node_name: node.real_time / timedelta(microseconds=1) * 1000
        for node in request.profiling_info
    }


class OpenVino(Runtime):
    def __init__(self, model: str, options: dict[str, str]) -> None:
        import openvino

        self.library = openvino
        self.core = openvino.Core()
        self.path = model
        threads = options.get("threads", "all")
        self.options = {
            "device": options.get("device", "cpu").lower(),
            # Left alone, it drops to 16 bits where the processor has them.
            "precision": options.get("precision", "f32"),
            "threads": str(len(os.sched_getaffinity(0))) if threads == "all" else threads,
        }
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
        model = self.core.read_model(self.path)
        ports = model.inputs
        named = {name: i for i, port in enumerate(ports) for name in port.get_names()}
        places = [named.get(name, i) for i, name in enumerate(self.inputs)]
        model.reshape({i: list(array.shape) for i, array in zip(places, self.inputs.values())})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": self.options["precision"],
            "PERF_COUNT": profiled,
        }
        if self.device == "CPU":
            settings["INFERENCE_NUM_THREADS"] = int(self.options["threads"])
        request = self.core.compile_model(model, self.device, settings).create_infer_request()
        for place, array in zip(places, self.inputs.values()):
            request.set_input_tensor(place, self.library.Tensor(array))
        return request

    def feed(self, inputs: dict[str, Any]) -> None:
        self.inputs = inputs
        self.request = self.start(profiled=False)

    def run(self) -> None:
        self.request.infer(share_outputs=True)

    def outputs(self) -> dict[str, Any]:
        ports = self.request.model_outputs
        return {port.get_any_name(): self.request.get_tensor(port).data for port in ports}

    @staticmethod
    def executed(request: Any) -> list[Any]:
        graph = request.get_compiled_model().get_runtime_model().get_ordered_ops()
        # Not by what has a time: a node under a microsecond has one only by chance.
        nodes = [node for node in graph if fact(node, "layerType") not in IDLE]
        return sorted(nodes, key=lambda node: int(fact(node, "execOrder")))

    def profile(self, count: int) -> list[ProfiledRun]:
        """Every run gets each operator's mean over the burst, and they are laid end to end."""
        request = self.start(profiled=True)
        request.infer(share_outputs=True)
        first = mean_ns(request)
        latencies = [timed(lambda: request.infer(share_outputs=True)) for _ in range(count)]
        means = mean_ns(request)
        events: list[int] = []
        start = 0
        for number, node in enumerate(self.executed(request)):
            name = node.get_friendly_name()
            duration = max(
                round((means.get(name, 0) * (count + 1) - first.get(name, 0)) / count), 0
            )
            events += [number, start, duration]
            start += duration
        return [ProfiledRun(latency, events) for latency in latencies]

    def operators(self, nodes: list[dict[str, Any]]) -> list[Operator]:
        request = self.start(profiled=True)
        request.infer(share_outputs=True)
        sources = SourceMap(nodes)
        operators = []
        for node in self.executed(request):
            found = map(sources.find, fact(node, "originalLayersNames").split(","))
            ids = sorted({source for source in found if source is not None})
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


def start() -> tuple[str, type[Runtime]]:
    # Importing its converter, which is not needed, would send telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    return openvino.__version__.split("-")[0], OpenVino


if __name__ == "__main__":
    serve("openvino", start)
