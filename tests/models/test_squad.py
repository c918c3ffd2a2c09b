"""The example of docs/studies.md, with its f32 answers checked against ONNX Runtime's."""

import json
import os
import re
import string
import subprocess
import sys
from collections import Counter
from pathlib import Path

import harness
import numpy as np
import onnxruntime
import pytest


def words(text):
    letters = "".join(c for c in text.lower() if c not in string.punctuation)
    return re.sub(r"\b(?:an?|the)\b", " ", letters).split()


def score(found, answers):
    """Exact match and F1, against the answer that suits each best."""
    pairs = [(words(found), words(answer)) for answer in answers]
    common = [(Counter(a) & Counter(b)).total() for a, b in pairs]
    f1 = [n and 2 * n / (len(a) + len(b)) for n, (a, b) in zip(common, pairs, strict=True)]
    return max(a == b for a, b in pairs), max(f1)


def scores_of_onnx_runtime(folder, labels):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    scores = []
    for number, label in enumerate(labels):
        [starts], [ends] = session.run(None, dict(np.load(folder / f"samples/{number}.npz")))
        inside = np.array([span is not None for span in label["offsets"]])
        allowed = np.tril(np.triu(np.outer(inside, inside)), 29)
        sums = np.where(allowed, np.add.outer(starts, ends), -np.inf)
        first, last = np.unravel_index(sums.argmax(), sums.shape)
        found = label["text"][label["offsets"][first][0] : label["offsets"][last][1]]
        scores.append(score(found, label["answers"]))
    return np.array(scores).T


def test_every_answer_scores_as_with_onnx_runtime(tmp_path):
    source = harness.PUBLIC_DATA / "text/xquad.en.json"
    if not source.exists():
        pytest.skip("the public data is absent")
    questions = tmp_path / "some.json"
    questions.write_text(json.dumps({"data": json.loads(source.read_text())["data"][-7:]}))
    folder = tmp_path / "squad"
    script = Path(harness.ROOT, "docs/examples/prepare_squad.py")
    subprocess.run([sys.executable, script, questions, folder], check=True)
    labels = json.loads((folder / "labels.json").read_text())
    assert len(labels) > 30

    profile = tmp_path / "p.opscope"
    builds = ("--build", "f32:default", "--build", "int8:quant=shifted,calibration-batches=10")
    harness.opscope("study", folder / "study.json", *builds, "--seconds", 0.1, "-o", profile)
    statement = "SELECT value FROM scores ORDER BY build, metric, sample"
    f32, int8 = np.reshape(harness.query(profile, statement), (2, 2, -1))
    np.testing.assert_allclose(f32, scores_of_onnx_runtime(folder, labels))
    assert f32[1].mean() > 0.7
    assert int8[1].mean() > 0.7
