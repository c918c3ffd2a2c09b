"""Recording with the real engine, and the reports, views and files that come of it."""

import getpass
import platform
import re
import socket
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import opscope, report

QUICK = ("--seconds", 0.1, "--threads", 1)
NAMES = ("'); DROP TABLE run; --", "", "层\x1b[2J<b>")


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    model = harness.small_model(folder / "a model, é.onnx", NAMES)
    np.save(folder / "x.npy", np.random.default_rng(2).normal(size=(4, 32)).astype(np.float32))
    builds = ["plain:default", "fusion=off", "int8:quant=shifted", f"model={model}"]
    flags = [word for build in builds for word in ("--build", build)]
    flags += ["--data", folder / "x.npy", "-o", folder / "p.opscope"]
    opscope("record", model, *flags, *QUICK, env={"PLANTED": "planted-secret"})
    return folder / "p.opscope"


def test_the_report_has_the_promised_fields(profile):
    result = report(profile)
    assert (result["version"], result["complete"], result["tolerance"]) == (1, True, 0.01)
    assert 0 <= result["cases"][0].pop("disturbed_share") <= 1
    assert len(result["cases"][0].pop("inputs_hash")) == 32
    assert result["cases"][0].pop("machine")["architecture"] == platform.machine()
    assert result["cases"] == [
        {
            "id": 1,
            "model": "a model, é.onnx",
            "shapes": {"x": [4, 32]},
            "train": False,
            "generated_inputs": False,
            "guessed_sizes": {},
        }
    ]
    for build in result["builds"]:
        assert (build["case"], build["trials"], build["options"]["threads"]) == (1, 8, "1")
        assert 0 < build["latency_ms"]["p50"] <= build["latency_ms"]["p90"]
        assert build["samples_per_s"] == pytest.approx(4000 / build["latency_ms"]["p50"])
        assert build["peak_bytes"] > 1 << 20
        assert build["profiling_overhead"] > 0
    assert [c["candidate"] for c in result["comparisons"]] == [
        "fusion=off",
        "int8",
        "model=a model, é.onnx",
    ]
    for comparison in result["comparisons"]:
        total = comparison["total"]
        assert (comparison["baseline"], comparison["paired"]) == ("plain", True)
        assert total["low"] <= total["ratio"] <= total["high"]
        assert sorted(op["nodes"] for op in comparison["ops"]) == [[NAMES[0], "#1"], [NAMES[2]]]
        changes = [op["candidate_ms"] - op["baseline_ms"] for op in comparison["ops"]]
        assert changes == sorted(changes, key=abs, reverse=True)
        assert sum(changes) + comparison["remainder_ms"] == pytest.approx(
            (total["ratio"] - 1) * result["builds"][0]["latency_ms"]["p50"]
        )


def test_the_output_error_is_that_of_the_real_outputs(profile, tmp_path):
    model, inputs = profile.with_name("a model, é.onnx"), {"x": np.load(profile.with_name("x.npy"))}
    exact = harness.oracle(model, inputs)[0]
    rounded = harness.run(model, inputs, tmp_path, "--build", "quant=shifted")[0]
    result = report(profile)
    for error in result["comparisons"][1]["outputs"] + result["builds"][2]["outputs_against_f32"]:
        assert error["sqnr_db"] == pytest.approx(harness.sqnr(exact, rounded), abs=0.01)
        assert error["max_abs"] == pytest.approx(abs(exact - rounded).max(), rel=1e-3)
    same = {"name": "y", "sqnr_db": None, "cosine": 1, "max_abs": 0}
    same |= {"bulk_sqnr_db": None, "not_finite": 0, "reference_not_finite": 0}
    assert result["comparisons"][2]["outputs"] == [same]


def test_sql_clients_see_operators_and_events(profile):
    with closing(sqlite3.connect(profile)) as database:
        operators = database.execute(
            "SELECT type, conversion, flops FROM operators WHERE build = 'int8' ORDER BY op_id"
        ).fetchall()
        assert operators[:2] == [("Quantize", 1, 2 * 4 * 32), ("QMatMul", 0, 2 * 4 * 32 * 48)]
        columns = [row[1] for row in database.execute("PRAGMA table_info(events)")]
        assert (
            " ".join(columns)
            == "case_id build trial run track op_id kind name start_ns duration_ns"
        )
        spans = database.execute(
            "SELECT max(start_ns + duration_ns), latency_ns, profiled FROM events "
            "JOIN runs USING (case_id, build, trial, run) GROUP BY build, trial, run"
        ).fetchall()
    assert len(spans) >= 4 * 8
    assert all(profiled and 0 < end <= latency for end, latency, profiled in spans)


