"""A gate passes only on evidence, and a headline says what its figures rest on."""

import harness
import numpy as np
import onnx
import pytest
from onnx import helper

node = helper.make_node


def record(profile, *arguments):
    harness.opscope("record", *arguments, "--threads", 1, "--seconds", 0.05, "-o", profile)
    return profile


def layer(path, seed, before=(), after=(), width=40, **constants):
    """A product, from `x` or else the last of `before`, to `p`, which the last of `after` ends."""
    path.parent.mkdir(exist_ok=True)
    weights = np.random.default_rng(seed).normal(size=(24, width)).astype(np.float32)
    product = node(
        "MatMul", [before[-1].output[0] if before else "x", "w"], ["p" if after else "y"]
    )
    return harness.save_model(
        path, [*before, product, *after], [12, 24], constants | {"w": weights}
    )


def two_models(folder, seeds, **shape):
    first, second = (
        layer(folder / f"{n}.onnx", s, **shape) for n, s in zip("ab", seeds, strict=True)
    )
    builds = ("--build", "a:default", "--build", f"b:model={second}")
    return record(folder / "p.opscope", first, *builds)


@pytest.mark.parametrize("mask", [-1e4, -3e38, -np.inf])
@pytest.mark.parametrize("masked", [1, 35])
@pytest.mark.parametrize(("seeds", "status"), [((1, 1), 0), ((1, 2), 1)])
def test_masked_logits_hide_nothing(mask, masked, seeds, status, tmp_path):
    masks = np.where(np.arange(40) < masked, mask, 0).astype(np.float32)
    profile = two_models(tmp_path, seeds, after=[node("Add", ["p", "m"], ["y"])], m=masks)
    harness.opscope("compare", profile, "--fail-sqnr", 20, status=status)
    (output,) = harness.report(profile)["comparisons"][0]["outputs"]
    assert output["not_finite"] == output["reference_not_finite"] == 12 * masked * (mask == -np.inf)
    if status == 1:  # two unrelated normal vectors are 3 dB further apart than either is long
        assert output["sqnr_db" if mask == -np.inf else "bulk_sqnr_db"] == pytest.approx(
            -3, abs=2.5
        )


def test_outputs_of_nothing_but_nan_fail(tmp_path):
    profile = two_models(tmp_path, (1, 2), before=[node("Sqrt", ["x"], ["r"])])
    done = harness.opscope("compare", profile, "-v", "--fail-sqnr", 20, status=1)
    assert "NaN or infinite" in harness.opscope("compare", profile).stdout
    assert "480 values not finite against 480" in done.stdout
    assert "identical" not in done.stdout


def test_a_nan_in_both_leaves_the_gate_undecided(tmp_path):
    spoiled = np.where(np.arange(40) == 3, np.nan, 0).astype(np.float32)
    profile = two_models(tmp_path, (1, 1), after=[node("Add", ["p", "m"], ["y"])], m=spoiled)
    done = harness.opscope("compare", profile, "-v", "--fail-sqnr", 20, status=3)
    assert "identical where finite, 12 values not finite against 12" in done.stdout


def steady(profile, slower="0"):
    """Gives every run a time that its case's model decides, and doubles those that are `slower`."""
    time = f"""(SELECT 1000 * length(model) * (1 + ({slower})) FROM build b
                JOIN model_case c ON c.id = b.case_id WHERE b.id = build_id)"""
    harness.query(profile, f"UPDATE run SET latency_ns = {time}")
    return profile


def test_across_files_every_model_and_build_must_be_there(tmp_path):
    small, large = (layer(tmp_path / n / "net.onnx", s) for s, n in enumerate(["s", "larger"]))
    builds = ("--build", "a:default", "--build", "b:index=32")
    first = steady(record(tmp_path / "1.opscope", small, large, *builds))
    second = record(tmp_path / "2.opscope", large, small, *builds)

    def gate(other, status):
        return harness.opscope(
            "compare", first, other, "--fail-slower", "50%", "--drift", "10%", status=status
        ).stderr

    gate(steady(second), 0)
    assert [c["total"]["ratio"] for c in harness.report(first, second)["comparisons"]] == [1] * 4
    told = gate(steady(second, "model LIKE 'larger%' AND b.name = 'b'"), 1)
    assert "gate: larger/net.onnx, x 12x24: the time of 2:b against 1:b is 2.000×" in told
    lacking = steady(record(tmp_path / "3.opscope", large, *builds))
    assert "no case that clearly matches s/net.onnx" in gate(lacking, 3)
    lacking = steady(record(tmp_path / "4.opscope", small, large, *builds[:2]))
    assert "no build 'b' of s/net.onnx" in gate(lacking, 3)


