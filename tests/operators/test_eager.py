"""`mode=eager` gives the results and the rows of a planned graph that is not fused."""

from pathlib import Path

import harness
import pytest
from harness import opscope, query

BOTH = ("fusion=off", "mode=eager")


def assert_same_in_both_modes(folder: Path, model: str, keys: str, *flags: str) -> None:
    results = []
    for mode in BOTH:
        opscope("run", model, *flags, "--build", f"{mode},{keys}", "--save", folder / mode)
        results.append({file.name: file.read_bytes() for file in (folder / mode).iterdir()})
    assert results[0]
    assert results[0].keys() == results[1].keys()
    assert [name for name in results[0] if results[0][name] != results[1][name]] == []


@pytest.mark.parametrize(
    ("name", "keys", "flags"),
    [
        ("squeezenet1_1", "index=32", []),
        ("mobilenet0_25", "backend=openblas", []),
        ("mobilenet0_25", "kernels=library", []),
        ("mobilenet0_25", "quant=shifted", []),
        ("mobilenet0_25", "precision=bf16", []),
        ("bert_small", "reshape=copy", ["--dim=sequence=9"]),
        ("rnn", "index=64", []),
        ("wavernn", "index=64", ["--dim=samples=5"]),
        ("box_head", "index=64", ["--dim=batch=9"]),
    ],
)
def test_results_are_bit_equal(name: str, keys: str, flags: list[str], tmp_path: Path) -> None:
    assert_same_in_both_modes(tmp_path, f"zoo:{name}", keys, *flags)


def test_a_recording_has_the_same_rows(tmp_path: Path) -> None:
    profile = tmp_path / "p"
    builds = [f"--build={name}:{keys}" for name, keys in zip("ab", BOTH, strict=True)]
    opscope("record", "zoo:a3c", *builds, "--seconds", 0.01, "-o", profile)
    rows = "SELECT name, type, implementation, outputs FROM operators WHERE build = '{}'"
    assert query(profile, rows.format("a")) == query(profile, rows.format("b"))
    report = harness.report(profile)
    assert [build["options"]["mode"] for build in report["builds"]] == ["graph", "eager"]
    [comparison] = report["comparisons"]
    assert [output["max_abs"] for output in comparison["outputs"]] == [0, 0, 0]
    assert all(op["candidate_ms"] > 0 for op in comparison["ops"])
    assert query(profile, "SELECT DISTINCT max_abs FROM tensor_errors") == [(0,)]


@pytest.mark.parametrize("keys", BOTH)
def test_a_model_with_nothing_to_fuse_keeps_its_kernels(keys: str, tmp_path: Path) -> None:
    flags = ("--shape=1x32x20x20", "--shape=32x32x3x3", "--seconds", 0.01, "-o", tmp_path / "p")
    opscope("record", "op:Conv", "--build=default", f"--build={keys}", *flags)
    usual, other = (
        [op["implementation"] for op in build["operators"]]
        for build in harness.report(tmp_path / "p")["builds"]
    )
    assert usual == other
    assert any("winograd" in name for name in other)


def test_it_cannot_be_fused(tmp_path: Path) -> None:
    words = ("run", "zoo:a3c", "--build", "mode=eager,fusion=on", "--save", tmp_path)
    assert "fusion=on needs mode=graph" in harness.error_of(*words)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("mobilenet0_25", ["--optimizer=sgd"]), ("rnn", ["--optimizer=lamb", "--dim=sequence=4"])],
)
def test_training_steps_are_bit_equal(name: str, flags: list[str], tmp_path: Path) -> None:
    steps = ("--train", "--steps=3", "--dim=batch=2")
    assert_same_in_both_modes(tmp_path, f"zoo:{name}", "index=64", *steps, *flags)
