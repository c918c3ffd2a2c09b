"""Takes training steps with the built program, and reads what it saves."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness
import numpy as np
import onnx
from onnx import numpy_helper

Arrays = dict[str, Any]


@dataclass
class Steps:
    losses: list[float]
    gradients: Arrays  # of the last step
    weights: Arrays  # after it
    others: Arrays  # the loss, the output and the target


def _read(folder: Path, pattern: str) -> Arrays:
    tensors = [onnx.load_tensor(path) for path in folder.glob(pattern)]
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def take(model: object, inputs: Arrays, folder: Path, *flags: object, labels: Any = None) -> Steps:
    out = folder / "step"
    shutil.rmtree(out, ignore_errors=True)
    if inputs:
        np.savez(folder / "inputs.npz", **inputs)
        flags += ("--data", folder / "inputs.npz")
    if labels is not None:
        np.save(folder / "labels.npy", labels)
        flags += ("--labels", folder / "labels.npy")
    lines = harness.opscope("run", model, "--train", "--save", out, *flags).stdout.splitlines()
    return Steps(
        [float(line.split()[-1]) for line in lines if line.startswith("step ")],
        _read(out, "gradient_*.pb"),
        _read(out, "weight_*.pb"),
        _read(out, "*[st].pb"),
    )


def assert_close(found: Arrays, expected: Arrays, tolerance: float) -> None:
    """Each tensor within `tolerance` of its own largest expected magnitude."""
    assert found.keys() == expected.keys()
    for name, wanted in expected.items():
        assert found[name].shape == wanted.shape, name
        limit = tolerance * abs(wanted).max()
        np.testing.assert_allclose(found[name], wanted, rtol=0, atol=limit, err_msg=name)
