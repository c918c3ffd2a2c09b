"""Writes small sound inputs for each fuzz target, into a folder of the target's name.

usage: seeds.py FOLDER
"""

import gzip
import io
import json
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import harness
import language
import made_traces
import numpy as np
import onnx_cases
import operator_cases
import symbols
from onnx import numpy_helper, parser

ARRAYS = [
    np.arange(6, dtype="f4").reshape(2, 3),
    np.asfortranarray(np.ones((2, 3, 2), ">i8")),
    np.array(True),
    np.ones((1, 0), "f2"),
    np.array(["a", "é"]),
]
BUILDS = [
    "a:index=32,quant=shifted,calibration=percentile,keep-f32=conv*,fc,weight-bits=7",
    "threads=2,cpus=0-1,precision=bf16,mode=eager",
    r"b.c:model=a\,b.onnx,runtime=onnxruntime,python=/bin/python",
    "worker=\"my program\" --flag 'a b'",
]
LABELS = [
    [1, 0, 7],
    [[0, 2], [3, 3]],
    [{"text": "Él ran far", "answers": ["ran"], "offsets": [None, [0, 2], [3, 6], [7, 10]]}],
]


def onnx_from_text(graph):
    head = '<ir_version: 10, opset_import: ["": 22, "com.microsoft": 1]>'
    return parser.parse_model(head + graph).SerializeToString()


# Inputs that once showed a fault, by target. Each is replayed as it is.
FINDINGS = {
    "labels": [b"\x93NUMPY\xc8&"],
    "mxnet-symbol": [
        b"""{"heads": [[2, 0]], "nodes": [
        {"op": "null", "name": "x", "attrs": {"__shape__": "(2, 3, 12, 14)"}},
        {"op": "null", "name": "boxes", "attrs": {"__shape__": "(9, 5)"}},
        {"op": "_contrib_ROIAlign", "name": "y", "inputs": [[0, 0], [1, 0]], "attrs":
         {"pooled_size": "(2, 3)", "spatial_scale": "0.5", "sample_ratio": "4294967297"}}]}"""
    ],
    "onnx": [
        onnx_from_text(graph)
        for graph in (
            "g (int64[1] axes) => (y) <float[2] w = {1, 2}> { y = Unsqueeze(w, axes) }",
            """g (float[1, 1, 9, 9] x) => (y) <float[1, 4] box = {0, 0, 9e9, 9e9}, int64[1] i = {0}>
            { y = RoiAlign <output_height = 30, output_width = 30> (x, box, i) }""",
            """g (uint8[4, 1, 1] x) => (y)
            <int8[1, 1, 4] w = {1, 2, 3, 4}, float[1] s = {1}, int8[1] z = {0}>
            { y = com.microsoft.DynamicQuantizeLSTM(x, w, w, , , , , , s, z, s, z) }""",
        )
    ],
}


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def as_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


def onnx_models(scratch):
    yield harness.small_model(scratch / "m.onnx").read_bytes()
    for path in sorted(onnx_cases.folder().glob("node/*/model.onnx")):
        if path.stat().st_size < 2000:
            yield path.read_bytes()


def mxnet_symbols():
    """With each input's shape, and no weights, which are then seeded."""
    for family in operator_cases.FAMILIES:
        for model in family():
            for node in model.nodes:
                array = (model.inputs | model.weights).get(node["name"])
                node["attrs"] |= {} if array is None else {"__shape__": str(array.shape)}
            yield as_json(model.graph())


def mxnet_params():
    for layout in ("v2", "legacy", "v1", "v3"):
        yield symbols.params_file({"arg:w": symbols.record(ARRAYS[0], layout)})
    rows = symbols.sparse_record((4, 3), ARRAYS[0], np.array([0, 2]))
    compressed = symbols.sparse_record((2, 3), np.float32([1]), np.array([0, 1, 1]), np.array([2]))
    yield symbols.params_file({"arg:rows": rows, "aux:compressed": compressed})


