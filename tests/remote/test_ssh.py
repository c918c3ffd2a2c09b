"""`--on ssh://HOST`, against a real OpenSSH server."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import error_of, opscope, query
from planted import WORKER
from processes import children_of, finished_trials, living_processes, wait_until
from watching import LONG, busy_profile, first_runs, started

ON = ("--on", "ssh://board")
ODD = 'it\'s a "$(touch pwned)" `model`; é'


@pytest.fixture
def desk(host):
    return Path(tempfile.mkdtemp(prefix="$HOME's desk ", dir=host.desk))


def test_a_recording_comes_back_as_if_it_were_made_here(host, desk):
    for folder in ("a", "b"):
        (desk / folder).mkdir()
        weights = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
        harness.small_model(desk / folder / f"{ODD}.onnx", names=(folder, "r", "s"), **weights)
    np.save(desk / "-x.npy", np.ones((4, 32), np.float32))
    command = ["record", f"a/{ODD}.onnx", desk / f"b/{ODD}.onnx", "--data=-x.npy", "--label", ODD]
    command += [
        "--build",
        "f32:",
        "--build",
        "int8:quant=shifted",
        "--seconds",
        0.05,
        "--threads",
        1,
    ]
    done = opscope(*command, *ON, "-o", f"{ODD}.opscope", env=host.env, cwd=desk)
    assert "int8" in done.stdout
    opscope(*command, "-o", "here.opscope", cwd=desk)

    there, here = (harness.report(desk / f"{name}.opscope") for name in (ODD, "here"))
    assert there["complete"]
    for case in there["cases"] + here["cases"]:
        del case["disturbed_share"]  # which is measured
    assert there["cases"] == here["cases"]
    assert there["recordings"][0] | {"started": 0} == here["recordings"][0] | {"started": 0}
    for field, part in (("model_hash", "builds"), ("outputs", "comparisons")):
        assert [entry[field] for entry in there[part]] == [entry[field] for entry in here[part]]
    assert str(host.cache).encode() not in (desk / f"{ODD}.opscope").read_bytes()
    assert not list((host.cache / "jobs").iterdir())
    assert not (Path.home() / "pwned").exists()
    assert not (desk / "pwned").exists()
    assert (host.cache / "files").stat().st_mode & 0o077 == 0

    # Neither the program nor any file travels twice, and the two weights did so once.
    sent = {path: path.stat().st_ino for path in host.cache.glob("*/*")}
    assert sorted(path.parent.name for path in sent) == ["files"] * 4 + ["programs"]
    opscope(*command, *ON, "-o", f"{ODD}.opscope", "--force", env=host.env, cwd=desk)
    assert {path: path.stat().st_ino for path in host.cache.glob("*/*")} == sent


def test_a_study_travels_with_its_worker(host, desk):
    harness.small_model(desk / "m.onnx")
    (desk / "w.py").write_text(WORKER)
    (desk / "time").write_text("5e6")
    builds = ["own:threads=1", "other:worker=/usr/bin/python3 w.py time"]
    (desk / "s.json").write_text(
        json.dumps({"models": "m.onnx", "builds": builds, "seconds": 0.05})
    )
    opscope("study", "s.json", "--allow-commands", *ON, "-o", "p", env=host.env, cwd=desk)
    report = harness.report(desk / "p")
    assert report["study"]["tables"]
    assert report["builds"][1]["latency_ms"]["typical"] == pytest.approx(5, rel=0.01)


def begin(host, desk, *flags):
    harness.small_model(desk / "m.onnx")
    command = ("record", "m.onnx", *LONG, "--seconds", 4, *ON, "-o", "p", *flags)
    process = started(*command, env=host.env, cwd=desk)
    return command, process, busy_profile(process, host.cache, "jobs/*/profile.opscope")


def resumed(host, desk, command, before):
    opscope(*command, "--resume", env=host.env, cwd=desk)
    assert harness.report(desk / "p")["complete"]
    assert first_runs(desk / "p") == before
    assert not list(host.cache.glob("jobs/*/"))
    assert sorted(path.name for path in desk.iterdir()) == ["m.onnx", "p"]


@pytest.mark.parametrize("waits_for_the_end", [False, True])
def test_a_cut_connection_loses_no_trial(host, desk, waits_for_the_end):
    command, process, profile = begin(host, desk)
    before = first_runs(profile)
    for session in children_of(host.pid):
        os.kill(session, signal.SIGKILL)
    assert "the recording goes on there, and --resume" in process.communicate()[1]
    assert process.returncode == 4
    at_the_cut = finished_trials(profile)
    if waits_for_the_end:
        assert "--resume goes on with them" in error_of(*command, env=host.env, cwd=desk)
        wait_until(profile.with_name("result.json").exists)
    resumed(host, desk, command, before)
    assert finished_trials(desk / "p") > at_the_cut


def test_a_recorder_that_is_killed_there_is_resumed(host, desk):
    command, process, profile = begin(host, desk)
    before = first_runs(profile)
    ending = f"agent\0{profile.parent}\0".encode()
    for pid, _, session in list(living_processes()):
        if pid == session and Path(f"/proc/{pid}/cmdline").read_bytes().endswith(ending):
            os.kill(pid, signal.SIGKILL)
    assert "on board: the recorder was killed; p keeps its finished" in process.communicate()[1]
    assert not harness.report(desk / "p")["complete"]
    flags = ("--resume", "--seed", 5)
    assert "differs in its seed" in error_of(*command, *flags, env=host.env, cwd=desk)
    resumed(host, desk, command, before)


def test_ctrl_c_brings_back_what_is_finished_and_spares_an_older_file(host, desk):
    (desk / "p").write_text("an older profile")
    command, process, profile = begin(host, desk, "--force")
    before = first_runs(profile)
    for pid in (process.pid, *children_of(process.pid)):  # as a terminal sends it
        os.kill(pid, signal.SIGINT)
    assert "so p is as it was" in process.communicate()[1]
    assert (desk / "p").read_text() == "an older profile"
    assert first_runs(desk / "p.partial") == before
    resumed(host, desk, command, before)


def test_a_package_takes_the_place_of_this_program(host, desk):
    opscope(
        "record", "op:Relu", "--shape", 8, "--seconds", 0.05, *ON, "-o", "p", env=host.env, cwd=desk
    )
    (sent,) = host.cache.glob("programs/*")
    (desk / "top/bin").mkdir(parents=True)
    (desk / "top/bin/opscope").write_text(
        f'#!/bin/sh\necho noise\ntouch "$0.ran"\nexec {sent}/bin/opscope "$@"'
    )
    (desk / "top/bin/opscope").chmod(0o755)
    subprocess.run(["tar", "-cJf", "p.tar.xz", "top"], cwd=desk, check=True)
    command = ("record", "op:Relu", "--shape", 8, "--seconds", 0.05, *ON, "-o", "q", "--package")
    (desk / "cut.tar.xz").write_bytes((desk / "p.tar.xz").read_bytes()[:50])
    assert "cannot put Opscope on board" in error_of(
        *command, "cut.tar.xz", status=4, env=host.env, cwd=desk
    )
    opscope(*command, "p.tar.xz", env=host.env, cwd=desk)
    assert len(list(host.cache.glob("programs/*"))) == 2
    assert list(host.cache.glob("programs/*/bin/opscope.ran"))
    assert query(desk / "q", "SELECT complete FROM profile") == [(1,)]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("bad.onnx --on ssh://board", 2, "on board: bad.onnx: "),
        ("missing.onnx --on ssh://board", 2, "missing.onnx: no such file"),
        ("/nowhere/m.onnx --on ssh://board", 2, "on board: /nowhere/m.onnx: no such file"),
        ("bad.onnx --on ssh://board:1", 4, "ssh cannot reach board: ssh: connect to host"),
        ("bad.onnx --on ssh://nobody@board", 4, "ssh cannot reach nobody@board"),
    ],
)
def test_mistakes_are_named_and_leave_no_file(host, desk, words, status, message):
    (desk / "bad.onnx").write_text("no model")
    command = ("record", *words.split(), "-o", "p")
    assert message in error_of(*command, status=status, env=host.env, cwd=desk)
    assert [path.name for path in desk.iterdir()] == ["bad.onnx"]
    assert not list(host.cache.glob("jobs/*/"))


def test_the_record_dialog_has_the_same_choice(host):
    env = host.env | {"OPSCOPE_TEST_HOST": "ssh://board", "QT_QPA_PLATFORM": "offscreen"}
    command = [harness.OPSCOPE.with_name("window_tests"), "--gtest_filter=*OnAnotherMachine"]
    printed = subprocess.check_output(command, env=os.environ | env, text=True)
    assert "PASSED  ] 1 test" in printed
