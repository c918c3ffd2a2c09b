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
        assert_kept(harness.report(profile), then)
