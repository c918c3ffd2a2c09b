"""ONNX's own backend cases, at both index widths and on both back ends."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnx_cases
import pytest
from harness import backends, opscope, saved_values

CASES = {case.name: case for case in sorted(onnx_cases.folder().glob("*/*"))}
BUILDS = ["index=64", f"index=32,backend={backends()[-1]}"]


def read_exceptions():
    """Each name stands under a comment that gives the reason."""
    lines = Path(__file__).with_name("exceptions.txt").read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}


EXCEPTIONS = read_exceptions()


def assert_same(actual, expected, rtol=1e-3, atol=1e-7):
    if expected is None or isinstance(expected, list):
        assert type(actual) is type(expected)
        for pair in zip(actual or [], expected or [], strict=True):
            assert_same(*pair, rtol, atol)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "Obiu":
        np.testing.assert_array_equal(actual, expected)
    else:  # with the tolerances of ONNX's own runner
        wide = [array.astype(np.float64) for array in (actual, expected)]
        rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
        np.testing.assert_allclose(*wide, rtol=rtol, atol=atol)


def check(case, folder, builds=BUILDS):
    outputs = onnx.load(case / "model.onnx").graph.output
    data = case / "test_data_set_0"
    flags = ["--data", data] if (data / "input_0.pb").exists() else []
    own = json.loads((case / "data.json").read_text()) if (case / "data.json").exists() else {}
    for build in builds:
        opscope("run", case / "model.onnx", *flags, "--build", build, "--save", folder / build)
        assert_same(saved_values(folder / build, outputs), saved_values(data, outputs), **own)


@pytest.mark.parametrize("name", [name for name in CASES if name not in EXCEPTIONS])
def test_case(name, tmp_path):
    check(CASES[name], tmp_path)


@pytest.mark.parametrize("name", sorted(EXCEPTIONS))
def test_an_exception_is_still_needed(name, tmp_path):
    case = CASES[name]
    with pytest.raises(AssertionError):
        check(case, tmp_path)


def test_the_table_holds_the_default_domain_with_every_attribute():
    table = opscope("info", "--operators").stdout.split("## ")[1]
    rows = dict(re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", table, re.MULTILINE))
    versions = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            versions.setdefault(schema.name, {})[schema.since_version] = set(schema.attributes)
    assert set(versions) - set(rows) == {"ImageDecoder"}
    for name in set(versions) & set(rows):
        oldest = max([version for version in versions[name] if version <= 6], default=0)
        wanted = [names for version, names in versions[name].items() if version >= oldest]
        assert set().union(*wanted) - {"consumed_inputs"} <= set(rows[name].split()), name


def test_the_manual_lists_the_table():
    page = Path(__file__).parents[2] / "docs/operators.md"
    assert page.read_text() == opscope("info", "--operators").stdout
