"""`record --generate`: its phases, its scores against NumPy, its gate, and other runtimes."""

import json
import sys
from pathlib import Path

import language
import numpy as np
import onnx
import pytest
import tokenizers
from harness import error_of, opscope, report
from onnx import numpy_helper
from scipy import stats

QUICK = ("--seconds", 0.1, "--threads", 1)
PYTHON = {"OPSCOPE_PYTHON": sys.executable}
WORDS = np.random.default_rng(0).integers(1, language.VOCABULARY, 500)
TEXT = "\n\n".join(" ".join(f"w{word}" for word in line) for line in WORDS.reshape(-1, 20))


def with_tokenizer(folder):
    """Each word is its number, and a text starts with token 0."""
    words = {f"w{number}": number for number in range(language.VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w1"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "w0 $A", special_tokens=[("w0", 0)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def blurred(folder):
    model = onnx.load(folder / "model.onnx")
    random = np.random.default_rng(4)
    for tensor in model.graph.initializer:
        if tensor.name == "layers.1/down":
            values = numpy_helper.to_array(tensor)
            noise = random.normal(0, 0.02, values.shape).astype("f4")
            tensor.CopyFrom(numpy_helper.from_array(values + noise, tensor.name))
    onnx.save(model, folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    with_tokenizer(language.export(folder / "exact", "grouped"))
    blurred(language.export(folder / "blurred", "grouped"))
    (folder / "text.txt").write_text(TEXT)
    done = opscope(
        *("record", "exact/", "--build", "a:default", "--build", "b:model=blurred/", *QUICK),
        *("--generate", 12, "--prompt-tokens", 28, "--prompt-file", "text.txt", "-o", "p.opscope"),
        env=PYTHON,
        cwd=folder,
    )
    return folder, done.stdout


def test_the_report_is_short_and_names_what_matters(recorded):
    _, text = recorded
    assert text.startswith("exact, 28 prompt tokens, 12 new\n")
    for words in ("first token", "each token", "tokens a second", "Prefill", "Decode", "KL of"):
        assert words in text
    assert "add the most error: layers.1/down (" in " ".join(text.split())
    assert len(text.splitlines()) <= 60


def test_phases_and_tokens_account_for_the_run(recorded):
    result = report(recorded[0] / "p.opscope")
    [comparison] = result["comparisons"]
    assert [phase["name"] for phase in comparison["phases"]] == ["prefill", "decode"]
    assert all(phase["low"] < phase["ratio"] < phase["high"] for phase in comparison["phases"])
    assert {row["phase"] for row in comparison["ops"]} == {"prefill", "decode"}
    assert all(row["baseline_ops"] and row["candidate_ops"] for row in comparison["ops"])
    for build in result["builds"]:
        own = build["generation"]
        assert (own["prompt_tokens"], own["new_tokens"]) == (28, 12)
        assert own["tokens_per_s"] == pytest.approx(1000 / own["per_token_ms"])
        assert own["cache_bytes"] >= language.LAYERS * 2 * language.GROUPS * 39 * language.HEAD * 4
        assert [position for position, _ in own["token_ms"]] == list(range(28, 39))
        assert build["phases_ms"]["decode"] == pytest.approx(11 * own["per_token_ms"])
    gates = [op for op in result["builds"][0]["operators"] if op["name"] == "layers.0/gate"]
    flops = {op["phase"]: op["flops"] / (2 * language.WIDTH * 96) for op in gates}
    assert flops == {"prefill": 28, "decode": 11}


def test_scores_match_numpy_on_onnxruntimes_logits(recorded):
    folder, _ = recorded
    passages = np.insert(WORDS[:480].reshape(12, 40)[:, :39], 0, 0, axis=1)
    prompt, following = {"input_ids": passages[:, :20]}, passages[:, 20:]
    before, after = (
        language.generate(folder / name, prompt, 20, forced=following)[1]
        for name in ("exact", "blurred")
    )
    losses = [
        -np.take_along_axis(language.log_chances(logits), following[..., None], -1).mean((1, 2))
        for logits in (before, after)
    ]

    def interval(samples):
        return np.array(stats.ttest_1samp(samples, 0).confidence_interval())

    divergences = language.divergence(before, after).mean(1)
    agreements = (before.argmax(-1) == after.argmax(-1)).mean(1)
    base = np.exp(losses[0].mean())
    expected = {
        "kl": [0, divergences.mean(), *interval(divergences)],
        "same_top": [1, agreements.mean(), *np.minimum(interval(agreements) - 1, 0)],
        "perplexity": [
            *(base, np.exp(losses[1].mean())),
            *(base * np.expm1(interval(losses[1] - losses[0]))),
        ],
    }
    scores = report(folder / "p.opscope")["comparisons"][0]["scores"]
    assert [score["samples"] for score in scores] == [12] * 3
    for score in scores:
        found = [score[key] for key in ("baseline", "candidate", "low", "high")]
        assert found == pytest.approx(expected[score["metric"]], rel=1e-3), score["metric"]
    [reverse] = report(folder / "p.opscope", "--baseline", "b")["comparisons"]
    turned = language.divergence(after, before).mean()
    assert reverse["scores"][0]["candidate"] == pytest.approx(turned, rel=1e-3)


def test_the_gate_on_kl_goes_by_the_interval(recorded, tmp_path):
    profile = recorded[0] / "p.opscope"
    score = report(profile)["comparisons"][0]["scores"][0]
    for limit, status in (
        (score["low"] * 0.99, 1),
        (score["candidate"], 3),
        (score["high"] * 1.01, 0),
    ):
        opscope("compare", profile, "--fail-kl", limit, status=status)
    assert "--fail-kl" in error_of("compare", profile, "--fail-kl", -1)
    opscope("record", "zoo:reshape_chain", *QUICK, "-o", tmp_path / "plain.opscope")
    assert "--generate" in error_of("compare", tmp_path / "plain.opscope", "--fail-kl", 1)


def test_a_profile_holds_no_prompt_and_shares_like_any_other(recorded, tmp_path):
    profile = recorded[0] / "p.opscope"
    content = profile.read_bytes()
    assert TEXT[:12].encode() not in content
    assert str(recorded[0]).encode() not in content
    opscope("export", profile, "--anonymize", "-o", tmp_path / "shared.opscope")
    own, shared = report(profile), report(tmp_path / "shared.opscope")
    assert shared["builds"][1]["generation"] == own["builds"][1]["generation"]
    assert shared["comparisons"][0]["scores"] == own["comparisons"][0]["scores"]
    opscope("export", profile, "-o", tmp_path / "page.html")
    assert '"tokens":[{' in (tmp_path / "page.html").read_text()


def test_a_text_gives_the_same_tokens_however_it_was_saved(recorded, tmp_path):
    def recording(content, *flags):
        (tmp_path / "text.txt").write_bytes(content)
        return (
            *("record", recorded[0] / "exact", "--generate", 12, *QUICK, *flags),
            *("--prompt-file", tmp_path / "text.txt", "-o", tmp_path / "p.opscope", "--force"),
        )

    def case_of(content, *flags):
        opscope(*recording(content, *flags), env=PYTHON)
        return report(tmp_path / "p.opscope")

    windows = case_of(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(), "--prompt-tokens", 28)
    clean = report(recorded[0] / "p.opscope")
    assert windows["cases"][0]["inputs_hash"] == clean["cases"][0]["inputs_hash"]
    assert windows["builds"][0]["scores"] == clean["builds"][0]["scores"] != {}
    assert case_of(b"w5 w6 w7\n")["builds"][0]["generation"]["prompt_tokens"] == 4
    assert "UTF-8" in error_of(*recording(TEXT.encode("utf-16")), env=PYTHON)
    assert "UTF-8" in error_of(*recording("w5 é".encode("latin-1")), env=PYTHON)
    assert "holds no text" in error_of(*recording(b"\n \n"), env=PYTHON)
    assert "has 3 tokens" in error_of(*recording(b"w5 w6", "--prompt-tokens", 9), env=PYTHON)


def test_a_model_with_other_tokens_is_timed_and_not_scored(recorded, tmp_path, monkeypatch):
    def recording(other, *flags):
        builds = ("--build", "default", "--build", f"b:model={other}", "--generate", 4, *QUICK)
        words = ("record", recorded[0] / "exact", *builds, *flags, "-o", tmp_path / "p", "--force")
        done = opscope(*words, "--prompt-tokens", 20, env=PYTHON)
        [comparison] = report(tmp_path / "p")["comparisons"]
        assert comparison["total"]["ratio"] > 0
        return comparison.get("scores", []), done.stderr

    text = ("--prompt-file", recorded[0] / "text.txt")
    other = with_tokenizer(language.export(tmp_path / "other", "grouped"))
    settings = json.loads((other / "tokenizer.json").read_text())
    (other / "tokenizer.json").write_text(json.dumps(settings))
    assert len(recording(other, *text)[0]) == 3
    words = settings["model"]["vocab"]
    words["w5"], words["w6"] = 6, 5
    (other / "tokenizer.json").write_text(json.dumps(settings))
    scores, warnings = recording(other, *text)
    assert (scores, "tokenizers differ" in warnings) == ([], True)

    monkeypatch.setattr(language, "VOCABULARY", 11)
    scores, warnings = recording(language.export(tmp_path / "small", "grouped"))
    assert (scores, "vocabularies differ" in warnings) == ([], True)


def test_passages_are_called_seeded_although_the_prompt_is_given(recorded, tmp_path):
    np.savez(tmp_path / "ids.npz", input_ids=[[1, 2, 3]])
    builds = ("--build", "default", "--build", "quant=int4", "--generate", 4, *QUICK)
    flags = ("--data", tmp_path / "ids.npz", "-o", tmp_path / "p")
    text = opscope("record", recorded[0] / "exact", *builds, *flags).stdout
    assert "of seeded tokens" in " ".join(text.split())
    assert "seeded" not in recorded[1]


def test_a_sweep_of_prompts_is_a_series_of_cases(tmp_path):
    builds = ("--build", "default", "--build", "quant=int4")
    flags = ("--generate", 3, "--prompt-tokens", "4,9", "--dim", "batch=2", "--latency-only")
    opscope("record", "zoo:decoder_tiny", *builds, *flags, *QUICK, "-o", tmp_path / "p.opscope")
    result = report(tmp_path / "p.opscope")
    assert [case["shapes"]["input_ids"] for case in result["cases"]] == [[2, 4], [2, 9]]
    assert [len(pair["phases"]) for pair in result["comparisons"]] == [2, 2]
    own = result["builds"][0]["generation"]
    assert own["tokens_per_s"] == pytest.approx(2000 / own["per_token_ms"])


def test_a_study_generates(tmp_path):
    study = json.loads((Path(__file__).parents[2] / "resources/studies/decoding.json").read_text())
    study |= {"models": "zoo:decoder_tiny", "generate": 3, "dims": "prompt-tokens=5"}
    (tmp_path / "s.json").write_text(json.dumps(study))
    opscope("study", tmp_path / "s.json", *QUICK, "-o", tmp_path / "p.opscope")
    small, smaller = (
        pair["scores"][0]["candidate"] for pair in report(tmp_path / "p.opscope")["comparisons"]
    )
    assert 0 < 20 * small < smaller


@pytest.mark.parametrize(
    ("runtime", "style", "settings"),
    [
        ("onnxruntime", "grouped", {}),
        ("onnxruntime", "spelled", {"files": "merged", "has_encoder": True}),
        ("onnxruntime", "positioned", {"files": "pair"}),
        ("openvino", "positioned", {}),
        ("openvino", "spelled", {"files": "pair", "has_encoder": True}),
    ],
)
def test_other_runtimes_generate_the_same_logits(tmp_path, runtime, style, settings):
    model = language.export(tmp_path / "model", style, **settings)
    builds = ("--build", "own:default", "--build", f"other:runtime={runtime}")
    flags = ("--generate", 5, "--prompt-tokens", 7, *QUICK, "-o", tmp_path / "p.opscope")
    opscope("record", model, *builds, *flags, env=PYTHON)
    result = report(tmp_path / "p.opscope")
    [comparison] = result["comparisons"]
    assert comparison["outputs"][0]["sqnr_db"] > 90  # of the last step, and so through the caches
    assert comparison["scores"][0]["candidate"] < 1e-8
    first = 1 if settings.get("has_encoder") else 7
    tokens = result["builds"][1]["generation"]["token_ms"]
    assert [position for position, _ in tokens] == list(range(first, first + 4))
    assert [phase["name"] for phase in comparison["phases"]] == ["prefill", "decode"]
    if runtime == "onnxruntime":
        rows = [row for row in comparison["ops"] if "layers.0/output" in " ".join(row["nodes"])]
        assert sorted(row["phase"] for row in rows) == ["decode", "prefill"]
        assert all(row["baseline_ms"] and row["candidate_ms"] for row in rows)


def test_what_does_not_go_with_generation_is_refused(tmp_path):
    def refusal(*flags, model="zoo:decoder_tiny"):
        return error_of("record", model, *flags, "-o", tmp_path / "p.opscope")

    assert "--generate" in refusal("--prompt-tokens", 8)
    assert "--train" in refusal("--generate", 4, "--train")
    assert "--shape" in refusal("--generate", 4, "--shape", "input_ids=1x4")
    assert "at least 1" in refusal("--generate", 4, "--prompt-tokens", 0)
    assert "calibrated" in refusal("--generate", 4, "--build", "quant=signed")
    for keys in ("quant=int4", "precision=f16"):
        assert "as it is" in refusal("--generate", 4, "--build", f"runtime=onnxruntime,{keys}")
    assert "no tokenizer" in refusal("--generate", 4, "--prompt-file", __file__)
    assert "no ONNX file" in refusal("--generate", 4, model=tmp_path)
    assert "op:Relu" in refusal("--generate", 4, model="op:Relu")
    assert not (tmp_path / "p.opscope").exists()
