"""No runtime is loaded with its telemetry on. This watches Python's imports, not the network."""

import os
import re
import subprocess
import sys

import harness
import pytest

WATCH = """
import os, sys
def note(event, facts):
    if event == "import":
        with open(os.path.join(os.path.dirname(__file__), "imports"), "a") as log:
            print(facts[0], os.environ.get("ORT_DISABLE_TELEMETRY"), file=log)
sys.addaudithook(note)
"""


@pytest.fixture
def imports(tmp_path, monkeypatch):
    """Gives each module that a child has imported, with the variable's value at that time."""
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(harness.ROOT / "tests")]))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    return lambda: {tuple(line.split()) for line in (tmp_path / "imports").read_text().splitlines()}


def test_the_workers(imports, model, tmp_path):
    builds = [f"--build=runtime={r},python={sys.executable}" for r in ("onnxruntime", "openvino")]
    harness.opscope("record", model, *builds, "--seconds", 0.01, "-o", tmp_path / "p")
    assert {value for name, value in imports() if name.startswith("onnxruntime")} == {"1"}
    modules = {name for name, _ in imports()}
    assert "openvino" in modules
    assert [name for name in modules if "telemetry" in name] == []


def test_the_tests(imports):
    subprocess.run([sys.executable, "-c", "import conftest"], check=True)
    assert {value for name, value in imports() if name.startswith("onnxruntime")} == {"1"}


def test_the_scripts_that_run_without_pytest():
    before_the_import = {}
    for folder in ("tests", "docs", "resources"):
        for path in (harness.ROOT / folder).rglob("*.py"):
            parts = re.split(r"^(?:import|from) onnxruntime\b", path.read_text(), flags=re.M)
            if len(parts) > 1 and not path.name.startswith("test_"):
                before_the_import[path.name] = parts[0]
    assert "peers.py" in before_the_import
    switch = re.compile(r'^(os.environ\["ORT_DISABLE_TELEMETRY"\] = "1"|import harness)', re.M)
    assert [name for name, text in before_the_import.items() if not switch.search(text)] == []
