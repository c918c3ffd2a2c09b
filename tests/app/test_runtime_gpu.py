"""ONNX Runtime's profile of a GPU, as its source writes it. These events are made up."""

import importlib

import harness
import pytest


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.syspath_prepend(harness.ROOT / "resources/workers")
    return importlib.import_module("onnxruntime_worker")


def event(category, name, start, duration, **facts):
    return {"cat": category, "name": name, "ts": start, "dur": duration, "args": facts}


def one_run(at, *, kernels=True):
    """A node takes 5 µs to launch work that runs later, and for far longer."""

    def node(name, start, *work):
        own = f"{name}_kernel_time"
        facts = {"stream": "7", "op_name": "Conv", "parent_name": own}
        return [
            event("Node", own, at + start, 5, op_name="Conv", provider="CUDAExecutionProvider"),
            *(event("Kernel", name, at + ts, us, **facts) for name, ts, us in work if kernels),
        ]

    return [
        event("Kernel", "MemcpyDeviceToHost", at + 900, 20, stream="7"),
        *node("first", 10, ("im2col", 20, 100), ("gemm", 120, 300)),
        *node("shape", 20),
        *node("second", 30, ("gemm", 420, 400)),
        event("Session", "SequentialExecutor::Execute", at + 5, 40),
        event("Session", "model_run", at, 950),
    ]


def test_kernels_go_to_the_node_that_launched_them(worker):
    runs = worker.runs_of(one_run(1000) + one_run(3000))
    ids = worker.OperatorIds({})
    ids.add(worker.MAIN, runs[0], [0, 1, 2])
    profiled = [worker.ProfiledRun(0, []) for _ in runs]
    for run, result in zip(runs, profiled, strict=True):
        ids.add_events(ids.of(worker.MAIN, run), run, run.start, result)
    reply = importlib.import_module("opscope_worker").gpu_reply(profiled)
    assert reply["labels"] == [
        {"kind": "memcpy", "name": "MemcpyDeviceToHost", "stream": 7},
        {"kind": "kernel", "name": "im2col", "stream": 7},
        {"kind": "kernel", "name": "gemm", "stream": 7},
    ]
    work = [(0, -1, 900, 20), (1, 0, 20, 100), (2, 0, 120, 300), (2, 2, 420, 400)]
    numbers = [n for label, op, ts, us in work for n in (label, op, 1000 * ts, 1000 * us, -1)]
    assert reply["activities"] == [numbers, numbers]
    assert profiled[1].events == [0, 10_000, 5000, 1, 20_000, 5000, 2, 30_000, 5000]


def test_a_profile_of_launches_alone_is_told_apart(worker):
    assert worker.launches_work(*worker.runs_of(one_run(0)))
    assert not worker.launches_work(*worker.runs_of(one_run(0, kernels=False)))
