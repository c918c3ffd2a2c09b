"""The example of docs/studies.md, with its f32 answers checked against ONNX Runtime's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
import onnxruntime
import pytest
from answers import span_scores


def scores_of_onnx_runtime(folder, labels):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    scores = []
    for number, label in enumerate(labels):
        outputs = session.run(None, dict(np.load(folder / f"samples/{number}.npz")))
        scores.append(span_scores(label, *outputs))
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
