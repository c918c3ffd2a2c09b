"""Small models for `opscope tune`, in which some layers bear int8 and others do not."""

from pathlib import Path

import harness
import numpy as np
from onnx import helper

WIDTH = 256


def chain(path: Path, layers: int, fragile: tuple[int, ...] = (), rows: int = 64) -> Path:
    """A fragile layer takes the small difference of two large numbers, which rounding loses."""
    random = np.random.default_rng(0)
    nodes, constants, x = [], {}, "x"
    for layer in range(layers):
        weights = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0]
        constants[f"w{layer}"] = weights.astype(np.float32)
        name = f"layer{layer}"
        if layer in fragile:
            offset = 1000 * random.normal(size=(rows, WIDTH))
            constants[f"up{layer}"] = offset.astype(np.float32)
            constants[f"down{layer}"] = (offset @ weights).astype(np.float32)
            nodes.append(helper.make_node("Add", [x, f"up{layer}"], [x := f"{name}.in"]))
        nodes.append(helper.make_node("MatMul", [x, f"w{layer}"], [x := f"{name}.out"], name))
        if layer in fragile:
            nodes.append(helper.make_node("Sub", [x, f"down{layer}"], [x := f"{name}.less"]))
    nodes[-1].output[0] = "y"
    return Path(harness.save_model(path, nodes, ["batch", rows, WIDTH], constants))


def samples(path: Path, count: int, seed: int = 0, rows: int = 64) -> Path:
    np.save(path, np.random.default_rng(seed).normal(size=(count, rows, WIDTH)).astype(np.float32))
    return path
