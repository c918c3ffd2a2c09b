"""Each built-in study, at its fewest trials, through to its tables and its window."""

import harness
import pytest

NAMES = [line.split()[0] for line in harness.opscope("study").stdout.splitlines()]


@pytest.mark.parametrize("name", NAMES)
def test_it_runs_and_opens(name, tmp_path):
    profile = tmp_path / "study.opscope"
    text = harness.opscope("study", name, "--seconds", 0.01, "-o", profile).stdout
    report = harness.report(profile)
    tables = report["study"]["tables"]
    assert {case for table in tables for case in table["cases"]} == {
        c["id"] for c in report["cases"]
    }
    assert all(table["conclusion"] in text for table in tables)
    assert all(build["trials"] == 8 for build in report["builds"])
    if name == "decoding":
        for case in report["cases"]:
            pairs = [pair for pair in report["comparisons"] if pair["case"] == case["id"]]
            int8, int4 = (min(output["sqnr_db"] for output in pair["outputs"]) for pair in pairs)
            assert int8 > int4 + 18 > 18  # four more bits give 24 dB
    elif name != "shifted-quantization":  # no other study's builds differ in more than rounding
        outputs = [output for entry in report["comparisons"] for output in entry["outputs"]]
        assert all(output["max_abs"] == 0 or output["sqnr_db"] > 66 for output in outputs)
    picture = tmp_path / "window.png"
    harness.opscope("view", profile, "--screenshot", picture, env={"QT_QPA_PLATFORM": "offscreen"})
    assert picture.read_bytes().startswith(b"\x89PNG")
