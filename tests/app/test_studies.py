"""Study files, and their tables. `./dev test studies` runs the built-in ones."""

import json
import sys
from pathlib import Path

import harness
import pytest

MOCK = f"{sys.executable} {Path(__file__).with_name('mock_worker.py')}"


def write(folder, study):
    path = folder / "study.json"
    path.write_text(study if isinstance(study, str) else json.dumps(study))
    return path


def test_each_built_in_study_is_listed():
    names = [line.split()[0] for line in harness.opscope("study").stdout.splitlines()]
    files = (harness.ROOT / "resources/studies").glob("*.json")
    assert sorted(names) == sorted(file.stem for file in files)
    assert "did you mean 'index-width'" in harness.error_of("study", "index_width")


def test_settings_pass_down_and_loops_multiply(model, tmp_path):
    study = {
        "title": "Mine",
        "builds": ["a:index=32", "b:index=64"],
        "seconds": 0.01,
        "tables": [
            {
                "title": "File",
                "models": model.name,
                "dims": "batch=1",
                "full": {"dims": "batch=2,3"},
            },
            {
                "models": "op:{op}",
                "shapes": "{size}",
                "cases": [
                    {"label": "{op} of {size}", "for": [{"op": ["Neg", "Abs"]}, {"size": [5]}]}
                ],
            },
        ],
    }
    profile = tmp_path / "p.opscope"
    text = harness.opscope("study", write(tmp_path, study), "--full", "-o", profile, cwd="/").stdout
    report = harness.report(profile)
    assert [(case["model"], *case["shapes"].values()) for case in report["cases"]] == [
        ("model.onnx", [2, 32]),
        ("model.onnx", [3, 32]),
        ("op:Neg", [5]),
        ("op:Abs", [5]),
    ]
    assert [[row[0] for row in table["rows"]] for table in report["study"]["tables"]] == [
        ["model.onnx, 2x32", "model.onnx, 3x32"],
        ["Neg of 5", "Abs of 5"],
    ]
    assert harness.opscope("compare", profile).stdout == text
    assert str(tmp_path).encode() not in profile.read_bytes()


def test_a_study_starts_commands_only_with_consent_and_concludes_from_the_times(model, tmp_path):
    log = tmp_path / "log"
    times = {"old": 1000000, "slow": 1500000, "twin": 1000000}
    builds = [f"{name}:worker={MOCK} {log} {name} {ns}" for name, ns in times.items()]
    path = write(tmp_path, {"models": model.name, "builds": builds, "seconds": 0.01})
    profile = tmp_path / "p.opscope"
    assert "--allow-commands" in harness.error_of("study", path, "-o", profile)
    assert not log.exists()
    text = harness.opscope("study", path, "-o", profile, "--allow-commands").stdout
    assert text.splitlines()[-2:] == [
        "  Against old, slow is 1.50× slower.",
        "  There is no effect on this machine: against old, twin is the same within 1%.",
    ]


def test_values_that_a_title_uses_make_tables_and_the_others_cases(tmp_path):
    study = {
        "builds": ["a:index=32,fusion={fusion}", "b:fusion={fusion}"],
        "seconds": 0.01,
        "tables": [
            {
                "title": "Fusion {fusion}",
                "models": "op:Neg",
                "shapes": "{size}",
                "for": [{"size": [3, 5]}, {"fusion": ["on", "off"]}],
            }
        ],
    }
    profile = tmp_path / "p.opscope"
    harness.opscope("study", write(tmp_path, study), "-o", profile)
    report = harness.report(profile)
    assert [(table["title"], table["cases"]) for table in report["study"]["tables"]] == [
        ("Fusion on: b against a", [1, 2]),
        ("Fusion off: b against a", [3, 4]),
    ]
    assert [[*case["shapes"].values()] for case in report["cases"]] == [[[3]], [[5]]] * 2
    assert [build["options"]["fusion"] for build in report["builds"]] == ["on"] * 4 + ["off"] * 4


def test_a_dimension_can_be_told_otherwise(model, tmp_path):
    study = TWO | {"seconds": 0.01, "cases": [{}, {"models": model.name, "dims": "batch=2"}]}
    path, profile = write(tmp_path, study), tmp_path / "p.opscope"
    assert "--dim rows=3 does not" in harness.error_of("study", path, "--dim", "rows=3")
    harness.opscope("study", path, "--dim", "batch=5", "-o", profile)
    shapes = [case["shapes"] for case in harness.report(profile)["cases"]]
    assert shapes == [{"data": [64, 4, 16, 16]}, {"x": [5, 32]}]


def test_a_study_survives_a_model_and_ends_with_the_geometric_mean(model, tmp_path):
    log = tmp_path / "log"
    study = {
        "builds": [f"a:worker={MOCK} {log} a 1000", f"b:worker={MOCK} {log} b 1500"],
        "models": [model.name, "missing.onnx", "zoo:reshape_chain"],
        "seconds": 0.01,
    }
    profile = tmp_path / "p.opscope"
    flags = ("-o", profile, "--allow-commands")
    done = harness.opscope("study", write(tmp_path, study), *flags, status=2)
    assert "missing.onnx: no such file" in done.stderr.splitlines()[-1]
    assert done.stdout.endswith(
        "The geometric mean of 2 of the 3 cases is 1.50× slower (1.50–1.50).\n"
    )
    [table] = harness.report(profile)["study"]["tables"]
    assert table["geometric_mean"]["ratio"] == pytest.approx(1.5)
    assert table["rows"][1] == ["missing.onnx", "–", "–", "not measured"]
    assert str(tmp_path).encode() not in profile.read_bytes()


