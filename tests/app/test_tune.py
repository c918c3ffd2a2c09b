"""`tune` keeps its budget by ONNX Runtime's and NumPy's account. Which mix is fastest is for the
benchmark to say, so these tests hold whatever the processor makes of int8."""

import json
import sys

import harness
import numpy as np
import pytest
import tunable

PYTHON = {"OPSCOPE_PYTHON": sys.executable}


def tuned(folder, *words, status=0, seconds=2):
    flags = ("--threads", 1, "--seconds", seconds, "-o", folder / "p.opscope")
    done = harness.opscope("tune", *words, *flags, status=status, env=PYTHON)
    return harness.report(folder / "p.opscope"), done


@pytest.mark.parametrize("runtime", ["opscope", "onnxruntime"])
def test_the_fragile_layer_is_spared_and_the_file_keeps_the_budget(runtime, tmp_path):
    model = tunable.chain(tmp_path / "m.onnx", 4, fragile=(2,))
    data = tunable.samples(tmp_path / "x.npy", 60)
    files = ("--save", tmp_path / "t.onnx", "--save-recipe", tmp_path / "r.json")
    flags = ("--data", data, "--min-sqnr", 25, "--build", f"runtime={runtime}", *files)
    report, done = tuned(tmp_path, model, *flags, status=None)
    tuning = report["tuning"]
    assert done.returncode == (0 if tuning["met"] else 1), done.stderr
    assert tuning["budget"] == {"measure": "min-sqnr", "limit": 25}
    for layer in tuning["sensitivities"]:
        assert (layer["sqnr_db"] < 10) == (layer["nodes"] == ["layer2"])
    assert (tmp_path / "t.onnx").exists() == tuning["met"]
    assert len(done.stdout.splitlines()) <= 40
    if not tuning["met"]:
        pytest.skip("int8 is no faster than f32 on this processor")
    assert [build["name"] for build in report["builds"]] == ["original", "tuned"]
    assert json.loads((tmp_path / "r.json").read_text()) == tuning["recipe"] != []
    assert not any("layer2" in rule or "*" in rule for rule in tuning["recipe"])
    held_out = tuning["held_out"]
    assert held_out["value"] >= 25
    assert held_out["low"] <= held_out["value"] <= held_out["high"]
    unseen = {"x": np.load(tunable.samples(tmp_path / "u.npy", 30, seed=1))}
    found = harness.sqnr(*(harness.oracle(m, unseen)[0] for m in (model, tmp_path / "t.onnx")))
    assert found == pytest.approx(held_out["value"], abs=1.5)


def test_the_held_out_error_of_convolutions_is_that_of_the_saved_file(tmp_path):
    model = tunable.residual_convolutions(tmp_path / "m.onnx")
    images = np.random.default_rng(0).uniform(-1, 1, (60, 64, 14, 14)).astype(np.float32)
    np.save(tmp_path / "x.npy", images)
    flags = ("--data", tmp_path / "x.npy", "--min-sqnr", 15, "--save", tmp_path / "t.onnx")
    tuning = tuned(tmp_path, model, *flags, status=None)[0]["tuning"]
    if not tuning["met"]:
        pytest.skip("int8 is no faster than f32 on this processor")
    outputs = (harness.oracle(m, {"x": images})[0] for m in (model, tmp_path / "t.onnx"))
    assert harness.sqnr(*outputs) == pytest.approx(tuning["held_out"]["value"], abs=1)


def test_a_budget_that_nothing_keeps_saves_nothing(tmp_path):
    model = tunable.chain(tmp_path / "m.onnx", 2)
    flags = ("--data", tunable.samples(tmp_path / "x.npy", 10), "--min-sqnr", 100)
    report, done = tuned(tmp_path, model, *flags, "--save", tmp_path / "t.onnx", status=1)
    assert "Nothing is faster than the original within --min-sqnr 100" in done.stdout
    assert (report["tuning"]["met"], report["tuning"]["recipe"]) == (False, [])
    assert not (tmp_path / "t.onnx").exists()


def test_samples_that_calibrate_do_not_judge(tmp_path):
    model = tunable.chain(tmp_path / "m.onnx", 2)
    data = tunable.samples(tmp_path / "x.npy", 30)
    np.save(tmp_path / "c.npy", np.load(data)[5:])
    flags = ("--data", data, "--min-sqnr", 10, "--calibrate")
    report, _ = tuned(tmp_path, model, *flags, tmp_path / "c.npy")
    assert {point["error"]["samples"] for point in report["tuning"]["frontier"]} == {3}
    np.save(tmp_path / "c.npy", np.load(data)[::5])
    (tmp_path / "p.opscope").unlink()
    report, _ = tuned(tmp_path, model, *flags, tmp_path / "c.npy", "--dim", "batch=5")
    assert {point["error"]["samples"] for point in report["tuning"]["frontier"]} == {3 * 4}
    refusal = harness.error_of("tune", model, *flags, data, "-o", tmp_path / "q.opscope")
    assert "leaves none to search and validate on" in refusal


