"""Models as people have them, against ONNX Runtime. Run by `./dev test models`."""

import harness
import pytest
import real_models
from harness import images, opscope, report, text_inputs

MODELS = {
    "minilm": (real_models.minilm, text_inputs(2, 128)),
    "bert": (real_models.bert, text_inputs(2, 45)),
    "resnet50": (lambda: real_models.vision("resnet50"), images(2)),
    "resnet50_script": (lambda: real_models.vision("resnet50", dynamo=False), images(1)),
    "mobilenet_v2": (lambda: real_models.vision("mobilenet_v2"), images(3)),
    "mobilenet_v3": (lambda: real_models.vision("mobilenet_v3_small"), images(1)),
}


@pytest.mark.parametrize("name", MODELS)
def test_outputs_match_onnx_runtime(name, tmp_path):
    make, inputs = MODELS[name]
    model = make()
    expected = harness.oracle(model, inputs)
    for build in [*harness.every_build(), "fusion=off"]:
        outputs = harness.run(model, inputs, tmp_path, "--build", build)
        error = harness.relative_error(outputs, expected)
        print(f"{name} {build}: {error:.1e}")
        assert error < 1e-4, build


@pytest.mark.parametrize("name", ["minilm", "resnet50"])
def test_records_compares_and_opens(name, tmp_path):
    builds = [*harness.every_build(), "signed:quant=signed", "shifted:quant=shifted"]
    flags = [word for build in builds for word in ("--build", build)]
    opscope("record", MODELS[name][0](), *flags, "--seconds", 1, "-o", tmp_path / "p")
    result = report(tmp_path / "p")
    assert len(result["comparisons"]) == len(builds) - 1
    for comparison in result["comparisons"]:
        assert all(op["matched_by"] == "source" for op in comparison["ops"])
    for build in result["builds"][-2:]:
        error = build["outputs_against_f32"][0]
        print(name, build["name"], error)
        assert error["max_abs"] > 0
        assert error["cosine"] > 0.8
    opscope("view", tmp_path / "p", "--screenshot", tmp_path / "window.png")
    assert (tmp_path / "window.png").stat().st_size > 20_000
