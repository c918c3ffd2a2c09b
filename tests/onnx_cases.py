"""ONNX's own backend cases as files, since the package holds most of them only as code.

Run as a program, it prints their folder.
"""

import contextlib
import json
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test import loader


def encoded(value, declared):
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    convert = {
        "optional_type": numpy_helper.from_optional,
        "sequence_type": numpy_helper.from_list,
        "tensor_type": lambda array, name: numpy_helper.from_array(np.asarray(array), name),
    }[declared.type.WhichOneof("value")]
    return convert(value, declared.name).SerializeToString()


def write_case(case, target):
    data = target / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(case.model, target / "model.onnx")
    (target / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    inputs, outputs = case.data_sets[0]
    graph = case.model.graph
    for stem, values, declared in ("input", inputs, graph.input), ("output", outputs, graph.output):
        for i, value in enumerate(values):
            (data / f"{stem}_{i}.pb").write_bytes(encoded(value, declared[i]))


def folder():
    """It holds `node/NAME` and `simple/NAME`, and is written once for each version of ONNX."""
    target = Path(__file__).parents[1] / "build" / f"onnx-cases-{onnx.__version__}"
    if target.exists():
        return target
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
        whole = Path(scratch) / "cases"
        shutil.copytree(Path(loader.DATA_DIR) / "simple", whole / "simple")
        for case in loader.load_model_tests(kind="node"):
            write_case(case, whole / "node" / case.name)
        with contextlib.suppress(OSError):  # another process was the faster
            whole.rename(target)
    return target


if __name__ == "__main__":
    print(folder())
