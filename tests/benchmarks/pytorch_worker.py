"""A worker that takes training steps in PyTorch, on its own ResNet-50 or BERT-base.

It does what `record --train` does: a rate of 0, no dropout in BERT, and a loss of the first output.
"""

import json
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

Step = Callable[[], None]


def resnet(inputs: dict[str, Any]) -> tuple[Any, Callable[[], Any]]:
    import torchvision

    layout = torch.channels_last if "--channels-last" in sys.argv else torch.contiguous_format
    network = torchvision.models.resnet50().to(memory_format=layout)
    (images,) = inputs.values()
    labels = torch.randint(1000, (len(images),))
    return network, lambda: functional.cross_entropy(
        network(images.contiguous(memory_format=layout)), labels
    )


def bert(inputs: dict[str, Any]) -> tuple[Any, Callable[[], Any]]:
    import transformers

    settings = transformers.BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    network = transformers.BertModel(settings, add_pooling_layer=False)
    target = torch.randn(*inputs["input_ids"].shape, settings.hidden_size)
    return network, lambda: functional.mse_loss(network(**inputs).last_hidden_state, target)


def load(request: dict[str, Any]) -> Step:
    torch.set_num_threads(int(request["options"]["threads"]))
    inputs = {file["name"]: torch.from_numpy(np.load(file["path"])) for file in request["inputs"]}
    network, loss = {"zoo:resnet50": resnet, "zoo:bert": bert}[request["model"]](inputs)
    parameters = network.train().parameters()
    if request["training"]["optimizer"] == "adam":
        optimizer = torch.optim.AdamW(parameters, 0.0, weight_decay=0, fused=True)
    else:
        optimizer = torch.optim.SGD(parameters, 0.0, momentum=0.9, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def timed(step: Step) -> int:
    start = time.perf_counter_ns()
    step()
    return time.perf_counter_ns() - start


def main() -> None:
    with socket.socket(fileno=3).makefile("rw", encoding="utf-8") as channel:
        greeting = {"protocol": 1, "versions": {"torch": torch.__version__}, "offers": ["training"]}
        print(json.dumps(greeting), file=channel, flush=True)
        for request in map(json.loads, channel):
            reply: dict[str, Any] = {"outputs": []}
            if request["request"] == "load":
                step = load(request)
            elif request["request"] == "run":
                reply = {"latency_ns": [timed(step) for _ in range(request["count"])]}
            elif request["request"] == "memory":
                status = Path("/proc/self/status").read_text()
                reply = {"peak_bytes": 1024 * int(status.split("VmHWM:")[1].split()[0])}
            print(json.dumps(reply), file=channel, flush=True)


if __name__ == "__main__":
    main()
