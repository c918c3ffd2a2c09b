"""`opscope info`, its self-test and tests/gpu/check, on a sound double and on faulty ones."""

import json
import os
import subprocess

import harness
import pytest


def info(*flags, fault="", status=0):
    done = harness.opscope("info", *flags, env={"OPSCOPE_DOUBLE": fault}, status=status)
    return json.loads(done.stdout) if "json" in flags else done.stdout


def test_the_back_end_is_listed_where_it_can_run():
    facts = info("--format", "json")
    assert facts["backends"][-1] == "cuda"
    assert facts["gpu"]["gpu"].startswith("a test double, sm_90")
    facts = info("--format", "json", fault="no-device")
    assert "cuda" not in facts["backends"]
    assert "no CUDA device" in facts["gpu"]["unavailable"]


def test_listing_it_does_not_take_the_gpu(tmp_path):
    # With no such file, the lock fails as if another process had it.
    assert "cuda" in info("--format", "json", fault=f"exclusive={tmp_path}/absent")["backends"]


@pytest.mark.parametrize("card", ["", "sm_75"])
def test_a_sound_gpu_passes(card):
    lines = info("--check-gpu", fault=card).splitlines()
    assert lines[-1] == "16 of 16 checks passed."
    for kernel in ("cuda:map", "cublas:gemm:f32", "cublas:gemm:s8", "cudnn:convolution_1:f16"):
        assert any(line.startswith("ok") and kernel in line for line in lines), kernel


@pytest.mark.parametrize(
    ("fault", "failing", "words"),
    [
        ("skip=convolution", 2, "convolution"),
        ("skip=pooling", 1, "cudnn:pooling"),
        ("no-marks", 1, "not tied to the operator"),
        ("late", 1, "outside the time in which the host waited"),
        ("long", 4, "ms by CUPTI"),
    ],
)
def test_a_fault_fails_its_own_checks(fault, failing, words):
    result = info("--check-gpu", "--format", "json", fault=fault, status=1)
    failed = [check["detail"] for check in result["checks"] if not check["passed"]]
    assert [words in detail for detail in failed] == [True] * failing
    assert not result["passed"]


def test_without_a_gpu_it_says_what_is_missing():
    env = {"OPSCOPE_DOUBLE": "no-driver"}
    assert "no NVIDIA driver" in harness.error_of("info", "--check-gpu", status=4, env=env)


def check(folder, *parts, fault=""):
    command = [harness.ROOT / "tests/gpu/check", "--from", folder, "--small", *parts]
    env = os.environ | {"OPSCOPE_DOUBLE": fault}
    return subprocess.run(command, capture_output=True, text=True, env=env)


def test_the_script_runs_the_planner_against_the_cpu():
    done = check(harness.OPSCOPE.parents[1], "bert", "attribution")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "All passed."), done.stdout
    assert done.stdout.count("SQNR") + done.stdout.count("identical") >= 2
    done = check(harness.OPSCOPE.parents[1], "resnet50", fault="skip=convolution")
    assert (done.returncode, done.stdout.count("WRONG: op:Conv")) == (1, 2), done.stdout


@pytest.mark.parametrize(
    ("statuses", "status", "summary"),
    [
        ((0, 3), 3, ["Right, but missed a speed target: tables"]),
        ((1, 3), 1, ["WRONG: large", "Right, but missed a speed target: tables"]),
        ((124, 0), 1, ["UNFINISHED: large, which ran out of its 280 s"]),
    ],
)
def test_the_script_tells_wrong_results_from_missed_targets(statuses, status, summary, tmp_path):
    checker = tmp_path / "bin/gpu_check"
    checker.parent.mkdir()
    script = "#!/bin/sh\ncase $2 in large) exit {};; tables) exit {};; esac\n"
    checker.write_text(script.format(*statuses))
    checker.chmod(0o755)
    done = check(tmp_path, "large", "tables")
    assert (done.returncode, done.stdout.split("\n\n")[-1].splitlines()) == (status, summary)