def chrome_traces():
    span = made_traces.span
    pytorch = as_json({"traceEvents": made_traces.pytorch_events(steps=2)})
    shapes = {"op_name": "Relu", "input_type_shape": [{"float": [1, 8]}], "provider": "CPU"}
    stream = {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "/gpu:0/stream:9"}}
    paired = [
        {"name": "Convolution", "cat": "operator", "ph": ph, "ts": ts, "pid": 0, "tid": 1, "id": 5}
        for ts, ph in enumerate("BbsfeE")
    ]
    yield from (pytorch, gzip.compress(pytorch, mtime=0), pytorch.decode().encode("utf-16"))
    yield as_json(
        [span("Node", "r_kernel_time", 2, 3, **shapes), span("Session", "model_run", 1, 9)]
    )
    yield as_json({"traceEvents": [stream, span("Op", "MatMul", 5, 7, 1)]})
    yield as_json({"traceEvents": paired})


def nsight_report(scratch):
    times = {"start": 200, "end": 300, "correlationId": 5}
    thread = {"globalTid": 1 << 48 | 1 << 24 | 1}
    place = {"globalPid": 1 << 48 | 1 << 24, "deviceId": 0, "streamId": 7}
    path = made_traces.save_nsight(
        scratch / "report.sqlite",
        StringIds=[{"id": i, "value": text} for i, text in enumerate(["cuLaunch", "k"])],
        NVTX_EVENTS=[
            {"start": 1, "end": 900, "text": "aten::add, seq = 3", "eventType": 59} | thread
        ],
        CUPTI_ACTIVITY_KIND_RUNTIME=[times | thread | {"nameId": 0}],
        CUPTI_ACTIVITY_KIND_KERNEL=[times | place | {"shortName": 1, "gridX": 4}],
        CUPTI_ACTIVITY_KIND_MEMCPY=[times | place | {"bytes": 64, "copyKind": 1}],
    )
    return compacted(path)


def compacted(path):
    """In small pages, so that few changes fall on empty space."""
    with sqlite3.connect(path) as database:
        database.executescript("PRAGMA page_size = 512; VACUUM")
    return path.read_bytes()


def language_models(scratch):
    for style in ("grouped", "standard", "scattered", "spelled"):
        yield (language.export(scratch / style, style) / "model.onnx").read_bytes()


def main(folder):
    released = sorted((harness.ROOT / "tests/app/released").glob("*.opscope"))
    histories = sorted((harness.ROOT / "tests/app/histories").glob("*.history"))
    layers = [{"name": "Conv_0 + PWN(Relu_1, Mul_2)", "timeMs": 4}, {"name": "a", "averageMs": 1}]
    decoder = {"filename": "decoder_model_merged.onnx", "head_size": 64}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        seeds = {
            "onnx": onnx_models(scratch),
            "onnx-value": [
                numpy_helper.from_array(a, "x").SerializeToString() for a in ARRAYS[::2]
            ],
            "mxnet-symbol": mxnet_symbols(),
            "mxnet-params": mxnet_params(),
            "npy": [saved(np.save, array) for array in ARRAYS],
            "npz": [saved(save, *ARRAYS[:3]) for save in (np.savez, np.savez_compressed)],
            "chrome-trace": chrome_traces(),
            "trtexec": [as_json([{"count": 2}, *layers])],
            "nsight": [nsight_report(scratch)],
            "profile": [compacted(Path(shutil.copy(path, scratch))) for path in released],
            "history": [compacted(Path(shutil.copy(path, scratch))) for path in histories],
            "labels": [*map(as_json, LABELS), saved(np.save, [1, 0, 7])],
            "generation-settings": [
                as_json({"model": {"decoder": decoder}, "decoder_start_token_id": 2})
            ],
            "language-model": list(language_models(scratch)),
            "study": map(Path.read_bytes, sorted((harness.ROOT / "resources/studies").iterdir())),
            "recipe": [b'["quant@*/a,b=c\\\\,=dynamic", "smooth@#3=0.5", "Fusion @ x = off"]'],
            "build": map(str.encode, BUILDS),
        }
        for target, contents in seeds.items():
            (folder / target).mkdir(parents=True, exist_ok=True)
            for number, content in enumerate(contents):
                (folder / target / f"seed{number:04}").write_bytes(content)
            for number, content in enumerate(FINDINGS.get(target, [])):
                (folder / target / f"was-a-fault{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
