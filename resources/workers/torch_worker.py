"""PyTorch as a build: `runtime=torch`."""

from __future__ import annotations

import os

from opscope_worker import Server, serve


def start() -> tuple[dict[str, str], Server]:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or its lines would be the worker's last words
    os.environ.setdefault("TEARDOWN_CUPTI", "1")  # or it would go on slowing every launch
    import torch
    from opscope_torch.server import TorchServer

    return {"torch": str(torch.__version__)}, TorchServer()


if __name__ == "__main__":
    serve("torch", start)
