"""What the rehearsal chooses by timing holds for every build and trial, also after --resume."""

import shutil
import signal
import subprocess

import harness
import numpy as np
from go_between import worker_key
from graphs import floats, save
from onnx import helper
from processes import finished_trials, wait_until

# Answers `choose` with the method that the file `method` names, and notes the kernels of each load.
MEDDLING = """
import pathlib, time
def meddle(kind, reply, folder):
    folder = pathlib.Path(folder)
    if kind == "choose" and reply["kernel_choices"]:
        method = (folder / "method").read_text()
        reply.update(kernel_choices=dict.fromkeys(reply["kernel_choices"], method), changed=True)
        (folder / "method").write_text("direct")
    if kind == "load":
        rows = ask('{"request": "describe"}')["operators"]
        with open(folder / "log", "a") as log:
            print(*(row["implementation"] for row in rows if row["type"] == "Conv"), file=log)
        if (folder / "hold").exists() and len((folder / "log").read_text().split()) > 9:
            (folder / "stalled").touch()
            time.sleep(600)
"""


def command(folder):
    """Two builds of a layer for which the estimate puts Winograd's large tile first."""
    random = np.random.default_rng(0)
    nodes = [helper.make_node("Conv", "xw", "a", pads=[1] * 4), helper.make_node("Relu", "a", "y")]
    inputs = {"x": floats(random, 1, 64, 11, 11)}
    model = save(folder, nodes, inputs, "y", {"w": floats(random, 64, 64, 3, 3)})
    (folder / "method").write_text("winograd_2x2")
    worker = worker_key(folder, MEDDLING, folder)
    builds = (f"--build=a:{worker}", f"--build=b:fusion=off,{worker}")
    return ["record", str(model), *builds, "--threads=1", "--seconds=0.01", f"-o{folder / 'p'}"]


def assert_all_ran_the_choice(folder):
    estimated, *later = (folder / "log").read_text().split()
    assert estimated == "simd:winograd_4x4"
    assert len(later) >= 18
    assert set(later) == {"simd:winograd_2x2"}
    rows = harness.query(folder / "p", "SELECT implementation FROM operators WHERE type = 'Conv'")
    assert rows == [("simd:winograd_2x2",)] * 2


def test_builds_and_trials_share_the_first_choice(tmp_path):
    harness.opscope(*command(tmp_path))
    assert_all_ran_the_choice(tmp_path)


def test_a_resumed_recording_keeps_it(tmp_path):
    words = command(tmp_path)
    (tmp_path / "hold").touch()
    with subprocess.Popen([harness.OPSCOPE, *words]) as recorder:
        wait_until((tmp_path / "stalled").exists)
        recorder.send_signal(signal.SIGINT)
    assert 0 < finished_trials(tmp_path / "p") < 8
    (tmp_path / "hold").unlink()
    harness.opscope(*words, "--resume")
    assert_all_ran_the_choice(tmp_path)


def test_the_later_cases_of_a_command_keep_it(tmp_path):
    record, model, *flags = command(tmp_path)
    shutil.copy(model, tmp_path / "other.onnx")
    harness.opscope(record, model, tmp_path / "other.onnx", *flags)
    rows = harness.query(tmp_path / "p", "SELECT implementation FROM operators WHERE type = 'Conv'")
    assert rows == [("simd:winograd_2x2",)] * 4