def test_labels_are_split_with_their_samples(tmp_path):
    model = harness.small_model(tmp_path / "m.onnx")
    inputs = np.random.default_rng(0).normal(size=(640, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", inputs)
    np.save(tmp_path / "y.npy", harness.oracle(model, {"x": inputs})[0].argmax(1))
    flags = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "y.npy", "--dim", "batch=64")
    report, _ = tuned(tmp_path, model, *flags, "--max-drop", 20)
    # The original is right on every sample, so no mix can gain unless labels have slipped.
    assert all(0 <= point["error"]["value"] < 20 for point in report["tuning"]["frontier"])
    assert {point["error"]["samples"] for point in report["tuning"]["frontier"]} == {256}


def test_a_small_drop_is_judged_on_all_the_samples_that_it_needs(tmp_path):
    model = tunable.chain(tmp_path / "m.onnx", 3)
    data = tunable.samples(tmp_path / "x.npy", 500)
    np.save(tmp_path / "y.npy", np.zeros(500, np.int64))
    flags = ("--data", data, "--labels", tmp_path / "y.npy", "--max-drop", 0.5)
    report, _ = tuned(tmp_path, model, *flags, seconds=0.3)
    assert {point["error"]["samples"] for point in report["tuning"]["frontier"]} == {100}
    if not report["tuning"]["held_out"]:
        pytest.skip("int8 is no faster than f32 on this processor")
    assert report["tuning"]["held_out"]["samples"] == 200
    assert any("give 1500 samples" in warning for warning in report["warnings"])


@pytest.fixture
def encoder(tmp_path):
    return tunable.encoder(tmp_path)


def test_text_gives_the_same_inputs_however_it_was_saved(encoder, tmp_path):
    lines = ["a b", "b é " * 10, "é a b " * 15]
    forms = ["\n".join(lines), "\ufeff" + "\r\n\r\n".join(lines) + "\r\n", "\r".join(lines)]
    cases = []
    for form in forms:
        (tmp_path / "t.txt").write_bytes(form.encode())
        flags = ("--text", tmp_path / "t.txt", "--seconds", 0.05, "-o", tmp_path / "p", "--force")
        harness.opscope("record", encoder, *flags, env=PYTHON)
        cases += harness.report(tmp_path / "p")["cases"]
    assert cases[0]["shapes"] == {"input_ids": [1, 32], "attention_mask": [1, 32]}
    assert len({case["inputs_hash"] for case in cases}) == 1
    assert not cases[0]["generated_inputs"]


@pytest.mark.parametrize(("limit", "length"), [(20, 20), (10**30, 32), (None, 32)])
def test_a_line_is_cut_to_what_the_model_takes(limit, length, encoder, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"model_max_length": limit}))
    (tmp_path / "t.txt").write_text("a b " * 15)
    flags = ("--text", tmp_path / "t.txt", "--seconds", 0.05, "-o", tmp_path / "p")
    harness.opscope("record", encoder, *flags, env=PYTHON)
    assert harness.report(tmp_path / "p")["cases"][0]["shapes"]["input_ids"] == [1, length]


def test_a_length_in_quotes_is_refused(encoder, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"model_max_length": "20"}')
    (tmp_path / "t.txt").write_text("a b")
    flags = ("--text", tmp_path / "t.txt", "-o", tmp_path / "p")
    assert "is not a number" in harness.error_of("record", encoder, *flags, env=PYTHON)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_in_another_encoding_is_refused(encoding, encoder, tmp_path):
    (tmp_path / "t.txt").write_bytes("a é b".encode(encoding))
    flags = ("--text", tmp_path / "t.txt", "-o", tmp_path / "p")
    assert "save it as UTF-8" in harness.error_of("record", encoder, *flags, env=PYTHON)


def test_a_cosine_on_sentences(encoder, tmp_path):
    random = np.random.default_rng(0)
    lines = [" ".join(random.choice(["a", "b", "é"], random.integers(40, 70))) for _ in range(50)]
    (tmp_path / "t.txt").write_text("\n".join(lines))
    report, _ = tuned(
        tmp_path, encoder, "--text", tmp_path / "t.txt", "--min-cosine", 0.999, "--share", "90%"
    )
    assert report["tuning"]["budget"] == {"measure": "min-cosine", "limit": 0.999, "share": 0.9}
    assert {point["error"]["samples"] for point in report["tuning"]["frontier"]} == {20}
    assert all(
        point["error"]["low"] >= 0.999 for point in report["tuning"]["frontier"] if point["within"]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "give one budget"),
        (("--min-sqnr", 30, "--max-kl", 1), "give one budget"),
        (("--min-cosine", 99.5), "give a cosine"),
        (("--max-drop", 1), "--max-drop and --labels go together"),
        (("--min-sqnr", 30, "--build", "quant=signed"), "drop quant from --build"),
        (("--min-sqnr", 30, "--save", "model.onnx", "--force"), "also an input"),
        (("--min-sqnr", 30, "--save", "p"), "named for two outputs"),
        (("--min-sqnr", 30, "--dim", "batch=4"), "the data has 2 batches"),
    ],
)
def test_bad_usage_is_told_at_once(words, message, model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((8, 32), np.float32))
    assert message in harness.error_of(
        "tune", model, "--data", "x.npy", *words, "-o", "p", cwd=tmp_path
    )
    assert not (tmp_path / "p").exists()
