"""`opscope tune` on all-MiniLM-L6-v2 under ONNX Runtime, beside a mix that a scripted search found.

It is tuned on every other sentence of XQuAD's passages, and judged on the others by ONNX Runtime
and NumPy alone.
"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import harness
import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SPARED = re.compile(r"layer\.\d/output/dense|layer\.[01]/intermediate/dense")


def sentences() -> list[str]:
    articles = json.loads((harness.PUBLIC_DATA / "text/xquad.en.json").read_text())["data"]
    passages = (" ".join(p["context"].split()) for a in articles for p in a["paragraphs"])
    return [text for p in passages for text in re.split(r"(?<=[.?!]) ", p) if len(text) > 20]


def embed(model: Path, texts: list[list[int]]) -> Any:
    session = onnxruntime.InferenceSession(model)
    pooled = []
    for text in texts:
        ids = np.array([text])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        pooled.append(session.run(None, inputs)[0][0].mean(0))
    return np.array(pooled) / np.linalg.norm(pooled, axis=1, keepdims=True)


def minilm(folder: Path) -> bool:
    model, vocabulary = (
        Path(hf_hub_download(REPOSITORY, name)) for name in ("onnx/model.onnx", "tokenizer.json")
    )
    seen, unseen = sentences()[::2], sentences()[1::2]
    (folder / "seen.txt").write_text("\n".join(seen))
    text = ("--text", folder / "seen.txt", "--tokenizer", vocabulary, "--threads", 1)
    python = {"OPSCOPE_PYTHON": sys.executable}
    files = {name: folder / f"{name}.onnx" for name in ("scripted", "tuned")}
    start = time.monotonic()
    flags = ("--min-cosine", 0.995, "--build", "runtime=onnxruntime", "--save", files["tuned"])
    print(harness.opscope("tune", model, *text, *flags, "-o", folder / "t", env=python).stdout)
    print(f"tune took {time.monotonic() - start:.0f} s")

    spared = [node.name for node in onnx.load(model).graph.node if SPARED.search(node.name)]
    quantize_dynamic(
        onnx.load(model), files["scripted"], ["MatMul"], per_channel=True, nodes_to_exclude=spared
    )
    tokenizer = Tokenizer.from_file(str(vocabulary))
    tokenizer.no_padding()
    texts = [encoding.ids for encoding in tokenizer.encode_batch(unseen)]
    original = embed(model, texts)
    builds = [f"--build={name}:runtime=onnxruntime,model={file}" for name, file in files.items()]
    timing = ("--build=f32:runtime=onnxruntime", *builds, "--latency-only", "--seconds", 10)
    harness.opscope("record", model, *text, *timing, "-o", folder / "r", env=python)
    results = {}
    for comparison in harness.report(folder / "r")["comparisons"]:
        cosines = (original * embed(files[comparison["candidate"]], texts)).sum(1)
        total = comparison["total"]
        results[comparison["candidate"]] = total["ratio"], np.mean(cosines >= 0.995)
        print(
            f"{comparison['candidate']:9} {1 / total['ratio']:.2f}x faster "
            f"({1 / total['high']:.2f} to {1 / total['low']:.2f}); cosine at least 0.995 for "
            f"{np.mean(cosines >= 0.995):.1%} of {len(texts)} unseen sentences, "
            f"least {cosines.min():.4f}"
        )
    return bool(results["tuned"][0] <= results["scripted"][0] and results["tuned"][1] >= 0.95)
