"""Errors for each operator, scores on labels, and the gates."""

import functools
import json
import sys
from pathlib import Path

import harness
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper


def record(folder, model, *flags, builds=("f32:default", "int8:quant=shifted,weight-bits=7")):
    profile = folder / "p.opscope"
    chosen = [word for build in builds for word in ("--build", build)]
    harness.opscope("record", model, *chosen, *flags, "--seconds", 0.1, "-o", profile, "--force")
    return profile


def int8_layer(x, weights, bias, seen):
    """The documented scheme, calibrated on `seen`."""
    low, high = min(seen.min(), 0), max(seen.max(), 0)
    scale = np.float32(255.5 / (float(high) - float(low)))
    shift = min(255, np.rint(-float(low) * float(scale)))
    levels = np.rint(x.astype(np.float32) * scale) + shift
    weight_scale = (63 / abs(weights).max(axis=0).astype(float)).astype(np.float32)
    both = float(scale) * weight_scale.astype(float)
    sums = (levels.clip(0, 255) - shift) @ np.rint(weights * weight_scale) + np.rint(bias * both)
    unrounded = x * scale + shift
    return sums / both, np.mean((unrounded < -1) | (unrounded > 256))


def test_the_error_that_a_layer_adds_is_told_from_what_it_inherits(model, tmp_path):
    w = {t.name: numpy_helper.to_array(t) for t in onnx.load(model).graph.initializer}
    random = np.random.default_rng(1)
    x, seen = (random.normal(0, size, (40, 32)).astype(np.float32) for size in (1, 0.7))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "seen.npy", seen)
    profile = record(
        tmp_path, model, "--data", tmp_path / "x.npy", "--calibrate", tmp_path / "seen.npy"
    )

    hidden = np.maximum(x @ w["w1"], 0)
    seen_hidden = np.maximum(seen @ w["w1"], 0)
    first, first_clipped = int8_layer(x, w["w1"], 0, seen)
    first = np.maximum(first, 0)
    second, second_clipped = int8_layer(first, w["w2"].T, w["bias"], seen_hidden)
    # The first layer hands over levels, which are its result as the second sees it.
    step = seen_hidden.max() / 255.5
    handed = np.rint(first / step).clip(0, 255) * step
    truth, replayed = (h @ w["w2"].T + w["bias"] for h in (hidden, handed))

    report = harness.report(profile)
    rows = {row["name"]: row["accuracy"] for row in report["comparisons"][0]["ops"]}
    assert first_clipped > 0
    assert second_clipped > 0
    assert rows["first"]["clipped"] == pytest.approx(first_clipped)
    assert rows["first"]["inherited_db"] is None
    assert rows["first"]["sqnr_db"] == pytest.approx(harness.sqnr(hidden, handed), abs=0.01)
    cosine = (truth * second).sum() / np.linalg.norm(truth) / np.linalg.norm(second)
    assert rows["second"] == {
        "tensor": "y",
        "sqnr_db": pytest.approx(harness.sqnr(truth, second), abs=0.01),
        "cosine": pytest.approx(cosine),
        "max_abs": pytest.approx(abs(truth - second).max(), rel=1e-3),
        "added_db": pytest.approx(harness.sqnr(truth, truth + second - replayed), abs=0.01),
        "inherited_db": pytest.approx(harness.sqnr(truth, replayed), abs=0.01),
        "clipped": pytest.approx(second_clipped),
        "saturated": 0,
    }
    own = {op["type"]: op["accuracy_against_f32"] for op in report["builds"][1]["operators"]}
    assert own["QGemm"] == rows["second"]

    sqnr = report["comparisons"][0]["outputs"][0]["sqnr_db"]
    harness.opscope("compare", profile, "--fail-sqnr", sqnr - 0.01)
    assert (
        "output y"
        in harness.opscope("compare", profile, "--fail-sqnr", sqnr + 0.01, status=1).stderr
    )


def test_an_exact_operator_only_inherits(model, tmp_path):
    builds = ("f32:fusion=off", "int8:quant=signed,fusion=off,keep-f32=second")
    ops = harness.report(record(tmp_path, model, builds=builds))["comparisons"][0]["ops"]
    for row in ops:
        assert (row["accuracy"]["added_db"] is None) == (row["name"] != "first")
        assert (row["accuracy"]["inherited_db"] is None) == (row["name"] == "first")
    assert len(ops) == 3