def test_the_file_can_be_sent_to_a_colleague(profile):
    content = profile.read_bytes()
    for secret in ("private-folder", "planted-secret", str(Path.home()) + "/", getpass.getuser()):
        assert secret.encode() not in content
    assert f'"{socket.gethostname()}"'.encode() not in content
    assert np.load(profile.with_name("x.npy")).tobytes()[:16] not in content
    assert [path.name for path in profile.parent.glob("p.*")] == ["p.opscope"]


def test_text_names_the_sides_and_cannot_drive_a_terminal(profile):
    text = opscope("compare", profile, "--baseline", "int8", "--candidate", "plain", "-v").stdout
    assert "against int8" in text
    assert "层?[2J<b>" in text
    assert "\x1b" not in text


def test_two_files_compare_unpaired_and_match_across_models(profile, model, tmp_path):
    opscope("record", model, "--dim", "batch=4", *QUICK, "-o", tmp_path / "other.opscope")
    assert report(tmp_path / "other.opscope")["comparisons"] == []
    result = report(profile, tmp_path / "other.opscope")
    (comparison,) = result["comparisons"]
    assert comparison["paired"] is False
    assert [op["matched_by"] for op in comparison["ops"]] == ["tensor", "tensor"]
    assert any("drift" in warning for warning in result["warnings"])
    assert any("different inputs" in warning for warning in result["warnings"])


def test_a_sweep_makes_one_case_for_each_size(model, tmp_path):
    opscope("record", model, "--dim", "batch=1,8", *QUICK, "-o", tmp_path / "p")
    assert [case["shapes"]["x"] for case in report(tmp_path / "p")["cases"]] == [[1, 32], [8, 32]]


def test_the_window_saves_a_screenshot_without_a_display(profile, tmp_path):
    opscope("view", profile, "--candidate", "int8", "--screenshot", "w.png", cwd=tmp_path)
    picture = (tmp_path / "w.png").read_bytes()
    assert picture.startswith(b"\x89PNG")
    assert struct.unpack(">II", picture[16:24]) >= (1000, 600)
    assert "--force" in harness.error_of("view", profile, "--screenshot", tmp_path / "w.png")
    assert "no display" in harness.error_of("view", profile, env={"QT_QPA_PLATFORM": ""})


def test_a_screenshot_of_each_view_shows_that_view_fully_drawn(profile, tmp_path):
    def picture(view: str) -> bytes:
        flags = ["--view", view, "--size", "900x700", "--theme", "dark", "--force"]
        opscope("view", profile, *flags, "--screenshot", tmp_path / "w.png")
        return (tmp_path / "w.png").read_bytes()

    views = ["overview", "compare", "timeline", "graph"]
    views += ["roofline", "accuracy", "memory", "machine"]
    pictures = [picture(view) for view in views]
    assert len(set(pictures)) == len(views)
    assert {struct.unpack(">II", png[16:24]) for png in pictures} == {(900, 700)}
    # These two get their content from other threads, and a picture taken early would vary.
    assert [picture("timeline"), picture("graph")] == pictures[2:4]
    for flag, value, advice in [
        ("--view", "graf", "did you mean 'graph'"),
        ("--size", "big", "WIDTHxHEIGHT"),
        ("--theme", "pink", "light or dark"),
    ]:
        assert advice in harness.error_of(
            "view", profile, flag, value, "--screenshot", tmp_path / "x"
        )


def test_the_demo_prints_its_comparisons_without_a_display(tmp_path):
    text = opscope("demo", "--seconds", 1, env={"XDG_CACHE_HOME": str(tmp_path)}).stdout
    result = report(tmp_path / "opscope/demo.opscope")
    assert [b["name"] for b in result["builds"]] == ["int32", "int64", "signed", "shifted"]
    assert len(text.splitlines()) <= 40
    assert max(map(len, text.splitlines())) <= 100
    assert re.search(r"^  int64 .* identical$", text, re.M)
    assert re.search(r"shifted is .* signed|against signed, shifted", text)
    text = opscope("demo", "-v", "--seconds", 0.01, "-o", tmp_path / "again.opscope").stdout
    assert "The outputs of int64 and int32 are identical, on generated inputs." in text
    assert "of shifted against signed, on generated inputs: SQNR" in text
    assert 0 < result["comparisons"][0]["key_reach"]["index"] < 1
    assert all(error["sqnr_db"] > 20 for error in result["builds"][3]["outputs_against_f32"])
