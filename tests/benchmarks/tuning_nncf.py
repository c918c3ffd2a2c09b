"""`opscope tune` beside NNCF's accuracy-aware quantization, for ONNX Runtime on one thread.

Both get the same samples and the same budget. Their files are judged on other samples, by ONNX
Runtime and NumPy alone.
"""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ |= {"NNCF_CI": "1", "CI": "true"}  # so that NNCF and OpenVINO send no usage data

import harness
import nncf
import numpy as np
import onnx
import onnxruntime
import skimage
import timm
import torch
from answers import span_scores
from recording import record

SEEN = 300
RANKED_ON = 20  # of NNCF's default 300, which would take it many times as long


@dataclasses.dataclass
class Task:
    model: Path
    feeds: list[dict[str, Any]]  # the first SEEN are the searches'
    score: Callable[[int, list[Any]], float]  # of a sample's outputs
    most_drop: float  # in the mean of those
    words: Callable[[float], str]  # for such a drop
    flags: Sequence[object]  # that give tune the same data and budget

    def scores(self, model: bytes, samples: Sequence[int]) -> list[float]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options)
        return [self.score(i, session.run(None, self.feeds[i])) for i in samples]


def search_with_nncf(task: Task, output: Path, **settings: Any) -> None:
    def validate(model: onnx.ModelProto, samples: Sequence[int]) -> tuple[float, list[float]]:
        scores = task.scores(model.SerializeToString(), list(samples))
        return float(np.mean(scores)), scores

    found = nncf.quantize_with_accuracy_control(
        onnx.load(task.model),
        nncf.Dataset(range(SEEN // 5), task.feeds.__getitem__),
        nncf.Dataset(range(SEEN // 5, SEEN), task.feeds.__getitem__),
        validate,
        max_drop=task.most_drop,
        advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
            ranking_subset_size=RANKED_ON, num_ranking_workers=1
        ),
        **settings,
    )
    onnx.save(found, output)


def compare(task: Task, folder: Path, **settings: Any) -> bool:
    os.environ["OPSCOPE_PYTHON"] = sys.executable
    files = {name: folder / f"{name}.onnx" for name in ("tune", "nncf")}
    start = time.monotonic()
    flags = ("--build=runtime=onnxruntime,threads=1", "--save", files["tune"], "-o", folder / "t")
    print(harness.opscope("tune", task.model, *task.flags, *flags).stdout, flush=True)
    middle = time.monotonic()
    search_with_nncf(task, files["nncf"], **settings)
    seconds = {"tune": middle - start, "nncf": time.monotonic() - middle}

    unseen = range(SEEN, len(task.feeds))
    original = np.array(task.scores(task.model.read_bytes(), unseen))
    by_size = sorted(task.feeds, key=lambda feed: next(iter(feed.values())).size)
    np.savez(folder / "timed.npz", **by_size[len(by_size) // 2])
    builds = [f"--build={name}:runtime=onnxruntime,model={file}" for name, file in files.items()]
    timing = ("--data", folder / "timed.npz", "--latency-only", "--threads", 1, "--seconds", 10)
    drops = {}
    for pair in record(task.model, "--build=runtime=onnxruntime", *builds, *timing)["comparisons"]:
        name, total = pair["candidate"], pair["total"]
        lost = original - task.scores(files[name].read_bytes(), unseen)
        drops[name], margin = lost.mean(), 1.96 * lost.std(ddof=1) / len(lost) ** 0.5
        print(
            f"{name}: searched for {seconds[name]:.0f} s; {1 / total['ratio']:.2f}x faster "
            f"({1 / total['high']:.2f} to {1 / total['low']:.2f}); on {len(lost)} unseen samples "
            f"{task.words(drops[name])} ({task.words(drops[name] + margin)} to "
            f"{task.words(drops[name] - margin)})"
        )
    return bool(drops["tune"] <= task.most_drop)


def distilbert(folder: Path) -> bool:
    squad = folder / "squad"
    script = harness.ROOT / "docs/examples/prepare_squad.py"
    questions = harness.PUBLIC_DATA / "text/xquad.en.json"
    subprocess.run([sys.executable, script, questions, squad], check=True, capture_output=True)
    onnx.save(onnx.load(squad / "model.onnx"), folder / "model.onnx")
    labels = json.loads((squad / "labels.json").read_text())
    files = [squad / f"samples/{number}.npz" for number in range(len(labels))]
    (folder / "seen").mkdir()
    for file in files[:SEEN]:
        shutil.copy(file, folder / "seen")
    (folder / "labels.json").write_text(json.dumps(labels[:SEEN]))
    task = Task(
        folder / "model.onnx",
        [dict(np.load(file)) for file in files],
        lambda i, outputs: 100 * span_scores(labels[i], *outputs)[1],
        0.5,
        lambda drop: f"{-drop:+.2f} points of F1",
        ("--data", folder / "seen", "--labels", folder / "labels.json", "--max-drop", 0.5),
    )
    return compare(task, folder, model_type=nncf.ModelType.TRANSFORMER)


def photograph_crops(count: int) -> Any:
    names = ("astronaut", "camera", "chelsea", "coffee", "coins", "hubble_deep_field", "rocket")
    photographs = [getattr(skimage.data, name)() for name in names]
    random, crops = np.random.default_rng(0), []
    for number in range(count):
        whole = np.atleast_3d(photographs[number % len(names)])
        side = int(random.uniform(0.4, 1) * min(whole.shape[:2]))
        top, left = (random.integers(length - side + 1) for length in whole.shape[:2])
        crop = skimage.transform.resize(whole[top : top + side, left : left + side], (224, 224))
        crops.append((crop - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD)
    return np.array(crops, np.float32).transpose(0, 3, 1, 2).copy()


def resnet(folder: Path) -> bool:
    min_sqnr = 30
    model, images = folder / "model.onnx", photograph_crops(SEEN + 200)
    module = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    example = (torch.from_numpy(images[:1]),)
    torch.onnx.export(module, example, model, input_names=["x"], dynamo=False, opset_version=17)
    np.save(folder / "seen.npy", images[:SEEN])
    session = onnxruntime.InferenceSession(model)
    logits = np.array([session.run(None, {"x": image[None]})[0] for image in images])
    power = np.mean(logits**2)
    task = Task(
        model,
        [{"x": image[None]} for image in images],
        lambda i, outputs: 1 - float(np.mean((outputs[0] - logits[i]) ** 2) / power),
        10 ** (-min_sqnr / 10),
        lambda noise: f"{-10 * np.log10(noise):.1f} dB",
        ("--data", folder / "seen.npy", "--min-sqnr", min_sqnr),
    )
    return compare(task, folder)
