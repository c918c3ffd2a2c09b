"""The plugin that lets no test skip without cause."""

import os
import subprocess
import sys

import harness
import pytest


@pytest.mark.parametrize(
    ("reason", "data_exists", "status"),
    [("OPSCOPE_DATA names no folder", False, 0), ("OPSCOPE_DATA", True, 1), ("flaky", False, 1)],
)
def test_a_skip_needs_a_reason_that_holds(reason, data_exists, status, tmp_path):
    (tmp_path / "test_it.py").write_text(f"import pytest\ndef test(): pytest.skip({reason!r})\n")
    data = tmp_path if data_exists else tmp_path / "absent"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-c", harness.ROOT / "pyproject.toml", tmp_path],
        env=os.environ | {"OPSCOPE_DATA": str(data)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout
