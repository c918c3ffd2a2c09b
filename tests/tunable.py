"""Small models for `opscope tune`, in which some layers bear int8 and others do not."""

from pathlib import Path

import harness
import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from tokenizers import Tokenizer, models, pre_tokenizers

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


def encoder(folder: Path) -> Path:
    """A text model, with its tokenizer beside it."""
    words = ["[PAD]", "[UNK]", "a", "b", "é"]
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    random = np.random.default_rng(0)
    weights = {"table": random.normal(size=(5, 128)), "w": random.normal(size=(128, 512))}
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "input_ids"], ["e"]),
            helper.make_node("MatMul", ["e", "w"], ["y"], "dense"),
        ],
        "encoder",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "tokens", 512])],
        [
            numpy_helper.from_array(array.astype(np.float32), name)
            for name, array in weights.items()
        ],
    )
    save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        folder / "m.onnx",
    )
    return folder / "m.onnx"


def residual_convolutions(path: Path) -> Path:
    """Its sums are large beside what each layer adds, so rounding them costs the most."""
    random = np.random.default_rng(0)
    nodes, constants, x = [], {}, "x"
    for layer in range(4):
        constants[f"w{layer}"] = random.normal(0, 0.01, (64, 64, 3, 3)).astype(np.float32)
        name = f"conv{layer}"
        nodes.append(helper.make_node("Conv", [x, f"w{layer}"], [name], name, pads=[1] * 4))
        nodes.append(helper.make_node("Add", [x, name], [x := f"sum{layer}"]))
    nodes[-1].output[0] = "y"
    return Path(harness.save_model(path, nodes, ["batch", 64, 14, 14], constants))
