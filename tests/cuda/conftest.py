import harness
import pytest


@pytest.fixture(autouse=True)
def on_the_double(monkeypatch):
    if not harness.CUDA_DOUBLE.exists():
        pytest.skip("the CUDA Toolkit and cuDNN were not found")
    monkeypatch.setenv("OPSCOPE_CUDA_LIBRARY", str(harness.CUDA_DOUBLE))
