"""Writes MXNet symbols and .params files without MXNet."""

import json
import os
import struct
from pathlib import Path

import harness
import numpy as np
import pytest

DATA = Path(os.environ.get("OPSCOPE_DATA", Path(__file__).parents[3] / "shared/data")) / "mxnet"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="OPSCOPE_DATA has no mxnet folder")

TYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
MAGIC = {"v1": 0xF993FAC8, "v2": 0xF993FAC9, "v3": 0xF993FACA}
CPU = struct.pack("<ii", 1, 0)

# The input of each published model.
SHAPES = {
    "caffenet": (1, 3, 227, 227),
    "cifar_resnet20_v1": (1, 3, 32, 32),
    "cifar_resnet56_v2": (1, 3, 32, 32),
    "cifar_wideresnet16_10": (1, 3, 32, 32),
    "fcn_resnet101_int8": (1, 3, 480, 480),
    "inception_v3": (1, 3, 299, 299),
    "lenet": (1, 1, 28, 28),
    "lightened_cnn": (1, 1, 128, 128),
    "lstm_ptb": (35, 1),
    "mkldnn_test_model1": (1, 3, 300, 300),
    "mlp_v0.8": (1, 200),
    "mobilenet_v1_age_gender": (1, 3, 112, 112),
    "mtcnn_det1": (1, 3, 61, 48),
    "mtcnn_det3": (1, 3, 48, 48),
    "mtcnn_det4": (1, 15, 24, 24),
    "squeezenet_v1.2": (1, 3, 227, 227),
    "ssd300_vgg16_int8": (1, 3, 300, 300),
    "ssd512_mobilenet_int8": (1, 3, 512, 512),
    "ssh_face_rpn": (1, 3, 320, 320),
}
PUBLISHED = sorted(path.name.removesuffix("-symbol.json") for path in DATA.glob("*-symbol.json"))


def shape_of(name):
    return SHAPES.get(name, (1, 3, 224, 224))


def shape_record(shape):
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def type_record(array):
    return struct.pack("<i", TYPES.index(array.dtype.name))


def record(array, layout="v2"):
    if layout == "legacy":
        head = struct.pack(f"<{1 + array.ndim}I", array.ndim, *array.shape)
    else:
        storage = b"" if layout == "v1" else struct.pack("<i", 0)
        head = struct.pack("<I", MAGIC[layout]) + storage + shape_record(array.shape)
    return head + CPU + type_record(array) + array.tobytes()


def sparse_record(shape, values, *indices):
    """Row-sparse with one array of indices, and CSR with two."""
    head = struct.pack("<Ii", MAGIC["v2"], len(indices))
    head += shape_record(values.shape) + shape_record(shape) + CPU + type_record(values)
    head += b"".join(type_record(index) + shape_record(index.shape) for index in indices)
    return head + b"".join(array.tobytes() for array in (values, *indices))


def params_file(records):
    names = [struct.pack("<Q", len(name)) + name.encode() for name in records]
    head = struct.pack("<3Q", 0x112, 0, len(records))
    return b"".join([head, *records.values(), struct.pack("<Q", len(names)), *names])


def command(symbol, *flags):
    """Runs a model in a folder that the test owns."""
    return "run", symbol, "--save", symbol.parent / "out", "--force", *flags


class Model:
    """Each method that adds a node gives its first output, as [node, output, version]."""

    def __init__(self):
        self.nodes, self.heads, self.inputs, self.weights = [], [], {}, {}

    def add(self, op, *inputs, name=None, subgraph=None, **attributes):
        node = {"op": op, "name": name or f"n{len(self.nodes)}", "inputs": list(inputs)}
        node["attrs"] = {key: str(value) for key, value in attributes.items()}
        self.nodes.append(node | ({"subgraphs": [subgraph.graph()]} if subgraph else {}))
        self.heads = [[len(self.nodes) - 1, 0, 0]]
        return self.heads[0]

    def input(self, array, name=None):
        name = name or f"x{len(self.inputs)}"
        self.inputs[name] = array
        return self.add("null", name=name, __dtype__=TYPES.index(array.dtype.name))

    def weight(self, array, name=None):
        name = name or f"w{len(self.weights)}"
        self.weights[name] = array
        return self.add("null", name=name)

    def graph(self):
        return {
            "nodes": self.nodes,
            "arg_nodes": [i for i, node in enumerate(self.nodes) if node["op"] == "null"],
            "heads": self.heads,
            "attrs": {"mxnet_version": ["int", 10901]},
        }

    def save(self, folder):
        folder.mkdir(exist_ok=True)
        if self.weights:
            records = {f"arg:{name}": record(array) for name, array in self.weights.items()}
            (folder / "m-0000.params").write_bytes(params_file(records))
        np.savez(folder / "inputs.npz", **self.inputs)
        (folder / "m-symbol.json").write_text(json.dumps(self.graph(), indent=1))
        return folder / "m-symbol.json"

    def run(self, folder, *flags):
        return harness.run(self.save(folder), self.inputs, folder, *flags)

    def error(self, folder):
        flags = ("--data", folder / "inputs.npz") if self.inputs else ()
        return harness.error_of(*command(self.save(folder), *flags))


def outputs_of(entry, count=3):
    return [[entry[0], i, 0] for i in range(count)]


def single(op, *inputs, weights=(), outputs=1, **attributes):
    """A model of one node."""
    model = Model()
    entries = [*map(model.input, inputs), *map(model.weight, weights)]
    model.heads = outputs_of(model.add(op, *entries, name="it", **attributes), outputs)
    return model


class Draw:
    """Seeded f32 arrays."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def between(self, low, high, *shape):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def whole(self, low, high, *shape):
        return self.random.integers(low, high, shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def assert_close(outputs, expected, tolerance=1e-4):
    """Within the tolerance, relative to the largest expected magnitude of each output."""
    assert len(outputs) == len(expected)
    for ours, theirs in zip(outputs, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * abs(theirs).max())