def test_top1_agrees_with_onnx_runtime(model, tmp_path):
    random = np.random.default_rng(2)
    x = random.normal(size=(203, 32)).astype(np.float32)
    chosen = harness.oracle(model, {"x": x})[0].argmax(axis=1)
    labels = np.where(random.random(203) < 0.7, chosen, 0)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "labels.npy", labels)
    flags = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "labels.npy", "--dim", "batch=8")
    np.save(tmp_path / "others.npy", random.normal(size=(8, 32)).astype(np.float32))
    profile = record(
        tmp_path,
        model,
        *flags,
        *("--calibrate", tmp_path / "others.npy"),
        builds=("f32:default", "coarse:precision=bf16,quant=signed,scales=tensor"),
    )
    report = harness.report(profile)
    assert report["cases"][0]["shapes"] == {"x": [8, 32]}
    assert report["builds"][0]["scores"] == {"top1": pytest.approx(np.mean(chosen == labels))}

    scores = np.array(
        harness.query(profile, "SELECT value FROM scores ORDER BY build DESC, sample")
    ).reshape(2, -1)
    np.testing.assert_array_equal(scores[0], chosen == labels)
    differences = scores[1] - scores[0]
    wins, losses = ((np.sum(differences == sign) + 1) / 205 for sign in (1, -1))
    half = 1.959964 * np.sqrt((wins + losses - (wins - losses) ** 2) / 205)
    [change] = report["comparisons"][0]["scores"]
    assert [change["low"], change["high"]] == pytest.approx(wins - losses + np.array([-half, half]))


@pytest.fixture
def pointer(tmp_path):
    """A model whose input is its logits for the start and the end."""
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    return harness.save_model(tmp_path / "m.onnx", nodes, [1, "tokens", 2])


def span_scores(folder, model, spans, labels):
    (folder / "data").mkdir()
    for number, (first, last) in enumerate(spans):
        logits = np.zeros((1, 9 + number, 2), np.float32)
        logits[0, first, 0] = logits[0, last, 1] = 1
        logits[0, 0] = 5 * isinstance(labels[0], dict)  # a token of the question
        np.save(folder / "data" / f"{8 + number}.npy", logits)
    (folder / "labels.json").write_text(json.dumps(labels))
    flags = ("--data", folder / "data", "--labels", folder / "labels.json", "--metric", "span")
    profile = record(folder, model, *flags, builds=["default"])
    rows = harness.query(profile, "SELECT value FROM scores ORDER BY metric, sample")
    return np.reshape(rows, (2, -1)).tolist()


def test_spans_of_tokens(pointer, tmp_path):
    exact, f1 = span_scores(tmp_path, pointer, [(2, 4)] * 3, [[2, 4], [4, 5], [6, 6]])
    assert (exact, f1) == ([1, 0, 0], [1, 0.4, 0])


def test_spans_of_text_are_scored_by_words(pointer, tmp_path):
    text = "Łódź the Denver Broncos, an AFC team"
    offsets = [None, [0, 4], [5, 8], [9, 15], [16, 23], [23, 24], [25, 27], [28, 31], [32, 36]]
    answers = [["Denver Broncos"], ["AFC", "the Broncos team"], ["łóDŹ"], ["Panthers"]]
    labels = [{"text": text, "offsets": offsets, "answers": some} for some in answers]
    exact, f1 = span_scores(tmp_path, pointer, [(2, 5), (3, 8), (1, 1), (1, 8)], labels)
    assert (exact, f1) == ([1, 0, 1, 0], [1, pytest.approx(2 / 3), 1, 0])


@pytest.mark.parametrize(
    ("labels", "flags", "cause"),
    [
        ("[1, 2]", (), "has 2 labels, and the data has 3 samples"),
        ("[1, 2, 16]", (), "a label is 16, and the model's first output has 16 classes"),
        ("[1, 2, -1]", (), "sample 2 is not one class"),
        ("[1, 2, 3.5]", (), "sample 2: labels are whole numbers"),
        ("[1, 2, 3]", ("--metric", "span"), "sample 0 is not a first and a last token"),
        ("[[1, 2], [1, 2], [1, 2]]", (), "--metric span needs start and end logits"),
        ('[{"text": "a", "answers": ["a"], "offsets": [[0, 2]]}]', (), "outside its text"),
        ('[{"text": "a"}]', (), "sample 0 needs a text"),
        ("1, 2, 3", (), "is not valid JSON"),
        ("[1, 2, 3.0]", ("--dim", "typo=2"), "--dim typo does not apply"),
    ],
)
def test_bad_labels_are_explained(labels, flags, cause, model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3, 32), np.float32))
    (tmp_path / "labels.json").write_text(labels)
    given = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "labels.json", *flags)
    assert cause in harness.error_of("record", model, *given, "-o", tmp_path / "p")


