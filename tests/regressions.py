"""Residual networks with a regression planted among harmless changes, for `opscope explain`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import harness
import numpy as np
from onnx import NodeProto, helper

KINDS = ("kernel", "wider", "fusion", "transpose", "two")
ROWS, WIDTH, LIGHT, HEAVY = 256, 16, 16, 1024
NODES_IN_A_BLOCK = 12
WIDENED = ("up", "bias", "scaled", "erf", "plus", "times", "gelu", "gate", "down")


@dataclass
class Planted:
    """The flags of both builds, and the nodes of each cause."""

    words: list[str] = field(default_factory=list)
    causes: list[set[str]] = field(default_factory=list)


def network(path: Path, hidden: list[int], changes: dict[int, str], stem: str = "t") -> Path:
    """Its tensors are named after `stem`, so that two files need share no tensor's name."""
    nodes: list[NodeProto] = []
    constants: dict[str, Any] = {}

    def add(block: int, name: str, op: str, *inputs: object, **attributes: Any) -> str:
        names = []
        for given in inputs:
            names.append(given if isinstance(given, str) else f"{stem}{len(constants)}w")
            if not isinstance(given, str):
                constants[names[-1]] = np.asarray(given, np.float32)
        result = f"{stem}{len(nodes)}"
        nodes.append(helper.make_node(op, names, [result], f"block{block}/{name}", **attributes))
        return result

    x = "x"
    for block, usual in enumerate(hidden):
        change = changes.get(block)
        size = 4 * usual if change == "wider" else usual
        random = np.random.default_rng(block)
        epsilon = 1e-6 if change == "harmless" else 1e-5
        y = add(block, "norm", "LayerNormalization", x, np.ones(WIDTH), epsilon=epsilon)
        y = add(block, "up", "MatMul", y, random.normal(size=(WIDTH, size)) / 4)
        y = add(block, "bias", "Add", y, random.normal(size=size))
        curve = add(block, "scaled", "Div", y, 1.3 if change == "fusion" else np.sqrt(2))
        curve = add(block, "plus", "Add", add(block, "erf", "Erf", curve), 1)
        y = add(block, "gelu", "Mul", add(block, "times", "Mul", y, curve), 0.5)
        if change == "transpose":
            y = add(block, "back", "Transpose", add(block, "over", "Transpose", y))
        y = add(block, "gate", "Mul", y, random.normal(size=(ROWS, 1)))
        y = add(block, "down", "MatMul", y, random.normal(size=(size, WIDTH)) / size)
        x = add(block, "tanh", "Tanh", add(block, "sum", "Add", x, y))
    nodes[-1].output[0] = "y"
    return Path(harness.save_model(path, nodes, [ROWS, WIDTH], constants))


def plant(folder: Path, kind: str, node_count: int, seed: int, heavy_blocks: int = 3) -> Planted:
    order = [
        int(block)
        for block in np.random.default_rng(seed).permutation(node_count // NODES_IN_A_BLOCK)
    ]
    heavy, harmless = order[:heavy_blocks], order[heavy_blocks:][:9]
    hidden = [HEAVY if block in heavy else LIGHT for block in range(len(order))]
    before = network(folder / "before.onnx", hidden, {})
    own = {
        "kernel": ("gate",),
        "wider": WIDENED,
        "fusion": ("scaled",),
        "transpose": ("over", "back"),
    }
    changes = dict(zip(heavy, ("wider", "transpose") if kind == "two" else (kind,), strict=False))
    if kind == "kernel":
        rules = [
            f"broadcast@block{heavy[0]}/gate=naive",
            *(f"index@block{b}/gate=32" for b in harmless),
        ]
        after = ",".join(rules)
    else:
        changed = dict.fromkeys(harmless, "harmless") | changes
        after = f"model={network(folder / 'after.onnx', hidden, changed, stem='u')}"
    return Planted(
        [str(before), "--threads", "1", "--build", "before:default", "--build", f"after:{after}"],
        [{f"block{block}/{name}" for name in own[change]} for block, change in changes.items()],
    )