def test_preparing_is_an_event_of_its_own(model, tmp_path):
    profile = tmp_path / "p.opscope"
    builds = ("--build", "batch=static", "--build", "batch=dynamic")
    harness.opscope(
        "record", model, "--dim", "batch=1,8", *builds, "--seconds", 0.01, "-o", profile
    )
    events = "SELECT name, count(*) FROM events WHERE kind = 'range' AND duration_ns > 0 GROUP BY 1"
    occasions = ["first size", "new size", "seen size"]
    assert harness.query(profile, events) == [(f"prepare: {name}", 2 * 2 * 8) for name in occasions]
    report = harness.report(profile)
    for build, batch in zip(report["builds"], [1, 1, 8, 8], strict=True):
        assert list(build["prepare_ms"]) == occasions
        assert {op["outputs"][0]["shape"][0] for op in build["operators"]} == {batch}
    assert [entry["outputs"][0]["max_abs"] for entry in report["comparisons"]] == [0, 0]
    counted = all("instructions" in op["figures"] for op in report["builds"][0]["operators"])
    told = harness.opscope("compare", profile, "-v").stdout.count("Hardware counters were not read")
    assert told == (not counted)


TWO = {"builds": ["a:default", "b:default"], "models": "zoo:reshape_chain"}


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ("{", "is not valid JSON"),
        ("[]", "an object in braces"),
        ("[" * 300 + "]" * 300, "deeper than the limit of 256"),
        ('{"title": "a", "title": "b"}', "the key 'title' twice"),
        (TWO | {"model": "x"}, "did you mean 'models'"),
        (TWO | {"full": {"second": 1}}, "did you mean 'seconds'"),
        (TWO | {"models": []}, "names no model"),
        (TWO | {"models": [{}]}, "'models' must hold text"),
        (TWO | {"builds": "default"}, "two builds"),
        (TWO | {"pairs": [["a", "c"]]}, "'pairs' names 'c'"),
        (TWO | {"seconds": "long"}, "'seconds' must be a number"),
        (TWO | {"train": "yes"}, "'train' must be true, false, or settings"),
        (TWO | {"epoch": -1}, "'epoch' must be a number"),
        (TWO | {"for": {"a": 1}}, "'for' must be"),
        (TWO | {"for": {name: list(range(50)) for name in "abc"}}, "limit of 10000"),
        (TWO | {"tables": [{}, {"cases": [{"builds": []}]}]}, "table 2: case 1: the key 'builds'"),
    ],
)
def test_mistakes_are_explained(study, cause, tmp_path):
    message = harness.error_of("study", write(tmp_path, study), "-o", tmp_path / "p")
    assert "study.json" in message
    assert cause in message


def test_what_was_not_measured_is_not_called_no_effect(tmp_path):
    study = TWO | {"models": ["op:Neg", "op:Abs"], "shapes": "4", "operator": "Neg", "label": "x"}
    profile = tmp_path / "p.opscope"
    harness.opscope("study", write(tmp_path, study), "--seconds", 0.01, "-o", profile)
    [table] = harness.report(profile)["study"]["tables"]
    assert table["rows"][1] == ["op:Abs x", "–", "–", "not measured"]
    assert "not measured in 1 of 2 cases" in table["conclusion"]
    assert "no effect" not in table["conclusion"]


def test_a_training_table_gives_throughput_epochs_and_memory(model, tmp_path):
    study = TWO | {"models": model.name, "dims": "batch=4", "seconds": 0.01, "epoch": 10**7}
    profile = tmp_path / "p.opscope"
    harness.opscope(
        "study", write(tmp_path, study | {"train": {"optimizer": "lamb"}}), "-o", profile
    )
    report = harness.report(profile)
    assert report["cases"][0]["train"] is True
    assert b"lamb" in profile.read_bytes()
    table = report["study"]["tables"][1]
    assert table["header"][2:] == ["samples a second", "time per epoch", "peak memory"]
    [comparison] = report["comparisons"]
    for row, side in zip(table["rows"], ("baseline_ms", "candidate_ms"), strict=True):
        rate = 4000 / comparison[side]
        assert float(row[2]) == pytest.approx(rate, abs=0.5)
        number, unit = row[3].split()
        assert int(float(number)) == pytest.approx(
            10**7 / rate / {"s": 1, "min": 60, "h": 3600}[unit], abs=1
        )
        assert row[4].endswith("MiB")


def test_a_recipe_lies_beside_the_study(model, tmp_path):
    (tmp_path / "recipe.json").write_text('["quant@first=dynamic"]')
    builds = ["a:quant=dynamic", "b:recipe=recipe.json"]
    study = write(tmp_path, {"title": "T", "builds": builds, "models": model.name, "seconds": 0.01})
    harness.opscope("study", study, "-o", tmp_path / "p.opscope", cwd="/")
    everywhere, by_recipe = (b["options"] for b in harness.report(tmp_path / "p.opscope")["builds"])
    assert everywhere["weight-bits"] in ("7", "8")
    assert "quant@first=dynamic" in by_recipe.values()
