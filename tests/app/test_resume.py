"""Recordings that go on: after an interruption, and after one model's failure."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
import onnx
import pytest
from harness import error_of, opscope, query, report
from processes import finished_trials, wait_until

BUILDS = ("--build", "a:index=32", "--build", "b:index=64", "--threads", 1, "--seconds", 0.01)
RUNS = "SELECT * FROM runs ORDER BY 1, 2, 3, 4"
TRIALS = "SELECT case_id, build, group_concat(trial, '') FROM trials GROUP BY 1, 2"

# The mock worker, but one that never answers while the file `hold` exists and its log is long.
STALLING = """
import pathlib, runpy, sys, time
log = pathlib.Path(sys.argv[1])
loads = log.read_text().count('"request": "load"') if log.exists() else 0
if log.with_name("hold").exists() and loads >= int(log.with_name("hold").read_text()):
    log.with_name("stalled").touch()
    time.sleep(600)
runpy.run_path({mock!r})
"""


def stalling_builds(folder: Path, loads: int) -> list[str]:
    (folder / "hold").write_text(str(loads))
    script = folder / "stalling.py"
    script.write_text(STALLING.format(mock=str(Path(__file__).with_name("mock_worker.py"))))
    command = f"{sys.executable} -S {script} {folder / 'log'}"
    return [f"--build={name}:worker={command} {name} 1000" for name in "ab"]


@pytest.mark.parametrize(("how", "replaces"), [(signal.SIGINT, False), (signal.SIGKILL, True)])
def test_it_goes_on_where_it_stopped(how: int, replaces: bool, model: Path, tmp_path: Path) -> None:
    profile = tmp_path / "p"
    written = tmp_path / "p.partial" if replaces else profile
    if replaces:
        profile.write_text("old")
    # A case has a rehearsal and eight trials, so this stops the second case after three.
    builds = stalling_builds(tmp_path, 2 * (9 + 4))
    words = ["record", str(model), "--dim=batch=1,2,3", *builds, "--seconds=0.01", f"-o{profile}"]
    words += ["--force"] * replaces
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([harness.OPSCOPE, *words], env=environment) as recorder:
        wait_until((tmp_path / "stalled").exists)
        assert "another command is still recording" in error_of(*words, "--resume")
        recorder.send_signal(how)
    assert finished_trials(written) == 8
    before = query(written, RUNS)
    assert query(written, TRIALS)[2:] == [(2, "a", "012"), (2, "b", "012")]

    (tmp_path / "hold").unlink()
    (tmp_path / "log").unlink()
    if replaces:
        assert "pass --force" in error_of(*words[:-1], "--resume")
    opscope(*words, "--resume")
    assert set(before) < set(query(profile, RUNS))
    assert query(profile, TRIALS) == [(case, b, "01234567") for case in (1, 2, 3) for b in "ab"]
    assert (tmp_path / "log").read_text().count('"request": "load"') == 2 * ((1 + 5) + (1 + 8))
    assert report(profile)["complete"] is True
    assert not (tmp_path / "p.partial").exists()


def test_a_replacement_that_was_stopped_is_neither_lost_nor_in_the_way(model, tmp_path):
    profile = tmp_path / "p"
    profile.write_text("old")
    words = ["record", model, *stalling_builds(tmp_path, 2 * 4), "--seconds=0.01", "--force"]
    words += ["-o", profile]
    with subprocess.Popen([harness.OPSCOPE, *words], stderr=subprocess.PIPE, text=True) as recorder:
        wait_until((tmp_path / "stalled").exists)
        assert "still recording" in error_of(*words)
        recorder.terminate()
        assert "p is as it was" in recorder.communicate()[1]
    assert (recorder.returncode, profile.read_text()) == (4, "old")
    (tmp_path / "hold").unlink()
    assert "are now in" in opscope(*words).stderr
    assert [finished_trials(tmp_path / name) for name in ("p", "p.partial.1")] == [8, 3]
    assert not (tmp_path / "p.partial").exists()


def refusal_after(change, *words, **options):
    """The same request is taken up until `change` has happened. Its profile is then left alone."""
    words = ("record", *words, "--seconds", 0.01, "--resume")
    profile = words[words.index("-o") + 1]
    opscope(*words, **options)
    opscope(*words, **options)
    content = profile.read_bytes()
    change()
    message = error_of(*words, **options)
    assert profile.read_bytes() == content
    return message


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def append_a_line(path):
    with path.open("ab") as file:
        file.write(b"\n")


def model_with_a_file_for_each_weight(path):
    external = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    return harness.small_model(path, **external, size_threshold=0)


@pytest.mark.parametrize("of_a_build", [False, True])
def test_other_external_weights_are_refused(of_a_build, model, tmp_path):
    split = model_with_a_file_for_each_weight(tmp_path / "split.onnx")
    words = (model, "--build", f"model={split}") if of_a_build else (split,)
    message = refusal_after(lambda: flip_last_bit(tmp_path / "w2"), *words, "-o", tmp_path / "p")
    assert "another model file" in message


def test_the_weights_cannot_be_the_output(tmp_path):
    split = model_with_a_file_for_each_weight(tmp_path / "split.onnx")
    assert "also an input" in error_of("record", split, "-o", tmp_path / "w1", "--force")


def save_samples(folder, count):
    """As ONNX's tests lay them out."""
    random = np.random.default_rng(0)
    for number in range(count):
        (folder / f"set{number}").mkdir(parents=True, exist_ok=True)
        sample = onnx.numpy_helper.from_array(random.normal(size=(1, 32)).astype(np.float32))
        onnx.save_tensor(sample, folder / f"set{number}/input_0.pb")


