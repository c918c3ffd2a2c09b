import harness
import pytest


@pytest.fixture
def model(tmp_path):
    return harness.small_model(tmp_path / "model.onnx")