def test_the_headline_says_that_builds_did_different_work(tmp_path):
    def looping(path, turns):
        def value(name, kind):
            return helper.make_tensor_value_info(name, kind, None)

        types = onnx.TensorProto
        ends = [("go", types.BOOL), ("v", types.FLOAT)]
        body = helper.make_graph(
            [node("Identity", ["go"], ["go2"]), node("Sin", ["v"], ["v2"])],
            "body",
            [value("i", types.INT64), *(value(*end) for end in ends)],
            [value(name + "2", kind) for name, kind in ends],
        )
        nodes = [node("Loop", ["n", "", "x"], ["y"], "refine", body=body)]
        return harness.save_model(path, nodes, [4, 4], {"n": np.array(turns)})

    builds = ["a:default", "b:index=32", f"c:model={looping(tmp_path / 'c.onnx', 2)}"]
    flags = [word for build in builds for word in ("--build", build)]
    profile = steady(record(tmp_path / "p.opscope", looping(tmp_path / "a.onnx", 5), *flags))
    assert [c["different_work"] for c in harness.report(profile)["comparisons"]] == [
        [],
        [{"node": "refine", "kind": "turns", "baseline": 5, "candidate": 2}],
    ]
    headline = "The builds did different work: the loop 'refine' ran 2 iterations against 5."
    for form in ("text", "markdown", "html"):
        assert harness.opscope("compare", profile, "--format", form).stdout.count(headline) == 1
    harness.opscope("compare", profile, "--fail-slower", "3%", status=3)
    harness.opscope("compare", profile, "--fail-slower", "3%", "--candidate", "b")


def test_so_does_finding_other_numbers_of_elements(tmp_path):
    def above(name, limit):
        nodes = [
            node("Greater", ["x", "limit"], ["kept"]),
            node("NonZero", ["kept"], ["places"], "find"),
            node("Cast", ["places"], ["y"], to=onnx.TensorProto.FLOAT),
        ]
        return harness.save_model(tmp_path / name, nodes, [10], {"limit": np.float32(limit)})

    np.save(tmp_path / "x.npy", np.arange(10, dtype=np.float32))
    builds = ("--build", "a:default", "--build", f"b:model={above('b.onnx', 6.5)}")
    profile = record(tmp_path / "p", above("a.onnx", 1.5), *builds, "--data", tmp_path / "x.npy")
    text = harness.opscope("compare", profile).stdout
    assert "did different work: 'find' gave 3 values against 8." in text


def test_a_report_says_what_was_generated_or_guessed(tmp_path):
    model = harness.save_model(tmp_path / "m.onnx", [node("Neg", ["x"], ["y"])], [1, "frames", 5])
    builds = ("--build", "a:default", "--build", "b:index=32")
    profile = record(tmp_path / "1.opscope", model, *builds)
    text = harness.opscope("compare", profile).stdout
    assert text.startswith("m.onnx, x 1x128x5 (guessed sizes: frames=128)\n")
    assert "against the baseline's, on generated inputs." in text
    assert "are identical, on generated inputs." in harness.opscope("compare", profile, "-v").stdout
    (case,) = harness.report(profile)["cases"]
    assert (case["generated_inputs"], case["guessed_sizes"]) == (True, {"frames": 128})

    np.save(tmp_path / "x.npy", np.ones((1, 9, 5), np.float32))
    profile = record(tmp_path / "2.opscope", model, *builds, "--data", tmp_path / "x.npy")
    text = harness.opscope("compare", profile).stdout
    assert text.startswith("m.onnx, x 1x9x5\n")
    assert "against the baseline's." in text
    assert "are identical." in harness.opscope("compare", profile, "-v").stdout
