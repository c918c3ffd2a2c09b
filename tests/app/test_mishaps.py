"""Kills, full disks and clashes: no finished trial is lost, no file harmed, no process left."""

import contextlib
import json
import os
import random
import signal
import subprocess
import time

import harness
import pytest
from harness import error_of, opscope, query, report
from processes import children_of, finished_trials, members_of, wait_until

KILLS = int(os.environ.get("OPSCOPE_KILLS", "6"))
BUILDS = ("--build", "a:index=32", "--build", "b:index=64", "--threads", "1")
ENDLESS = ("--seconds", "600", "--no-early-stop")


@contextlib.contextmanager
def recording(model, profile, *flags):
    """A recorder that leads a session of its own, which must be empty afterwards."""
    scratch = profile.parent / "scratch"
    scratch.mkdir(exist_ok=True)
    with subprocess.Popen(
        [harness.OPSCOPE, "record", model, *BUILDS, "-o", profile, *flags],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
    ) as recorder:
        try:
            yield recorder
        finally:
            recorder.kill()
    wait_until(lambda: not members_of(recorder.pid))


def wait_for_a_random_moment(profile, seed):
    """The first seeds fall before the first trial, when the file is being set up."""
    dice = random.Random(seed)
    if seed % 3 != 0:
        trials = dice.randint(1, 3)
        wait_until(lambda: finished_trials(profile) >= trials)
    time.sleep(dice.uniform(0, 0.3))


def trials_of(profile):
    trials = [build["trials"] for build in report(profile)["builds"]]
    assert query(profile, "PRAGMA integrity_check") == [("ok",)]
    return trials


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_killed_recorder_keeps_its_trials_and_can_be_resumed(seed, model, tmp_path):
    old, partial = tmp_path / "p", tmp_path / "p.partial"
    old.write_text("precious")
    flags = ("--seconds", "2", "--no-early-stop", "--force")
    with recording(model, old, *flags) as recorder:
        wait_for_a_random_moment(partial, seed)
        seen = finished_trials(partial)
    assert recorder.returncode == -signal.SIGKILL
    assert old.read_text() == "precious"
    if seen > 0:
        first, second = trials_of(partial)
        assert first == second >= seen
        before = query(partial, "SELECT * FROM runs")

    resume = ["--resume"] if partial.exists() else []
    opscope("record", model, *BUILDS, "-o", old, *flags, *resume)
    assert min(trials_of(old)) >= 8
    assert seen == 0 or set(before) <= set(query(old, "SELECT * FROM runs"))
    assert {path.name for path in tmp_path.iterdir()} == {model.name, "p", "scratch"}


@pytest.mark.parametrize("left", ["p", "p.partial"])
def test_a_file_that_was_left_empty_is_begun_again(left, model, tmp_path):
    (tmp_path / "p").write_text("old")
    (tmp_path / left).write_text("")
    opscope("record", model, *BUILDS, "-o", tmp_path / "p", "--seconds", 0.1, "--force", "--resume")
    assert min(trials_of(tmp_path / "p")) >= 8
    assert not (tmp_path / "p.partial").exists()


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_killed_worker_costs_at_most_its_build(seed, model, tmp_path):
    old, partial = tmp_path / "p", tmp_path / "p.partial"
    old.write_text("precious")
    with recording(model, old, "--seconds", "2", "--no-early-stop", "--force") as recorder:
        wait_for_a_random_moment(partial, seed)
        seen = finished_trials(partial)
        with contextlib.suppress(ProcessLookupError):
            os.kill(wait_until(lambda: children_of(recorder.pid))[0], signal.SIGKILL)
        message = recorder.communicate()[1]
    if recorder.returncode == 0:  # the worker had given its last answer
        assert min(trials_of(old)) >= 8
        return
    assert recorder.returncode == 4
    assert "killed by signal 9" in message
    assert old.read_text() == "precious"
    if seen > 0 or partial.exists():
        assert min(trials_of(partial)) >= seen
        assert max(trials_of(partial)) >= 8


