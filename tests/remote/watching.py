"""Commands that a test disturbs while they run."""

import os
import subprocess

import harness
from processes import finished_trials, wait_until

LONG = ("--build", "a:", "--build", "b:", "--threads", "1", "--no-early-stop")


def started(*arguments, env, cwd):
    command = [harness.OPSCOPE, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | env, cwd=cwd, text=True, **pipes)


def busy_profile(command, folder, pattern):
    """Waits until such a profile has some trials."""

    def find():
        assert command.poll() is None, command.stderr.read()
        return next((path for path in folder.glob(pattern) if finished_trials(path) >= 3), None)

    return wait_until(find)


def first_runs(profile, case=1):
    statement = (
        f"SELECT build, trial, run, latency_ns FROM runs WHERE case_id = {case} AND trial < 3"
    )
    return sorted(harness.query(profile, statement))
