"""A worker whose times are those of torch.utils.benchmark, for a function of networks.py."""

import json
import socket
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils.benchmark import Timer

sys.path.insert(0, str(Path(__file__).parents[1] / "pytorch"))


def timer_of(function: str) -> Any:
    import networks

    module, inputs = getattr(networks, function)()
    call = "module(**inputs)" if isinstance(inputs, dict) else "module(*inputs)"
    return Timer(call, globals={"module": module.eval(), "inputs": inputs}, num_threads=1)


def main() -> None:
    torch.set_grad_enabled(False)
    with socket.socket(fileno=3).makefile("rw", encoding="utf-8") as channel:
        print(json.dumps({"protocol": 1}), file=channel, flush=True)
        for request in map(json.loads, channel):
            reply: dict[str, Any] = {"outputs": [], "peak_bytes": 0}
            if request["request"] == "load":
                timer = timer_of(request["model"].rpartition(":")[2])
                seconds = timer.timeit(1).median
            elif request["request"] == "run":
                count = request["count"]
                seconds = timer.blocked_autorange(min_run_time=count * seconds).median
                reply = {"latency_ns": [round(1e9 * seconds)] * count}
            print(json.dumps(reply), file=channel, flush=True)


if __name__ == "__main__":
    main()