@pytest.mark.parametrize(
    "change",
    [lambda folder: flip_last_bit(folder / "set2/input_0.pb"), lambda f: save_samples(f, 4)],
    ids=["changed", "added"],
)
def test_another_calibration_folder_is_refused(change, model, tmp_path):
    save_samples(tmp_path, 3)
    words = (model, "--build", "quant=signed", "--calibrate", tmp_path, "-o", tmp_path / "p")
    assert "differs in its calibration data;" in refusal_after(lambda: change(tmp_path), *words)


@pytest.mark.parametrize("part", ["data", "labels"])
def test_other_labelled_samples_are_refused(part, model, tmp_path):
    save_samples(tmp_path / "data", 3)
    labels = tmp_path / "labels.json"
    labels.write_text("[1, 2, 3]")
    changes = {
        "data": lambda: flip_last_bit(tmp_path / "data/set2/input_0.pb"),
        "labels": lambda: labels.write_text("[1, 2, 4]"),
    }
    words = (model, "--data", tmp_path / "data", "--labels", labels, "-o", tmp_path / "p")
    assert f"differs in its {part};" in refusal_after(changes[part], *words)


@pytest.mark.parametrize("changed", ["launcher", "mock_worker.py"])
def test_another_worker_is_refused_though_it_may_write_its_log(changed, model, tmp_path):
    script = shutil.copy(Path(__file__).with_name("mock_worker.py"), tmp_path)
    (tmp_path / "launcher").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    (tmp_path / "launcher").chmod(0o755)
    (tmp_path / "log").write_text('{"name": "", "request": "", "pid": 0}\n')
    message = refusal_after(
        lambda: append_a_line(tmp_path / changed),
        *(model, f"--build=a:worker=launcher {script} {tmp_path / 'log'} a 1000"),
        *("-o", tmp_path / "p"),
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
    )
    assert f"differs in its worker's file {changed};" in message


