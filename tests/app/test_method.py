"""The schedule of a recording, as scripted workers see it, and what stopping it leaves."""

import json
import os
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import harness
import pytest
from harness import error_of, opscope, report
from processes import children_of, finished_trials, is_alive, wait_until

MOCK = Path(__file__).with_name("mock_worker.py")


def mock(folder, name, *arguments, keys=""):
    words = (sys.executable, "-S", MOCK, folder / "log", name, *arguments)
    return ["--build", f"{name}:{keys}worker=" + " ".join(f'"{word}"' for word in words)]


def read_log(folder):
    return [json.loads(line) for line in (folder / "log").read_text().splitlines()]


def test_trials_use_fresh_paused_workers_in_random_order(model, tmp_path):
    cpu = max(os.sched_getaffinity(0))
    builds = mock(tmp_path, "a", 1_000_000) + mock(tmp_path, "b", 1_500_000, keys=f"cpus={cpu},")
    done = opscope("record", model, *builds, "-o", tmp_path / "p")
    assert "b is 1.50× slower than a (1.50–1.50)." in done.stdout
    assert "noise" not in done.stdout + done.stderr

    first, second = report(tmp_path / "p")["builds"]
    assert (first["trials"], second["trials"]) == (8, 8)  # without noise, no more are needed
    assert first["latency_ms"]["mean"] == 1  # so no first run, and no profiled one, is counted
    assert first["profiling_overhead"] == pytest.approx(2)

    log = read_log(tmp_path)
    assert len({entry["pid"] for entry in log if entry["name"] == "a"}) == 1 + 8
    timed = [entry for entry in log if entry["request"] in ("load", "run")]
    assert {state for entry in timed for state in entry["others"]} == {"T"}
    assert {tuple(entry["cpus"]) for entry in log if entry["name"] == "b"} == {(cpu,)}
    assert len({str(entry["inputs"]) for entry in log if entry["request"] == "load"}) == 1
    rehearsed = {entry["pid"] for entry in log if entry["request"] == "describe"}
    bursts = [entry for entry in log if entry.get("count", 0) > 1 and entry["pid"] not in rehearsed]
    rounds = list(zip(bursts[::2], bursts[1::2], strict=True))
    assert {one["name"] + other["name"] for one, other in rounds} == {"ab", "ba"}
    assert all(one["profile"] != later["profile"] for (one, _), (later, _) in pairwise(rounds))


def test_a_crash_costs_one_build_and_spares_the_old_file(model, tmp_path):
    (tmp_path / "p").write_text("old")
    builds = mock(tmp_path, "a", 1000) + mock(tmp_path, "b", 1000, 5) + mock(tmp_path, "c", 2000)
    message = error_of("record", model, *builds, "-o", tmp_path / "p", "--force", status=4)
    for part in ("build 'b'", "Segmentation fault", "last words", "p.partial"):
        assert part in message
    assert (tmp_path / "p").read_text() == "old"

    result = report(tmp_path / "p.partial")
    assert [build["trials"] for build in result["builds"]] == [8, 3, 8]
    assert [c["total"]["verdict"] for c in result["comparisons"]] == ["undecided", "slower"]
    assert "build 'b' of model.onnx failed after 3 trials" in result["warnings"][0]
    assert str(tmp_path).encode() not in (tmp_path / "p.partial").read_bytes()


def test_when_every_build_crashes_no_file_is_left(model, tmp_path):
    message = error_of("record", model, *mock(tmp_path, "a", 1, 2), "-o", tmp_path / "p", status=4)
    assert "Segmentation fault" in message
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_stopping_keeps_the_finished_trials_and_no_worker(how, status, model, tmp_path):
    builds = ["--build", "index=32", "--build", "index=64", "--threads", "1"]
    endless = ["--seconds", "600", "--no-early-stop"]
    command = [harness.OPSCOPE, "record", model, *builds, *endless, "-o", tmp_path / "p"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as recorder:
        wait_until(lambda: finished_trials(tmp_path / "p") >= 2)
        workers = wait_until(lambda: children_of(recorder.pid))
        recorder.send_signal(how)
        printed = recorder.communicate()[0]
    assert recorder.returncode == status
    assert how == signal.SIGKILL or "This recording is unfinished." in printed
    wait_until(lambda: not any(map(is_alive, workers)))

    result = report(tmp_path / "p")
    assert result["complete"] is False
    assert "unfinished" in result["warnings"][0]
    assert result["builds"][0]["trials"] == result["builds"][1]["trials"] >= 2


def test_a_terminal_gets_a_bar_with_the_provisional_interval(model, tmp_path):
    ours, theirs = os.openpty()
    builds = mock(tmp_path, "a", 1000) + mock(tmp_path, "b", 2000)
    command = [harness.OPSCOPE, "record", model, *builds, "-o", tmp_path / "p"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=120)
    shown = os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert "-] model.onnx: trial 3 of at least 8, at most" in shown
    assert "b 2.00× the time (2.00–2.00), provisional" in shown
