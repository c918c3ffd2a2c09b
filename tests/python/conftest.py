import tempfile

import harness
import pytest


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """The package takes the built program, and this folder for its temporary files."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("OPSCOPE_PROGRAM", str(harness.OPSCOPE))
    monkeypatch.setenv("PYTHONPATH", str(harness.ROOT / "python"))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder
