"""A language model on OpenVINO. A decoder that is one plain graph gets its caches as states, as in
OpenVINO's own libraries for generation. Otherwise a step's outputs are the next one's inputs."""

from __future__ import annotations

from typing import Any

from openvino_worker import OpenVino
from opscope_generation import Arrays, Stepping, is_encoders, past_of, picked
from opscope_worker import Message


def name_among(port: Any, *starts: str) -> str:
    """Reading a file merges the names of tensors that are copies of each other."""
    names = sorted(port.get_names())
    return str(next((name for name in names if name.startswith(starts)), names[0]))


class OpenVinoGenerating(Stepping):
    def __init__(self, request: Message) -> None:
        super().__init__(request)
        self.engine = OpenVino(self.model, request["options"], self.scratch)
        self.options = self.engine.options
        self.requests: dict[str, Any] = {}
        self.types: dict[str, dict[str, Any]] = {}
        self.results: dict[str, list[str]] = {}
        self.empty: Arrays = {}

    def feed(self, files: list[Message]) -> None:
        super().feed(files)
        for role in self.files.keys() - self.requests.keys():
            model = self.engine.core.read_model(self.files[role])
            if role == "decoder":
                self.prepare_caches(model)
            self.types[role] = {
                port.get_node().get_friendly_name(): port.get_element_type().to_dtype()
                for port in model.inputs
            }
            self.results[role] = [name_among(port, "logits", "present") for port in model.outputs]
            compiled = self.engine.core.compile_model(
                model, self.engine.device, self.engine.settings()
            )
            self.engine.note_what_runs(compiled)
            self.warnings = self.engine.warnings
            self.requests[role] = compiled.create_infer_request()

    def prepare_caches(self, model: Any) -> None:
        import numpy as np
        from openvino import passes

        ports = {port.get_node().get_friendly_name(): port for port in model.inputs}
        for name, port in ports.items():
            if name.startswith("past"):
                sizes = [a.get_length() if a.is_static else None for a in port.get_partial_shape()]
                shape = self.cache_shape(name, sizes, 0)
                self.empty[name] = np.zeros(shape, port.get_element_type().to_dtype())
        if self.files.keys() != {"decoder"} or "use_cache_branch" in ports:
            return
        model.reshape(
            {name: [size or -1 for size in cache.shape] for name, cache in self.empty.items()}
        )
        presents = [name_among(port, "present") for port in model.outputs]
        manager = passes.Manager()
        pairs = {past_of(name): name for name in presents if past_of(name) in self.empty}
        manager.register_pass(passes.MakeStateful(pairs))
        manager.run_passes(model)
        self.empty = {}

    def infer(self, role: str, offered: Arrays) -> Arrays:
        inputs = list(picked(offered, self.types[role]).values())
        values = self.requests[role].infer(inputs, share_inputs=True, share_outputs=not self.empty)
        return dict(zip(self.results[role], values.to_tuple()))

    def encode(self, inputs: Arrays) -> Any:
        return next(iter(self.infer("encoder", inputs).values()))

    def begin(self, encoded: Arrays) -> None:
        self.requests["decoder"].reset_state()
        self.carried = encoded | self.empty

    def step(self, inputs: Arrays, past: int) -> Any:
        role = "first_decoder" if past == 0 and "first_decoder" in self.requests else "decoder"
        results = self.infer(role, inputs | self.carried)
        for name, value in results.items():
            if name.startswith("present") and (past == 0 or not is_encoders(name)):
                self.carried[past_of(name)] = value
        return results["logits"]
