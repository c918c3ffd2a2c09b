"""Runs the built program as a user would, and makes small models for it."""

import contextlib
import functools
import json
import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # which ONNX Runtime reads as it loads
os.environ.pop("COLUMNS", None)  # which readline sets for pytest's workers, and reports heed

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).parents[1]
OPSCOPE = Path(os.environ.get("OPSCOPE_PROGRAM", ROOT / "build/bin/opscope"))
CUDA_DOUBLE = OPSCOPE.parents[1] / "lib/libopscope-cuda-double.so"
PUBLIC_DATA = Path(os.environ.get("OPSCOPE_DATA", ROOT.parent / "shared/data"))


# What a command says only when the machine is slow or busy.
BY_CHANCE = re.compile(
    r".*(, at most \d+ (s|min) left|^step \d+: |the machine was busy|a verdict takes need).*\n?",
    re.MULTILINE,
)


def opscope(*arguments, status=0, env=None, cwd=None, prefix=(), steady=True):
    headless = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    done = subprocess.run(
        [*prefix, OPSCOPE, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        env=headless | (env or {}),
        cwd=cwd,
        timeout=600,
    )
    assert status is None or done.returncode == status, done.stderr
    if steady:
        done.stderr = BY_CHANCE.sub("", done.stderr)
    return done


def error_of(*arguments, status=2, **options):
    """The one message of a command that fails."""
    lines = opscope(*arguments, status=status, **options).stderr.splitlines()
    errors = [line for line in lines if line.startswith("opscope: error: ")]
    assert len(errors) == 1, lines
    assert status != 2 or len(lines) == 1, lines
    return errors[0]


def report(*arguments):
    result = json.loads(opscope("compare", *arguments, "--format", "json").stdout)
    result["warnings"] = [text for text in result["warnings"] if not BY_CHANCE.match(text)]
    return result


def query(profile, statement):
    with contextlib.closing(sqlite3.connect(profile)) as database, database:
        return database.execute(statement).fetchall()


@functools.cache
def backends():
    """Those of the CPU."""
    listed = json.loads(opscope("info", "--format", "json").stdout)["backends"]
    return [backend for backend in listed if backend != "cuda"]


def every_build():
    kernels = ["kernels=own", *(f"backend={backend}" for backend in backends())]
    return [f"{choice},index={index}" for choice in kernels for index in (32, 64)]


def saved_outputs(folder):
    count = len(list(folder.glob("output_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"output_{i}.pb")) for i in range(count)
    ]


def saved_values(folder, declared):
    """Outputs that may be sequences or optionals, which only the model's declarations tell."""
    kinds = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }
    values = []
    for i, output in enumerate(declared):
        message, convert = kinds[output.type.WhichOneof("value") or "tensor_type"]
        values.append(convert(message.FromString((folder / f"output_{i}.pb").read_bytes())))
    return values


def run(model, inputs, folder, *flags, **options):
    np.savez(folder / "inputs.npz", **inputs)
    shutil.rmtree(folder / "out", ignore_errors=True)
    flags = ("--data", folder / "inputs.npz", "--save", folder / "out", *flags)
    done = opscope("run", model, *flags, **options)
    assert "gave wrong results" not in done.stderr  # or another kernel than the tested one has run
    return saved_outputs(folder / "out")


def oracle(model, inputs, threads=0):
    """ONNX Runtime's outputs, on the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def relative_error(outputs, expected):
    """The largest difference in any output, over that output's largest expected magnitude."""
    assert [array.shape for array in outputs] == [array.shape for array in expected]
    return np.max([abs(a - b).max() / abs(b).max() for a, b in zip(outputs, expected, strict=True)])


def sqnr(reference, values):
    reference = reference.astype(np.float64)
    return 10 * np.log10((reference**2).sum() / ((reference - values) ** 2).sum())


def text_inputs(batch, tokens):
    """Seeded token ids, with the end of the last sample masked."""
    random = np.random.default_rng(0)
    mask = np.ones((batch, tokens), np.int64)
    mask[-1, tokens * 2 // 3 :] = 0
    return {
        "input_ids": random.integers(1000, 30000, mask.shape),
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape),
    }


def images(batch):
    return {"images": np.random.default_rng(0).normal(size=(batch, 3, 224, 224)).astype(np.float32)}


def save_model(path, nodes, shape, constants=None, domains=(), **options):
    """A model from the f32 input `x` to the output `y`."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    sets = [helper.make_opsetid("", 20), *(helper.make_opsetid(name, 1) for name in domains)]
    model = helper.make_model(graph, opset_imports=sets, ir_version=10)
    onnx.save(model, path, **options)
    return path


def small_model(path, names=("first", "relu", "second"), **options):
    """Two dense layers on an input of shape (batch, 32)."""
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"], names[0]),
        helper.make_node("Relu", ["a"], ["b"], names[1]),
        helper.make_node("Gemm", ["b", "w2", "bias"], ["y"], names[2], transB=1),
    ]
    shapes = {"w1": (32, 48), "w2": (16, 48), "bias": (16,)}
    constants = {
        name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()
    }
    return save_model(path, nodes, ["batch", 32], constants, **options)
