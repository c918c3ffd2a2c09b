"""However a command is told to end, it leaves no temporary file, and harms no older file."""

import contextlib
import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import termios

import harness
import numpy as np
import pytest
from processes import finished_trials, wait_until

LONG = ("--threads", "1", "--seconds", "600", "--no-early-stop")
ENDLESS = ("--build", "a:index=32", "--build", "b:index=64", *LONG)
STOPPING = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE]


@contextlib.contextmanager
def started(folder, *words, ignoring=(), terminal=None):
    """The program in `folder`, whose temporary folder must be empty afterwards."""

    def prepare():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for number in (*STOPPING, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN if number in ignoring else signal.SIG_DFL)
        if terminal is not None:
            fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)

    (folder / "tmp").mkdir()
    headless = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    with subprocess.Popen(
        [harness.OPSCOPE, *map(str, words)],
        stdout=terminal or subprocess.PIPE,
        stderr=terminal or subprocess.DEVNULL,
        env=headless | {"TMPDIR": str(folder / "tmp"), "XDG_CACHE_HOME": str(folder)},
        cwd=folder,
        preexec_fn=prepare,
        start_new_session=True,
    ) as process:
        try:
            yield process
            process.communicate(timeout=120)
        finally:
            process.kill()
    assert list((folder / "tmp").glob("opscope*")) == []
    assert [path for path in (folder / "tmp").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("how", [*STOPPING, signal.SIGQUIT], ids=lambda how: how.name)
def test_a_stopped_recording_replaces_nothing_and_keeps_its_trials(how, model, tmp_path):
    (tmp_path / "p").write_text("precious")
    np.save(tmp_path / "x.npy", np.ones((3, 32), np.float32))
    with started(tmp_path, "record", model, *ENDLESS, "--data=x.npy", "-op", "--force") as recorder:
        wait_until(lambda: finished_trials(tmp_path / "p.partial") > 1)
        assert list((tmp_path / "tmp").rglob("*.npy"))
        recorder.send_signal(how)
    assert recorder.returncode == (4 if how in STOPPING else -how)
    assert (tmp_path / "p").read_text() == "precious"
    assert harness.report(tmp_path / "p.partial")["builds"][0]["trials"] > 1


def test_nor_does_a_study_in_the_cache(model, tmp_path):
    study = {"builds": ["index=32", "index=64"], "models": model.name}
    (tmp_path / "s.json").write_text(json.dumps(study))
    old = tmp_path / "opscope/study-s.opscope"
    old.parent.mkdir()
    old.write_text("precious")
    with started(tmp_path, "study", "s.json", *LONG) as recorder:
        wait_until(lambda: finished_trials(f"{old}.partial"))
        recorder.send_signal(signal.SIGINT)
    assert (recorder.returncode, old.read_text()) == (4, "precious")


def test_a_terminal_that_closes(model, tmp_path):
    ours, theirs = os.openpty()
    with started(tmp_path, "record", model, *ENDLESS, "-op", terminal=theirs):
        os.close(theirs)
        while finished_trials(tmp_path / "p") == 0:
            os.read(ours, 1 << 16)
        os.close(ours)
    assert harness.report(tmp_path / "p")["complete"] is False


def test_a_recording_under_nohup_goes_on(model, tmp_path):
    with started(tmp_path, "record", model, *ENDLESS, "-op", ignoring=[signal.SIGHUP]) as recorder:
        wait_until(lambda: finished_trials(tmp_path / "p"))
        recorder.send_signal(signal.SIGHUP)
        seen = finished_trials(tmp_path / "p")
        wait_until(lambda: finished_trials(tmp_path / "p") > seen + 1)
        recorder.terminate()
    assert recorder.returncode == 0


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=lambda how: how.name)
def test_a_runtime_that_is_stopped_leaves_no_copy_of_the_weights(how, model, tmp_path):
    """Its Python stalls when it has saved the optimised model, and is about to read it."""
    stalling = tmp_path / "python"
    stalling.write_text(
        f"#!{sys.executable}\n"
        "import os, runpy, sys, time\n"
        "sys.addaudithook(lambda event, facts: event == 'open'"
        " and str(facts[0]).endswith('graph.onnx') and time.sleep(600))\n"
        "sys.path.insert(0, os.path.dirname(sys.argv[1]))\n"
        "runpy.run_path(sys.argv[1], run_name='__main__')\n"
    )
    stalling.chmod(0o755)
    build = f"--build=runtime=onnxruntime,python={stalling}"
    with started(tmp_path, "record", model, build, "-op") as recorder:
        wait_until(lambda: any("graph.onnx" in files for _, _, files in os.walk(tmp_path / "tmp")))
        recorder.send_signal(how)
    assert {path.name for path in tmp_path.iterdir()} == {model.name, "python", "tmp"}


@pytest.fixture
def trace(tmp_path):
    """Its report is too long for a pipe."""
    events = [
        {"ph": "X", "name": f"operator{i % 2000}", "pid": 1, "tid": 1, "ts": 10 * i, "dur": 5}
        for i in range(100_000)
    ]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    return "trace.json"


def caught_at_work(process, has_begun):
    """Lets the process run in short steps, and leaves it stopped at the first where that holds."""

    def step():
        process.send_signal(signal.SIGSTOP)
        state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert state.si_code == os.CLD_STOPPED
        return has_begun() or process.send_signal(signal.SIGCONT)

    wait_until(step)


@pytest.mark.parametrize(
    ("command", "how"),
    [
        ("compare {} -o old.md", signal.SIGINT),
        ("compare {} -o old.md", signal.SIGHUP),
        ("export {} --anonymize -o old.md", signal.SIGTERM),
        ("import {} -o old.md", signal.SIGHUP),
        ("import {} -o old.md", signal.SIGQUIT),
        ("view {} --screenshot old.md", signal.SIGINT),
    ],
)
def test_a_command_on_a_trace_leaves_nothing(command, how, trace, tmp_path):
    (tmp_path / "old.md").write_text("precious")
    with started(tmp_path, *command.format(trace).split(), "--force") as process:
        caught_at_work(
            process, lambda: [*tmp_path.glob("tmp/opscope*/*"), *tmp_path.glob("*.partial")]
        )
        process.send_signal(how)
        process.send_signal(signal.SIGCONT)
    assert process.returncode == (4 if "import" in command and how in STOPPING else -how)
    assert (tmp_path / "old.md").read_text() == "precious"
    assert {path.name for path in tmp_path.iterdir()} == {trace, "old.md", "tmp"}


def test_a_reader_that_goes_away(trace, tmp_path):
    with started(tmp_path, "compare", trace, "--format", "json") as process:
        process.stdout.read(1)
        assert list((tmp_path / "tmp").iterdir())
        process.stdout.close()
        process.wait()
    assert process.returncode == -signal.SIGPIPE
