"""KEY@PATTERN=VALUE, recipes, and the arithmetic of quant=dynamic and of smoothing."""

import json

import harness
import numpy as np
import pytest
from onnx import helper


def implementations(model, folder, build):
    harness.opscope(
        "record", model, "--build", build, "--seconds", 0.05, "-o", folder / "p", "--force"
    )
    operators = harness.report(folder / "p")["builds"][0]["operators"]
    return {op["name"]: op["implementation"] for op in operators if not op["conversion"]}


def test_a_rule_changes_only_its_nodes_and_the_last_one_wins(model, tmp_path):
    plain = implementations(model, tmp_path, "default")
    one = implementations(model, tmp_path, "quant@second=shifted")
    assert one["first"] == plain["first"]
    assert one["second"].startswith("int8")
    assert implementations(model, tmp_path, "quant@*=shifted,quant@#0=none") == one
    assert implementations(model, tmp_path, "quant=shifted,QUANT@ f*t = None") == one
    assert implementations(model, tmp_path, "quant@#0=none,quant@*=shifted")["first"].startswith(
        "int8"
    )


def test_fusion_and_kernels_by_node(model, tmp_path):
    plain = implementations(model, tmp_path, "default")
    assert "relu" not in plain
    apart = implementations(model, tmp_path, "fusion@relu=off")
    assert ("relu" in apart, apart["second"]) == (True, plain["second"])
    assert implementations(model, tmp_path, "fusion=off,fusion@first=on,fusion@relu=on") == plain
    mixed = implementations(model, tmp_path, "backend@second=openblas")
    assert (mixed["first"], mixed["second"].split(":")[0]) == (plain["first"], "openblas")


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_recipe_is_its_rules_in_their_place(start, tmp_path):
    model = harness.small_model(tmp_path / "m.onnx", names=("a,b=c@d", "relu", "second"))
    rules = json.dumps(["quant@*=dynamic", "quant@a,b=c@d=none"], indent=2).replace("\n", "\r\n")
    (tmp_path / "r.json").write_text(start + rules)
    found = implementations(model, tmp_path, f"recipe={tmp_path / 'r.json'}")
    assert found == implementations(model, tmp_path, "quant@second=dynamic")
    last = implementations(model, tmp_path, f"recipe={tmp_path / 'r.json'},quant@a\\,*=dynamic")
    assert last == implementations(model, tmp_path, "quant=dynamic")
    assert str(tmp_path).encode() not in (tmp_path / "p").read_bytes()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("quant@frist=signed", "no node is named 'frist'; did you mean 'first'"),
        ("threads@first=2", "the key 'threads' takes no pattern"),
        ("quant@first=int3", "quant=int3 is not valid"),
        ("quant@=signed", "names no node"),
        ("quant@first", "write KEY@PATTERN=VALUE"),
        ("backend@first=cuda", "belongs to a whole build"),
        ("runtime=onnxruntime,fusion@first=off", "has no form in an ONNX file"),
        ("smooth=2", "a strength from 0 to 1"),
        ("recipe=missing.json", "missing.json"),
    ],
)
def test_a_bad_rule_is_named(build, message, model, tmp_path):
    assert message in harness.error_of("record", model, "--build", build, "-o", tmp_path / "p")


def dense(path, weights, bias):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["p"], "dense"),
        helper.make_node("Add", ["p", "b"], ["y"]),
    ]
    return harness.save_model(
        path, nodes, ["batch", "rows", len(weights)], {"w": weights, "b": bias}
    )


@pytest.mark.parametrize("seed", range(6))
def test_dynamic_int8_is_exact_arithmetic_on_each_rows_own_levels(seed, tmp_path):
    random = np.random.default_rng(seed)
    rows, depth, columns = random.integers(3, 80, 3)
    # Both lie on their grids, with ranges that are powers of two, so that nothing is rounded.
    levels = random.integers(-127, 128, (2, rows, depth))
    levels[..., 0] = 127
    x = (levels * 2.0 ** random.integers(-20, 20, (2, rows, 1))).astype(np.float32)
    x[0, 1] = 0
    weights = random.integers(-63, 64, (depth, columns))
    weights[1] = -63
    weights = (weights * 2.0 ** random.integers(-3, 3, columns)).astype(np.float32)
    model = dense(tmp_path / "m.onnx", weights, np.zeros(columns, np.float32))
    build = (
        f"quant=dynamic,weight-bits=7,{harness.every_build()[seed % len(harness.every_build())]}"
    )
    [y] = harness.run(model, {"x": x}, tmp_path, "--build", build)
    np.testing.assert_allclose(y, x.astype(np.float64) @ weights, rtol=1e-6)


def test_a_row_that_is_not_finite_spoils_only_itself(tmp_path):
    x = np.ones((1, 3, 40), np.float32)
    x[0, 1, 7] = np.nan
    model = dense(tmp_path / "m.onnx", np.ones((40, 20), np.float32), np.ones(20, np.float32))
    [y] = harness.run(model, {"x": x}, tmp_path, "--build", "quant=dynamic")
    assert np.isnan(y[0, 1]).all()
    np.testing.assert_allclose(y[0, ::2], 41, rtol=1e-6)


@pytest.mark.parametrize("quant", ["shifted", "signed", "dynamic"])
def test_smoothing_saves_a_layer_from_outliers(quant, tmp_path):
    random = np.random.default_rng(0)
    gains = np.where(np.arange(64) % 16 == 0, 60, 1)
    x = (random.normal(size=(4, 32, 64)) * gains).astype(np.float32)
    weights = (random.normal(size=(64, 48)) / gains[:, None]).astype(np.float32)
    model = dense(tmp_path / "m.onnx", weights, np.zeros(48, np.float32))
    plain, smoothed = (
        harness.sqnr(
            x @ weights,
            harness.run(model, {"x": x}, tmp_path, "--build", f"quant={quant},smooth={smooth}")[0],
        )
        for smooth in ("off", 0.5)
    )
    assert plain < 20
    assert smoothed > 33


def test_a_layers_sensitivity_is_what_it_alone_does_to_the_output(model, tmp_path):
    inputs = {"x": np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)}
    [expected] = harness.oracle(model, inputs)
    alone = {
        name: harness.sqnr(
            expected, harness.run(model, inputs, tmp_path, "--build", f"quant@{name}=shifted")[0]
        )
        for name in ("first", "second")
    }
    flags = ("--data", tmp_path / "inputs.npz", "--build", "quant=shifted")
    harness.opscope("record", model, *flags, "--seconds", 3, "-o", tmp_path / "p")
    operators = harness.report(tmp_path / "p")["builds"][0]["operators"]
    found = {op["name"]: op["figures"]["alone_db"] for op in operators if not op["conversion"]}
    assert found == pytest.approx(alone, abs=0.01)