def on_a_small_disk(folder, kilobytes, script):
    """Runs `script` where `folder` is a file system of that size, and `$0` is the program."""
    folder.mkdir()
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs user namespaces, to mount a small file system")
    script = f'mount -t tmpfs -o size={kilobytes}k small "$1" && cd "$1" && {script}'
    command = ["unshare", "-rm", "sh", "-c", script, harness.OPSCOPE, folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("kilobytes", [16, 400])
def test_a_full_disk_keeps_the_trials_that_fitted(kilobytes, model, tmp_path):
    record = f'"$0" record ../{model.name} {" ".join(BUILDS + ENDLESS)} -o p --force'
    script = f"echo precious > p; {record}; status=$?; cp * ..; exit $status"
    done = on_a_small_disk(tmp_path / "disk", kilobytes, script)
    assert done.returncode == 4
    assert "p.partial: cannot be written: database or disk is full" in done.stderr
    assert (tmp_path / "p").read_text() == "precious\n"
    assert (tmp_path / "p.partial").exists() == (kilobytes > 16)
    if kilobytes > 16:
        first, second = trials_of(tmp_path / "p.partial")
        assert first == second > 0
        assert "p.partial keeps its finished trials" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "zoo squeezenet1_1 -o out",
        "compare ../p --format html -o out",
        "export ../p -o out.json",
        "export ../p -o out.json.gz",
        "export ../p -o out.opscope",
        "import ../trace.json -o out",
        "view ../p --screenshot out.png",
    ],
)
def test_a_full_disk_harms_no_older_file(command, model, tmp_path):
    opscope("record", model, *BUILDS, "--seconds", 0.1, "-o", tmp_path / "p")
    opscope("export", tmp_path / "p", "-o", tmp_path / "trace.json")
    name = command.split()[-1]
    script = f'echo precious > {name}; "$0" {command} --force; echo $?; ls; cat {name}'
    done = on_a_small_disk(tmp_path / "disk", 4, f"unset DISPLAY WAYLAND_DISPLAY; {script}")
    assert done.stdout.split() == ["4", name, "precious"]
    assert name in done.stderr
    assert "disk is full" in done.stderr or "No space left" in done.stderr


@pytest.mark.parametrize(
    "model", ["op:Relu --shape 64x1024", "zoo:squeezenet1_1 --build runtime=openvino"]
)
def test_a_full_temporary_folder_is_named(model, tmp_path):
    record = f'TMPDIR="$1" "$0" record {model} -o ../p'
    done = on_a_small_disk(tmp_path / "disk", 16, f"{record}; echo $?; ls")
    assert done.stdout.split() == ["4"]
    assert "No space left" in done.stderr
    assert "TMPDIR" in done.stderr
    assert not (tmp_path / "p").exists()


def test_a_read_only_target_is_refused_and_can_still_be_read(model, tmp_path):
    opscope("record", model, *BUILDS, "--seconds", 0.1, "-o", tmp_path / "p")
    record = f'"$0" record ../{model.name}'
    script = f'cp ../p . && mount -o remount,ro,bind "$1" && {record} -o new; {record} -o p --force'
    done = on_a_small_disk(tmp_path / "disk", 8192, f'{script}; "$0" compare p && cmp p ../p')
    assert done.returncode == 0
    assert done.stderr.count("cannot be created: Read-only file system") == 2


def test_a_second_recorder_is_refused_while_readers_see_whole_trials(model, tmp_path):
    profile = tmp_path / "p"
    with recording(model, profile, *ENDLESS) as recorder:
        wait_until(lambda: finished_trials(profile) > 0)
        for flags in ([], ["--force"], ["--resume"]):
            message = error_of("record", model, "--seconds", 0.1, "-o", profile, *flags)
            assert "another command is still recording" in message
        assert "still recording" in error_of("zoo", "a3c", "-o", profile, "--force")
        for view in ("compare", "timeline"):
            opscope("view", profile, "--view", view, "--screenshot", tmp_path / f"{view}.png")
        seen = report(profile)
        assert seen["builds"][0]["trials"] == seen["builds"][1]["trials"] > 0
        assert not seen["complete"]
        wait_until(lambda: finished_trials(profile) > seen["builds"][0]["trials"])
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 0


def test_a_second_study_spares_the_first_ones_file_in_the_cache(model, tmp_path):
    study = tmp_path / "mine.json"
    study.write_text(json.dumps({"builds": ["index=32", "index=64"], "models": model.name}))
    cache = {"XDG_CACHE_HOME": str(tmp_path)}
    opscope("study", study, "--seconds", 0.01, env=cache)
    with recording(model, tmp_path / "opscope/study-mine.opscope", *ENDLESS, "--force"):
        wait_until(lambda: finished_trials(tmp_path / "opscope/study-mine.opscope.partial") > 0)
        assert "still recording" in error_of("study", study, env=cache)
    assert min(trials_of(tmp_path / "opscope/study-mine.opscope.partial")) > 0
