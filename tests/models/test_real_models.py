"""Models as people have them, against ONNX Runtime. Run by `./dev test models`."""

import harness
import numpy as np
import pytest
import real_models
from harness import images, opscope, report, text_inputs
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def tokens(count):
    return RANDOM.integers(0, 50000, (1, count))


def cached_text():
    past = {f"past_{i}": floats(1, 12, 20, 64) for i in range(12)}
    return {"input_ids": tokens(3), "attention_mask": np.ones((1, 23), np.int64), **past}


def scene():
    """Flat patches of colour. On noise, ONNX Runtime's own DETR varies by 6e-5 with its options."""
    return {"images": floats(1, 3, 4, 4).repeat(56, axis=2).repeat(56, axis=3)}


MODELS = {
    "minilm": (real_models.minilm, text_inputs(2, 128)),
    "bert": (real_models.bert, text_inputs(2, 45)),
    "resnet50": (lambda: real_models.vision("resnet50"), images(2)),
    "resnet50_script": (lambda: real_models.vision("resnet50", dynamo=False), images(1)),
    "mobilenet_v2": (lambda: real_models.vision("mobilenet_v2"), images(3)),
    "mobilenet_v3": (lambda: real_models.vision("mobilenet_v3_small"), images(1)),
    "distilgpt2": (real_models.distilgpt2, cached_text()),
    "vit": (real_models.vit, images(1)),
    "whisper": (real_models.whisper, {"features": floats(1, 80, 3000) / 2, "input_ids": tokens(4)}),
    "detr": (real_models.detr, scene()),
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


@pytest.mark.parametrize("seed", [0, 1])
def test_mask_rcnn_finds_the_same_boxes(seed, tmp_path):
    model = real_models.mask_rcnn()
    inputs = {"image": np.random.default_rng(seed).uniform(size=(3, 224, 224)).astype(np.float32)}
    expected = harness.oracle(model, inputs)
    assert len(expected[0]) > 5
    for build in harness.every_build():
        outputs = harness.run(model, inputs, tmp_path, "--build", build)
        error = harness.relative_error(outputs, expected)
        print(f"mask_rcnn {build}: {error:.1e} over {len(expected[0])} boxes")
        assert error < 1e-3, build


def test_a_file_from_the_transformer_optimiser(tmp_path):
    fused = optimizer.optimize_model(str(real_models.minilm()), "bert", 12, 384, opt_level=0)
    counts = fused.get_fused_operator_statistics()
    assert counts["SkipLayerNormalization"] > 0
    assert counts["Attention"] > 0
    fused.save_model_to_file(str(tmp_path / "fused.onnx"))
    inputs = text_inputs(2, 40)
    expected = harness.oracle(real_models.minilm(), inputs)
    outputs = harness.run(tmp_path / "fused.onnx", inputs, tmp_path)
    assert harness.relative_error(outputs, expected) < 1e-4


def test_a_dynamically_quantized_file_is_as_accurate_as_in_onnx_runtime(tmp_path):
    model = tmp_path / "int8.onnx"
    quantization.quantize_dynamic(real_models.minilm(), model, per_channel=True, reduce_range=True)
    inputs = text_inputs(2, 40)
    real = harness.oracle(real_models.minilm(), inputs)[0]
    theirs = harness.sqnr(real, harness.oracle(model, inputs)[0])
    ours = harness.sqnr(real, harness.run(model, inputs, tmp_path)[0])
    print(f"int8 minilm: {ours:.1f} dB, and {theirs:.1f} dB in ONNX Runtime")
    assert abs(ours - theirs) < 1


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
