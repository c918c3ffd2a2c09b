"""A library's kernel is checked before a plan relies on it, and no trial pays for that."""

import json

import harness
import ml_dtypes
import numpy as np
import pytest
from go_between import worker_key
from graphs import assert_close, floats, recorded, save_node

# May put a refusal in each verdict of the worker, and notes how long each has spent on checks.
MEDDLING = """
def meddle(kind, reply, log, refuses):
    if "checked_kernels" in reply and refuses == "yes":
        reply["checked_kernels"] = [[key, False] for key, _ in reply["checked_kernels"]]
    if kind == "load":
        with open(log, "a") as notes:
            print(json.dumps(ask('{"request": "describe"}')), file=notes)
"""


def loads_of_a_recording(folder, refuses):
    """What each worker describes after loading: the rehearsal's, and then the trials'."""
    random = np.random.default_rng(0)
    model, inputs = save_node(folder, "MatMul", [floats(random, 9, 40), floats(random, 40, 48)])
    worker = worker_key(folder, MEDDLING, folder / "log", refuses)
    recorded(model, inputs, "--build", f"a:backend=openblas,{worker}")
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
