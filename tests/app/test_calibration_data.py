"""int8 is calibrated on other data than it is judged on, or the profile says that it was not."""

import harness
import numpy as np
import pytest
from onnx import helper

INT8 = "int8:quant=signed"


@pytest.fixture
def layer(tmp_path):
    """It gives its input back, as far as the calibrated range lets it."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"], "copy")]
    return harness.save_model(
        tmp_path / "m.onnx", nodes, ["batch", 16], {"w": np.eye(16, dtype="f")}
    )


def recorded(model, *flags):
    profile = model.parent / "p.opscope"
    builds = ("--build", "f32:default", "--build", INT8)
    harness.opscope("record", model, *builds, *flags, "--seconds", 0.01, "-o", profile, "--force")
    report = harness.report(profile)
    assert "calibrated_on_judged" not in report["builds"][0]["figures"]
    return report, report["builds"][1]["figures"].get("calibrated_on_judged")


def output(model, *flags):
    done = harness.opscope("run", model, *flags, "--save", model.parent / "out", "--force")
    return harness.saved_outputs(model.parent / "out")[0], done.stderr


def test_generated_inputs_are_not_those_of_the_calibration(layer, tmp_path):
    x, _ = output(layer, "--seed", 3)
    np.save(tmp_path / "x.npy", x)
    drawn, silence = output(layer, "--seed", 3, "--build", INT8)
    own, warning = output(layer, "--data", tmp_path / "x.npy", "--build", INT8)
    assert (silence, "calibrated on the inputs of this run" in warning) == ("", True)
    # Eight batches reach further than one, so their levels are coarser.
    assert 30 < harness.sqnr(x, drawn) < harness.sqnr(x, own)

    report, on_judged = recorded(layer, "--seed", 3)
    assert on_judged is None
    sqnr = report["comparisons"][0]["outputs"][0]["sqnr_db"]
    assert sqnr == pytest.approx(harness.sqnr(x, drawn), abs=0.01)


def test_real_data_is_never_calibrated_on_noise(layer, tmp_path):
    x = np.random.default_rng(0).normal(0, 500, (4, 16)).astype("f")
    np.save(tmp_path / "x.npy", x)
    report, on_judged = recorded(layer, "--data", tmp_path / "x.npy")
    assert on_judged == 1
    assert report["comparisons"][0]["outputs"][0]["sqnr_db"] > 35


@pytest.mark.parametrize(("first", "expected"), [(3, 1), (4, None)])
def test_a_judged_sample_among_the_users_calibration_data_is_noticed(
    first, expected, layer, tmp_path
):
    x = np.random.default_rng(0).normal(size=(13, 16)).astype("f")
    np.save(tmp_path / "x.npy", x[:4])
    np.save(tmp_path / "more.npy", x[first:])
    flags = ("--data", tmp_path / "x.npy", "--calibrate", tmp_path / "more.npy")
    assert recorded(layer, *flags)[1] == expected


def labelled(layer, count, batch):
    """The last class always wins, unless a range as narrow as that of generated inputs clips it."""
    random = np.random.default_rng(count)
    x = random.uniform(0, 100, (count, 16)).astype("f")
    x[:, 15] = 200
    labels = np.where(random.random(count) < 0.5, 15, 0)
    np.save(layer.parent / "x.npy", x)
    np.save(layer.parent / "labels.npy", labels)
    flags = ("--data", layer.parent / "x.npy", "--labels", layer.parent / "labels.npy")
    report, on_judged = recorded(layer, *flags, "--dim", f"batch={batch}")
    scores = harness.query(
        layer.parent / "p.opscope", "SELECT value FROM scores ORDER BY build, sample"
    )
    return labels == 15, np.reshape(scores, (2, -1)), report["warnings"], on_judged


def test_labelled_samples_are_held_out_from_all_over_the_set(layer):
    right, scores, warnings, on_judged = labelled(layer, 58, 3)
    np.testing.assert_array_equal(scores, [np.delete(right, [15, 16, 17, 45, 46, 47])] * 2)
    assert on_judged is None
    assert any("6 of the 58 labelled samples calibrate int8" in text for text in warnings)


def test_a_few_labelled_samples_are_all_scored(layer):
    right, scores, _, on_judged = labelled(layer, 11, 2)
    np.testing.assert_array_equal(scores, [right] * 2)
    assert on_judged == 1
