"""A profile of each released format version, and the report that its release gave."""

import json
import shutil
from pathlib import Path

import harness
import pytest

RELEASED = Path(__file__).with_name("released")


def assert_kept(now, then):
    """Later releases may add fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_kept(*pair)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then)


def test_every_version_opens_whole(tmp_path):
    newest = json.loads(harness.opscope("info", "--format", "json").stdout)["profile_format"]
    for version in range(1, newest + 1):
        profile = shutil.copy(RELEASED / f"version{version}.opscope", tmp_path)
        then = json.loads((RELEASED / f"version{version}.json").read_text())
        for comparison in then["comparisons"] if version < 4 else []:
            for score in comparison.get("scores", []):
                # These releases gave 0 to 0 where all samples agree. This is Bonett and Price's.
                assert score["low"] == score["high"] == 0
                half = 1.959964 * 2**0.5 / (score["samples"] + 2)
                score.update(low=-half, high=half)
        assert_kept(harness.report(profile), then)


def test_the_work_of_a_gpu_opens_whole(tmp_path):
    """Recorded on the tests' double, so its times mean nothing."""
    profile = shutil.copy(RELEASED / "version3-gpu.opscope", tmp_path)
    assert_kept(harness.report(profile), json.loads((RELEASED / "version3-gpu.json").read_text()))
    harness.opscope("export", profile, "-o", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    launched = [event for event in events if event.get("flow_in")]
    assert len(launched) == 16 * 9
    assert sum("grid" in event["args"]["details"] for event in launched) == 16 * 5
