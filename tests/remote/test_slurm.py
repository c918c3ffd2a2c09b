"""`--on slurm`, against a real Slurm with two nodes."""

import json
import signal
import sys

import harness
import pytest
import tunable
from harness import error_of, opscope, query
from processes import wait_until
from watching import LONG, busy_profile, first_runs, started


@pytest.fixture
def desk(tmp_path):
    folder = tmp_path / "it's 100%j a $desk"
    folder.mkdir()
    harness.small_model(folder / "m.onnx")
    return folder


def test_a_study_runs_as_one_array_and_each_case_keeps_its_machine(cluster, desk):
    (desk / "bad.onnx").write_text("no model")
    cases = [{"models": "m.onnx", "dims": "batch=1,2,3"}, {"models": "bad.onnx"}]
    study = {"builds": ["a:threads=1", "b:threads=1,index=32"], "seconds": 1, "cases": cases}
    (desk / "s.json").write_text(json.dumps(study))
    command = ("study", "s.json", "--on", "slurm:comment=$(mine)", "-o", "p")
    failed = opscope(*command, env=cluster.env, cwd=desk, status=2)
    assert "bad.onnx" in failed.stderr.splitlines()[-1]
    jobs = cluster.slurm("squeue", "-h", "-r", "-t", "all", "-o", "%k %F %K %T").splitlines()
    own = sorted(line.split()[1:] for line in jobs if line.startswith("$(mine)"))
    assert own == [[own[0][0], str(task), "COMPLETED"] for task in range(4)]
    before = first_runs(desk / "p", case=2)

    other = (*command, "--seconds", 9, "--resume")
    assert "was begun by another request" in error_of(*other, env=cluster.env, cwd=desk)
    harness.small_model(desk / "bad.onnx")
    text = opscope(*command, "--resume", env=cluster.env, cwd=desk).stdout
    report = harness.report(desk / "p")
    assert report["complete"]
    assert first_runs(desk / "p", case=2) == before
    assert [case["shapes"]["x"][0] for case in report["cases"]] == [1, 2, 3, 1]
    assert [comparison["paired"] for comparison in report["comparisons"]] == [True] * 4
    assert report["study"]["tables"][0]["cases"] == [1, 2, 3, 4]
    processors = {case["machine"]["processor"] for case in report["cases"]}
    assert len(processors) == 2
    assert "Second" in processors
    assert "Second" in text + opscope("compare", desk / "p", "--baseline", "a").stdout
    assert {case for (case,) in query(desk / "p", "SELECT case_id FROM events")} == {1, 2, 3, 4}
    assert not (desk / "p.jobs").exists()


def begin(cluster, desk, place="slurm:partition=first"):
    command = (
        "record",
        "m.onnx",
        "--dim",
        "batch=1,2",
        *LONG,
        "--seconds",
        3,
        "--on",
        place,
        "-o",
        "p",
    )
    process = started(*command, env=cluster.env, cwd=desk)
    profile = busy_profile(process, desk, "p.jobs/0/profile.opscope")
    job = cluster.slurm("squeue", "-h", "-o", "%F").split()[0] + "_0"
    return command, process, job, first_runs(profile)


def assert_whole(desk):
    report = harness.report(desk / "p")
    assert report["complete"]
    assert [(build["failure"], build["trials"] >= 8) for build in report["builds"]] == [
        (None, True)
    ] * 4
    assert sorted(path.name for path in desk.iterdir()) == ["m.onnx", "p"]
    return report


def test_a_killed_job_runs_again_and_keeps_its_trials(cluster, desk):
    _, process, job, before = begin(cluster, desk)
    cluster.slurm("scancel", "--signal=KILL", "--batch", job)
    assert "1 of the jobs ended without a result" in process.communicate()[1]
    assert process.returncode == 0
    assert_whole(desk)
    assert first_runs(desk / "p") == before


def test_a_job_that_is_requeued_on_another_machine_starts_its_case_anew(cluster, desk):
    _, process, job, before = begin(cluster, desk)
    cluster.slurm("scontrol", "requeuehold", job)
    wait_until(lambda: cluster.slurm("squeue", "-h", "-j", job, "-o", "%T") == "PENDING")
    # Slurm would let two minutes pass.
    cluster.slurm(
        "scontrol", "update", f"job={job}", "partition=both", "nodelist=two", "starttime=now"
    )
    cluster.slurm("scontrol", "release", job)
    assert "ended without a result" not in process.communicate()[1]
    assert process.returncode == 0
    cases = assert_whole(desk)["cases"]
    assert [case["machine"]["processor"] == "Second" for case in cases] == [True, False]
    assert first_runs(desk / "p") != before


def test_the_jobs_outlive_a_killed_command(cluster, desk):
    command, process, _, before = begin(cluster, desk)
    process.kill()
    process.communicate()
    assert "--resume goes on with them" in error_of(*command, env=cluster.env, cwd=desk)
    opscope(*command, "--resume", env=cluster.env, cwd=desk)
    assert_whole(desk)
    assert first_runs(desk / "p") == before


def test_the_jobs_keep_the_inputs_that_a_text_gave(cluster, desk, tmp_path):
    tunable.encoder(desk)
    (desk / "t.txt").write_text("a b\nb a b\na")
    (tmp_path / "local").mkdir()
    env = cluster.env | {"OPSCOPE_PYTHON": sys.executable, "TMPDIR": str(tmp_path / "local")}
    flags = ("--text", "t.txt", *LONG, "--seconds", 3, "--on", "slurm:partition=first", "-o", "p")
    process = started("record", "m.onnx", *flags, env=env, cwd=desk)
    before = first_runs(busy_profile(process, desk, "p.jobs/0/profile.opscope"))
    process.kill()
    process.communicate()
    assert str(tmp_path / "local") not in (desk / "p.jobs/0/request.json").read_text()
    opscope("record", "m.onnx", *flags, "--resume", env=env, cwd=desk)
    assert harness.report(desk / "p")["complete"]
    assert first_runs(desk / "p") == before


def test_ctrl_c_withdraws_the_jobs(cluster, desk):
    command, process, _, _ = begin(cluster, desk)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, cluster.slurm("squeue", "-h")) == (0, "")
    assert not harness.report(desk / "p")["complete"]
    opscope(*command, "--resume", env=cluster.env, cwd=desk)
    assert_whole(desk)


def test_mistakes_are_named_and_leave_no_file(cluster, desk):
    (desk / "bad.onnx").write_text("no model")
    for words, message in {
        "m.onnx --on slurm:partition=none": "invalid partition",
        "missing.onnx --on slurm": "missing.onnx: no such file",
        "bad.onnx --on slurm": "bad.onnx",
    }.items():
        done = opscope("record", *words.split(), "-o", "p", env=cluster.env, cwd=desk, status=2)
        assert message in done.stderr.splitlines()[-1]
    without = {"PATH": str(desk)}
    assert "cannot start 'squeue'" in error_of(
        "record", "m.onnx", "--on", "slurm", "-o", "p", env=without, cwd=desk
    )
    assert sorted(path.name for path in desk.iterdir()) == ["bad.onnx", "m.onnx"]
