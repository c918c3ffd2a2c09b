"""ONNX Runtime behind the worker protocol, with latency and outputs but no operators."""

import json
import socket
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Message = dict[str, Any]


class Peer:
    def load(self, request: Message) -> Message:
        start = time.perf_counter_ns()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(request["options"].get("threads", 0))
        self.session = onnxruntime.InferenceSession(
            request["model"], options, providers=["CPUExecutionProvider"]
        )
        # With bound inputs and outputs a run copies neither, as in the built-in engine.
        self.inputs = {file["name"]: np.load(file["path"]) for file in request["inputs"]}
        self.binding = self.session.io_binding()
        for name, array in self.inputs.items():
            self.binding.bind_cpu_input(name, array)
        for output in self.session.get_outputs():
            self.binding.bind_output(output.name)
        return {"load_ns": time.perf_counter_ns() - start}

    def describe(self, _: Message) -> Message:
        return {}

    def run(self, request: Message) -> Message:
        latencies = []
        for _ in range(request["count"]):
            start = time.perf_counter_ns()
            self.session.run_with_iobinding(self.binding)
            latencies.append(time.perf_counter_ns() - start)
        return {"latency_ns": latencies}

    def outputs(self, request: Message) -> Message:
        files = []
        arrays = self.binding.copy_outputs_to_cpu()
        for number, output in enumerate(self.session.get_outputs()):
            path = Path(request["folder"]) / f"{number}.npy"
            np.save(path, arrays[number])
            files.append({"name": output.name, "path": str(path)})
        return {"outputs": files}

    def memory(self, _: Message) -> Message:
        status = Path("/proc/self/status").read_text()
        return {"peak_bytes": 1024 * int(status.split("VmHWM:")[1].split()[0])}


def main() -> None:
    peer = Peer()
    with socket.socket(fileno=3).makefile("rw") as channel:
        greeting = {"protocol": 1, "versions": {"onnxruntime": onnxruntime.__version__}}
        print(json.dumps(greeting), file=channel, flush=True)
        for line in channel:
            request = json.loads(line)
            print(json.dumps(getattr(peer, request["request"])(request)), file=channel, flush=True)


if __name__ == "__main__":
    main()