def test_gates_on_time_and_memory(model, tmp_path):
    mock = f"{sys.executable} {Path(__file__).with_name('mock_worker.py')} {tmp_path / 'log'}"
    builds = (f"a:worker={mock} a 1000000", f"b:worker={mock} b 1050000")
    profile = record(tmp_path, model, builds=builds)
    assert "1.050×" in harness.opscope("compare", profile, "--fail-slower", "3%", status=1).stderr
    harness.opscope("compare", profile, "--fail-slower", "6%")
    harness.opscope("compare", profile, "--fail-slower", "0%", "--baseline", "b")
    # These workers tell neither their memory nor their outputs. A failure outranks that.
    harness.opscope("compare", profile, "--fail-memory", "10%", status=3)
    harness.opscope("compare", profile, "--fail-memory", "10%", "--fail-slower", "3%", status=1)
    assert "no outputs" in harness.error_of("compare", profile, "--fail-sqnr", 20)
    assert "such as 3%" in harness.error_of("compare", profile, "--fail-slower", 3)

    edit = functools.partial(harness.query, profile)
    edit("UPDATE trial SET peak_bytes = 100000000 + 20000000 * (build_id - 1) + trial")
    harness.opscope("compare", profile, "--fail-memory", "10%", status=1)
    harness.opscope("compare", profile, "--fail-memory", "25%")
    edit("UPDATE run SET latency_ns = 900000 + 300000 * (trial % 2) WHERE build_id = 2")
    assert "neither" in harness.opscope("compare", profile, "--fail-slower", "3%", status=3).stderr


def test_a_gate_that_could_not_fail_is_refused(model, tmp_path):
    profile = record(tmp_path, model, builds=["default"])
    assert "two builds" in harness.error_of("compare", profile, "--fail-slower", "3%")
    assert "no outputs" in harness.error_of("compare", profile, "--fail-sqnr", 20)
    profile = record(tmp_path, model, builds=["quant=shifted"])
    harness.opscope("compare", profile, "--fail-sqnr", 20)
    harness.opscope("compare", profile, "--fail-sqnr", 80, status=1)


def test_a_label_beyond_the_tokens_is_refused(pointer, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 4, 2), np.float32))
    np.save(tmp_path / "labels.npy", [[2, 4]])
    flags = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "labels.npy")
    assert "outside the 4 tokens" in harness.error_of(
        "record", pointer, *flags, "-o", tmp_path / "p"
    )


def test_a_fixed_batch_takes_any_number_of_samples(tmp_path):
    model = harness.save_model(tmp_path / "m.onnx", [helper.make_node("Neg", ["x"], ["y"])], [4, 5])
    x = np.random.default_rng(0).normal(size=(10, 5)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "labels.npy", np.arange(10) % 5)
    flags = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "labels.npy")
    scores = harness.query(
        record(tmp_path, model, *flags, builds=["default"]), "SELECT value FROM scores"
    )
    np.testing.assert_array_equal(np.ravel(scores), x.argmin(axis=1) == np.arange(10) % 5)


def test_a_lost_output_fails_the_gate(model, tmp_path):
    wider = onnx.load(model)
    wider.graph.output.append(helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, None))
    onnx.save(wider, tmp_path / "wider.onnx")
    profile = record(
        tmp_path, tmp_path / "wider.onnx", builds=("old:default", f"new:model={model}")
    )
    done = harness.opscope("compare", profile, "--fail-sqnr", 60, status=1)
    assert "Output b of new against old, on generated inputs: cannot be compared" in done.stdout
    harness.opscope("compare", profile, "--fail-sqnr", 60, "--baseline", "new")
    assert "no outputs" in harness.error_of("compare", profile, profile, "--fail-sqnr", 60)


def test_layers_left_in_f32_for_one_reason_share_a_warning(tmp_path):
    names = ["x", "a", "b", "y"]
    nodes = [helper.make_node("MatMul", [names[i], "w"], [names[i + 1]], f"m{i}") for i in range(3)]
    model = harness.save_model(
        tmp_path / "m.onnx", nodes, [2, 4, 4], {"w": np.ones((2, 4, 4), "f")}
    )
    warnings = harness.report(record(tmp_path, model))["warnings"]
    (warning,) = [text for text in warnings if "is not quantized" in text]
    assert "node 'm0' (MatMul)" in warning
    assert warning.endswith("(and 2 more, up to node 'm2' (MatMul))")


def test_among_many_models_a_warning_names_its_own(tmp_path):
    models = [harness.small_model(tmp_path / name) for name in ("a.onnx", "b.onnx")]
    warnings = harness.report(record(tmp_path, *models, builds=["quant=signed,keep-f32=*"]))[
        "warnings"
    ]
    assert [text.split(":")[0] for text in warnings if "nothing was" in text] == [
        "a.onnx",
        "b.onnx",
    ]
