"""The Python workers as parents of their instances, spoken to as the recorder does."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
import pytest
from onnx import helper

RUNTIMES = ["onnxruntime", "openvino"]


@contextlib.contextmanager
def started(runtime):
    """Gives the process, and a function that asks it."""
    ours, theirs = socket.socketpair()
    script = harness.ROOT / f"resources/workers/{runtime}_worker.py"
    with theirs:
        command = ["sh", "-c", 'exec "$@" 3<&0', "sh", sys.executable, script]
        process = subprocess.Popen(command, stdin=theirs)
    with ours, ours.makefile("rw") as channel:

        def ask(request=None, **fields):
            if request:
                print(json.dumps({"request": request, **fields}), file=channel, flush=True)
            return json.loads(channel.readline() or "null")

        try:
            assert "fork" in ask()["offers"]
            yield process, ask
        finally:
            process.kill()
            process.wait()


@pytest.fixture
def load(tmp_path):
    weights = {"w": np.random.default_rng(0).normal(size=(2048, 2048)).astype(np.float32)}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    np.save(tmp_path / "x.npy", np.ones((1, 2048), np.float32))
    return {
        "model": str(harness.save_model(tmp_path / "m.onnx", nodes, [1, 2048], weights)),
        "options": {"threads": "2"},
        "scratch": str(tmp_path),
        "inputs": [{"name": "x", "path": str(tmp_path / "x.npy")}],
    }


def life(ask, load):
    ask("load", **load)
    assert (
        len(ask("run", count=2, profile=False, cpu=min(os.sched_getaffinity(0)))["latency_ns"]) == 2
    )
    peak = ask("memory")["peak_bytes"]
    [output] = ask("outputs", folder=load["scratch"])["outputs"]
    return peak, np.load(output["path"])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_each_child_is_as_a_fresh_process(runtime, load):
    with started(runtime) as (_, ask):
        fresh_peak, expected = life(ask, load)
    with started(runtime) as (parent, ask):
        assert ask("preload", **load) == {}
        children = set()
        for _ in range(2):
            children.add(ask("fork")["pid"])
            peak, output = life(ask, load)
            assert peak == pytest.approx(fresh_peak, rel=0.04)
            np.testing.assert_array_equal(output, expected)
            assert ask("exit") == {}
        assert len(children - {parent.pid}) == 2


def test_a_parent_tells_of_its_childs_death_and_takes_the_next_child_with_it(load):
    with started("onnxruntime") as (parent, ask):
        ask("preload", **load)
        os.kill(ask("fork")["pid"], signal.SIGSEGV)
        assert ask() == {"error": "the worker was killed by signal 11 (Segmentation fault)"}
        child = ask("fork")["pid"]
        assert Path(f"/proc/{child}").exists()
        parent.kill()
        assert ask() is None  # no process holds the socket any more
