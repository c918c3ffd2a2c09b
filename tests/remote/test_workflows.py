"""actionlint on the example workflow, and on the action's own steps."""

import shutil
import subprocess
import textwrap

import harness
import pytest

CI = harness.ROOT / "resources/ci"


def lint(folder, workflow):
    (folder / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (folder / ".github/workflows/w.yml").write_text(workflow)
    return subprocess.run(["actionlint"], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    shutil.copytree(CI, tmp_path / ".opscope/resources/ci")
    return tmp_path


def test_the_example_uses_the_action_as_it_is_declared(project):
    example = (CI / "github-workflow.yml").read_text()
    done = lint(project, example)
    assert done.returncode == 0, done.stdout
    assert (
        'input "gaits" is not defined' in lint(project, example.replace("gates:", "gaits:")).stdout
    )


def test_the_actions_steps_are_sound(project):
    """actionlint reads no action's steps, so they are made a job with the same inputs."""
    inputs, steps = (
        (CI / "action.yml").read_text().split("inputs:\n")[1].split("  using: composite\n")
    )
    inputs = inputs.removesuffix("runs:\n").replace(
        "    description:", "    type: string\n    description:"
    )
    workflow = "on:\n  workflow_call:\n    inputs:\n" + textwrap.indent(inputs, " " * 4)
    workflow += "jobs:\n  job:\n    runs-on: ubuntu-latest\n" + textwrap.indent(steps, " " * 2)
    done = lint(project, workflow)
    assert done.returncode == 0, done.stdout
    assert "not defined" in lint(project, workflow.replace("inputs.gates", "inputs.gaits")).stdout
