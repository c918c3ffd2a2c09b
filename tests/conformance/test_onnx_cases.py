"""ONNX's own test cases, for every case that uses only operators which the engine has."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import every_build, opscope, saved_outputs

DATA = Path(onnx.__file__).parent / "backend/test/data"
OPERATORS = set(json.loads(opscope("info", "--format", "json").stdout)["operators"])


def read_refusals():
    lines = Path(__file__).with_name("refused.txt").read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if not line.startswith("#"))


def is_covered(case):
    graph = onnx.load(case / "model.onnx").graph
    if not all(node.op_type in OPERATORS and not node.domain for node in graph.node):
        return False
    types = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    types += [a.i for node in graph.node for a in node.attribute if a.name == "to"]
    return set(types) <= {1, 2, 3, 4, 5, 6, 7, 9, 11, 12, 13}


REFUSALS = read_refusals()
CASES = {
    case.name: case
    for suite in ("node", "pytorch-converted", "pytorch-operator", "simple")
    for case in sorted((DATA / suite).iterdir())
    if is_covered(case)
}
BUILDS = every_build()


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    data = CASES[name] / "test_data_set_0"
    flags = ["--data", data] if (data / "input_0.pb").exists() else []
    command = ["run", CASES[name] / "model.onnx", *flags, "--save", tmp_path, "--force"]
    if name in REFUSALS:
        assert REFUSALS[name] in opscope(*command, status=2).stderr
        return
    for build in BUILDS:
        opscope(*command, "--build", build)
        for actual, expected in zip(saved_outputs(tmp_path), saved_outputs(data), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            # These are the tolerances of ONNX's own runner.
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, err_msg=build)


def test_the_list_of_refusals_is_current():
    assert set(REFUSALS) <= set(CASES)


def test_every_operator_has_a_case_that_passes():
    passing = (case for name, case in CASES.items() if name not in REFUSALS)
    tried = {node.op_type for case in passing for node in onnx.load(case / "model.onnx").graph.node}
    assert tried == OPERATORS
