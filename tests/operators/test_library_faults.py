"""A library's kernel is checked before a plan relies on it, and no trial pays for that."""

import json
import sys

import harness
import ml_dtypes
import numpy as np
import pytest
from graphs import assert_close, floats, recorded, save_node

# Stands between the recorder and the built-in worker. In each verdict that the worker gives, it
# may put a refusal, and it notes how long each worker has spent on checks.
GO_BETWEEN = """
import json, os, socket, subprocess, sys
program, log, refuses = sys.argv[1:]
ours, theirs = socket.socketpair()
hand_over = lambda: os.dup2(theirs.fileno(), 3)
subprocess.Popen([program, "worker"], close_fds=False, preexec_fn=hand_over)
worker, recorder = ours.makefile("rw"), socket.socket(fileno=3).makefile("rw")
def ask(line):
    print(line.strip(), file=worker, flush=True)
    return json.loads(worker.readline())
print(worker.readline().strip(), file=recorder, flush=True)
for line in recorder:
    reply = ask(line)
    if "checked_kernels" in reply and refuses == "yes":
        reply["checked_kernels"] = [[key, False] for key, _ in reply["checked_kernels"]]
    if json.loads(line)["request"] == "load":
        with open(log, "a") as notes:
            print(json.dumps(ask('{"request": "describe"}')), file=notes)
    print(json.dumps(reply), file=recorder, flush=True)
"""


def loads_of_a_recording(folder, refuses):
    """What each worker describes after loading: the rehearsal's, and then the trials'."""
    random = np.random.default_rng(0)
    model, inputs = save_node(folder, "MatMul", [floats(random, 9, 40), floats(random, 40, 48)])
    (folder / "between.py").write_text(GO_BETWEEN)
    words = (sys.executable, "-S", folder / "between.py", harness.OPSCOPE, folder / "log", refuses)
    command = " ".join(f'"{word}"' for word in words)
    recorded(model, inputs, "--build", f"a:backend=openblas,worker={command}")
    return [json.loads(line) for line in (folder / "log").read_text().splitlines()]


def test_only_the_rehearsal_checks(tmp_path):
    rehearsal, *trials = loads_of_a_recording(tmp_path, "no")
    assert rehearsal["checking_ns"] > 0
    assert {trial["checking_ns"] for trial in trials} == {0}


def test_no_trial_runs_a_refused_kernel(tmp_path):
    rehearsal, *trials = loads_of_a_recording(tmp_path, "yes")
    assert rehearsal["operators"][0]["implementation"] == "openblas:sgemm"
    assert {trial["operators"][0]["implementation"] for trial in trials} == {"simd:tiled_product"}
    assert "openblas:sgemm gave wrong results" in trials[0]["warnings"][0]


@pytest.mark.parametrize("seed", range(16))
def test_shallow_volumes_in_bf16(seed, tmp_path):
    """oneDNN 3.13 is wrong for some of these, with AVX-512 BF16."""
    random = np.random.default_rng(seed)
    groups, channels, depth = (int(random.choice(c)) for c in ([1, 4], [1, 1, 3], [1, 1, 2]))
    shapes = [
        (1 + seed % 2, groups * channels, depth, *random.integers(4, 12, 2)),
        (groups * random.choice([2, 8, 24]), channels, 3, 3, 3),
    ]
    arrays = [floats(random, *shape).astype(ml_dtypes.bfloat16).astype("f") for shape in shapes]
    model, inputs = save_node(tmp_path, "Conv", arrays, pads=[1] * 6, group=groups)
    np.savez(tmp_path / "x.npz", **inputs)
    build = f"--build=precision=bf16,threads={1 + seed // 8}"
    harness.opscope("run", model, build, "--data", tmp_path / "x.npz", "--save", tmp_path / "o")
    assert_close(harness.saved_outputs(tmp_path / "o"), harness.oracle(model, inputs), 1e-5)