def test_another_build_of_opscope_is_refused(model, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").symlink_to(harness.OPSCOPE.parents[1] / "lib")
    copy = Path(shutil.copy(harness.OPSCOPE, tmp_path / "bin"))
    monkeypatch.setattr(harness, "OPSCOPE", copy)
    message = refusal_after(lambda: append_a_line(copy), model, "-o", tmp_path / "p")
    assert "differs in its build of Opscope;" in message


def test_another_version_of_a_runtime_is_refused_for_a_finished_case_too(model, tmp_path):
    upgrade = "import onnxruntime; onnxruntime.__version__ = '99.0'"
    message = refusal_after(
        lambda: (tmp_path / "sitecustomize.py").write_text(upgrade),
        *(model, f"--build=runtime=onnxruntime,python={sys.executable}", "-o", tmp_path / "p"),
        env={"PYTHONPATH": str(tmp_path)},
    )
    assert "another version of onnxruntime" in message


@pytest.mark.parametrize(("changed", "status"), [("bias", 2), ("meddling.py", 4)])
def test_a_change_during_the_recording_ends_it(changed, status, tmp_path):
    """The worker itself makes the change, in its fourth trial."""
    split = model_with_a_file_for_each_weight(tmp_path / "split.onnx")
    (tmp_path / "meddling.py").write_text(
        "import pathlib, runpy, sys\n"
        "log = pathlib.Path(sys.argv[1])\n"
        """if log.exists() and log.read_text().count('"request": "load"') == 4:\n"""
        f"    print(file=log.with_name({changed!r}).open('a'), flush=True)\n"
        f"runpy.run_path({str(Path(__file__).with_name('mock_worker.py'))!r})\n"
    )
    build = f"--build=a:worker={sys.executable} -S meddling.py log a 1000"
    message = error_of("record", split, build, "-o", "p", cwd=tmp_path, status=status)
    assert "changed during the recording" in message
    assert finished_trials(tmp_path / "p") == 3


def test_another_request_is_refused_and_the_same_one_adds_nothing(
    model: Path, tmp_path: Path
) -> None:
    profile, data = tmp_path / "p", tmp_path / "x.npy"
    np.save(data, np.zeros((1, 32), np.float32))
    words = ("record", model, *BUILDS, "--data", data, "-o", profile, "--resume")
    text = opscope(*words).stdout
    assert opscope(*words).stdout == text
    content = profile.read_bytes()
    for flags, part in [
        (("--seed", 1), "seed"),
        (("--build", "fusion=off"), "builds"),
        (("--tolerance", "2%", "--force"), "tolerance"),
        (("--dim", "batch=1"), "shapes"),
        (("zoo:a3c",), "models"),
    ]:
        assert f"another request, which differs in its {part};" in error_of(*words, *flags)
    np.save(data, np.ones((1, 32), np.float32))
    assert "other inputs for model.onnx" in error_of(*words)
    harness.small_model(model, names=("a", "b", "c"))
    assert "another model file for model.onnx" in error_of(*words)
    assert profile.read_bytes() == content


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"precious", "is not an Opscope profile"),
        (Path(__file__).with_name("released").joinpath("version2.opscope").read_bytes(), "cannot"),
    ],
    ids=["text", "older"],
)
def test_other_files_are_left_alone(
    content: bytes, words: str, model: Path, tmp_path: Path
) -> None:
    (tmp_path / "p").write_bytes(content)
    assert words in error_of("record", model, "-o", tmp_path / "p", "--resume", "--force")
    assert (tmp_path / "p").read_bytes() == content


def test_a_bad_model_costs_only_itself_and_can_be_mended(model: Path, tmp_path: Path) -> None:
    profile, cut, unfit = tmp_path / "p", tmp_path / "cut.onnx", tmp_path / "unfit.onnx"
    cut.write_bytes(model.read_bytes()[:3000])
    # This one can be read, and fails only when its shapes are worked out.
    node = harness.helper.make_node("MatMul", ["x", "x"], ["y"], "square")
    harness.save_model(unfit, [node], [2, 3])
    words = ("record", cut, model, unfit, *BUILDS, "-o", profile)
    lines = opscope(*words, status=2).stderr.splitlines()
    assert "passing over" in lines[0]
    assert "cut.onnx: is truncated" in lines[-1]
    assert "unfit.onnx: build 'a': node 'square'" in lines[-1]
    result = report(profile)
    assert [build["trials"] for build in result["builds"]] == [0, 0, 8, 8, 0, 0]
    assert result["builds"][0]["failure"].startswith("cut.onnx: is truncated")
    assert str(tmp_path).encode() not in profile.read_bytes()
    for form in ("text", "markdown", "csv", "html"):
        assert "model.onnx" in opscope("compare", profile, "--format", form).stdout

    before = query(profile, RUNS)
    for path in (cut, unfit):
        path.write_bytes(model.read_bytes())
    opscope(*words, "--resume")
    result = report(profile)
    assert [(build["trials"], build["failure"]) for build in result["builds"]] == [(8, None)] * 6
    assert [run for run in query(profile, RUNS) if run[0] == 2] == before


def test_when_no_model_is_sound_no_file_is_left(tmp_path: Path) -> None:
    message = error_of("record", "zoo:nothing", "zoo:nobody", "-o", tmp_path / "p")
    assert "zoo:nothing does not exist" in message
    assert "zoo:nobody does not exist" in message
    assert not (tmp_path / "p").exists()


def test_a_study_resumes_its_file_in_the_cache(tmp_path: Path) -> None:
    study = tmp_path / "mine.json"
    study.write_text('{"builds": ["a:default", "b:default"], "models": ["zoo:a3c", "late.onnx"]}')
    words, environment = ("study", study, "--seconds", 0.01), {"XDG_CACHE_HOME": str(tmp_path)}
    profile = tmp_path / "opscope/study-mine.opscope"
    profile.parent.mkdir()
    profile.write_text("old")
    opscope(*words, env=environment, status=2)
    before = query(f"{profile}.partial", RUNS)
    harness.small_model(tmp_path / "late.onnx")
    assert "geometric mean of the 2 cases" in opscope(*words, "--resume", env=environment).stdout
    assert query(profile, RUNS)[: len(before)] == before
