import sys

import harness
import pytest

sys.path.append(str(harness.ROOT / "resources/workers"))


@pytest.fixture(autouse=True)
def _programs(monkeypatch):
    monkeypatch.setenv("OPSCOPE_PROGRAM", str(harness.OPSCOPE))
    monkeypatch.setenv("OPSCOPE_PYTHON", sys.executable)
