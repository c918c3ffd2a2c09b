"""`run --generate` on tiny models of every export style, against ONNX Runtime."""

import json
import re

import harness
import language
import numpy as np
import onnx
import pytest
from harness import error_of, opscope
from onnx import numpy_helper

STYLES = {
    "grouped": ("grouped", {}),
    "grouped and packed": ("grouped", {"packed": True, "softcap": 2.0, "scale": 0.4}),
    "grouped in a window": ("grouped", {"local_window_size": 5, "rotary_interleaved": 1}),
    "grouped, with its defaults written": ("grouped", {"smooth_softmax": -1, "qk_output": 0}),
    "grouped with sinks": ("grouped", {"sinks": True}),
    "opset 23, causal": ("standard", {"is_causal": 1, "softcap": 3.0}),
    "opset 23, masked": ("standard", {}),
    "opset 23 after Concat": ("joined", {}),
    "opset 24": ("scattered", {}),
    "spelled out": ("spelled", {}),
    "with position_ids": ("positioned", {"softcap": 2.0}),
    "with rotary embedding": ("positioned", {"rotary": True}),
    "with its operator": ("standard", {"is_causal": 1, "rotary_operator": True}),
    "with a relative bias": ("spelled", {"relative": True}),
    "with a window": ("spelled", {"window": 6}),
    "merged": ("spelled", {"files": "merged"}),
    "merged, causal": ("standard", {"files": "merged", "is_causal": 1, "counted": True}),
    "two files": ("positioned", {"files": "pair"}),
    "encoder, merged": ("spelled", {"files": "merged", "has_encoder": True, "relative": True}),
    "encoder, two files": ("spelled", {"files": "pair", "has_encoder": True}),
}


def prompt_of(batch, tokens):
    return {"input_ids": np.random.default_rng(1).integers(0, language.VOCABULARY, (batch, tokens))}


def exported(folder, name):
    style, settings = STYLES[name]
    return language.export(folder / "model", style, **settings)


@pytest.mark.parametrize("name", STYLES)
def test_each_style_gives_onnxruntimes_tokens(tmp_path, name):
    model = exported(tmp_path, name)
    language.check_against_onnxruntime(model, prompt_of(1, 29), 64, tmp_path, "--threads", 1)
    language.check_against_onnxruntime(model, prompt_of(3, 7), 5, tmp_path, "--threads", 4)


@pytest.mark.parametrize("name", ["grouped", "with a relative bias", "encoder, merged"])
@pytest.mark.parametrize(("tokens", "count"), [(1, 1), (1, 2), (1, 3), (70, 1), (64, 2)])
def test_the_least_prompts_and_counts(tmp_path, name, tokens, count):
    model = exported(tmp_path, name)
    language.check_against_onnxruntime(model, prompt_of(1, tokens), count, tmp_path)


def recorded_rows(model, folder, *flags):
    flags += ("--generate", 2, "--seconds", 0.1, "--threads", 1)
    opscope("record", model, *flags, "-o", folder / "p.opscope", "--force")
    return harness.query(folder / "p.opscope", "SELECT implementation, name, flops FROM operators")


@pytest.mark.parametrize("name", [name for name in STYLES if not name.startswith("encoder")])
def test_a_long_prompt_gives_the_same_in_pieces_as_whole(tmp_path, name):
    model = exported(tmp_path, name)
    language.check_against_onnxruntime(model, prompt_of(2, 1027), 3, tmp_path)


@pytest.mark.parametrize("name", [name for name in STYLES if not name.startswith("encoder")])
def test_causal_operators_in_one_graph_get_pieces(tmp_path, name):
    recorded_rows(exported(tmp_path, name), tmp_path, "--prompt-tokens", 513)
    statement = "SELECT outputs FROM operators WHERE name LIKE '%layers.0/gate'"
    shapes = {
        tuple(json.loads(row[0])[0]["shape"])
        for row in harness.query(tmp_path / "p.opscope", statement)
    }
    causal = name.startswith("grouped") or name in (
        "opset 23, causal",
        "opset 24",
        "with its operator",
    )
    assert shapes == {(1, 257 if causal else 513, 96), (1, 1, 96)}


def test_layers_are_blamed_also_where_only_one_build_reads_pieces(tmp_path):
    masked = language.export(tmp_path / "masked", "standard")
    builds = ("--build", "default", "--build", f"model={masked},quant=int4")
    recorded_rows(exported(tmp_path, "opset 23, causal"), tmp_path, "--prompt-tokens", 600, *builds)
    blamed = opscope("compare", tmp_path / "p.opscope").stdout.split("the most error:")[1]
    names = re.findall(r"(\S+)\s+\([\d.]+\s+dB\)", blamed)
    assert [name.startswith(("layers.", "MatMul")) for name in names] == [True] * 3


def test_the_work_of_all_pieces_is_counted(tmp_path):
    rows = recorded_rows(exported(tmp_path, "grouped"), tmp_path, "--prompt-tokens", 1024)
    prefill = {name: flops for _, name, flops in sorted(rows, key=lambda row: row[2])}
    assert prefill["layers.0/q"] == 2 * 1024 * language.WIDTH**2
    attention = max(flops for kernel, _, flops in rows if kernel == "simd:cached_attention")
    assert attention == 4 * language.WIDTH * 1024 * 1025 / 2


@pytest.mark.parametrize("name", ["with rotary embedding", "with its operator"])
@pytest.mark.parametrize("build", ["default", "quant=int4"])
def test_rotary_embedding_and_the_gate_are_fused(tmp_path, name, build):
    model = exported(tmp_path, name)

    def rotations_and_gates(keys):
        rows = recorded_rows(model, tmp_path, "--build", keys)
        return (
            sum(kernel == "loop:rotary" for kernel, _, _ in rows),
            sum("broadcast" in kernel and flops in (96, 128 * 96) for kernel, _, flops in rows),
        )

    assert rotations_and_gates(build) == (2 * 2 * language.LAYERS, 0)
    rotations, gates = rotations_and_gates("fusion=off")
    assert rotations == 0 < gates


@pytest.mark.parametrize("build", ["fusion=off", "backend=openblas", "index=32", "reshape=copy"])
def test_other_builds_generate_alike(tmp_path, build):
    model = exported(tmp_path, "with a relative bias")
    language.check_against_onnxruntime(model, prompt_of(2, 9), 8, tmp_path, "--build", build)


@pytest.mark.parametrize("name", [name for name in STYLES if name.startswith("grouped")])
@pytest.mark.parametrize(("tokens", "past"), [(6, 0), (1, 9), (4, 9)])
def test_grouped_attention_is_an_ordinary_operator_too(tmp_path, name, tokens, past):
    model = exported(tmp_path, name) / "model.onnx"
    batch = 1 if tokens > 1 and past else 2
    random = np.random.default_rng(2)
    inputs = prompt_of(batch, tokens) | {
        "attention_mask": np.ones((batch, past + tokens), np.int64)
    }
    for layer in range(language.LAYERS):
        for cache in language.cache_names(layer)[0]:
            inputs[cache] = random.normal(size=(batch, language.GROUPS, past, 16)).astype("f4")
    expected = harness.oracle(model, inputs)
    assert harness.relative_error(harness.run(model, inputs, tmp_path), expected) < 1e-5


def in_blocks(folder, bits, level):
    """Gives the model's layers seeded codes, as MatMulNBits."""
    model = onnx.load(folder / "model.onnx")
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    random = np.random.default_rng(3)
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.name.startswith("layers"):
            name = node.input[1]
            depth, columns = weights[name].dims
            codes = random.integers(0, 256, (columns, depth // 32, 4 * bits), np.uint8)
            scales = random.uniform(-0.4, 0.4, (columns, depth // 32)).astype("f4") / 2**bits
            weights[name].CopyFrom(numpy_helper.from_array(codes, name))
            model.graph.initializer.append(numpy_helper.from_array(scales, name + ".scales"))
            inputs = [*node.input, name + ".scales"]
            sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
            node.CopyFrom(
                onnx.helper.make_node(
                    "MatMulNBits", inputs, node.output, node.name,
                    domain="com.microsoft", accuracy_level=level, **sizes,
                )
            )  # fmt: skip
    onnx.save(model, folder / "model.onnx")
    return folder


@pytest.mark.parametrize("bits", [4, 8])
def test_weights_in_blocks(tmp_path, bits):
    prompt = prompt_of(1, 20)
    model = in_blocks(exported(tmp_path, "grouped"), bits, level=0)
    language.check_against_onnxruntime(model, prompt, 16, tmp_path)
    model = in_blocks(exported(tmp_path, "grouped"), bits, level=4)
    tokens, logits = harness.run(model, prompt, tmp_path, "--generate", 64)
    _, expected = language.generate(model, prompt, 64, forced=tokens)
    assert language.divergence(expected, logits).mean() < 0.01


@pytest.mark.parametrize(("quant", "bits"), [("int8-weights", 8), ("int4", 4)])
def test_quant_rounds_each_block_to_its_largest_weight(tmp_path, quant, bits):
    model = exported(tmp_path, "grouped")
    prompt = prompt_of(1, 20)
    flags = ("--generate", 24, "--build", f"quant@layers*={quant}")
    tokens, logits = harness.run(model, prompt, tmp_path, *flags)
    _, unchanged = language.generate(model, prompt, 24, forced=tokens)

    rounded = onnx.load(model / "model.onnx")
    for tensor in rounded.graph.initializer:
        if tensor.name.startswith("layers") and len(tensor.dims) == 2:
            blocks = numpy_helper.to_array(tensor).reshape(-1, 32, tensor.dims[1])
            extremes = np.take_along_axis(blocks, abs(blocks).argmax(1, keepdims=True), 1)
            scales = extremes / -(2 ** (bits - 1))
            levels = np.minimum(np.floor(blocks / scales + 0.5), 2 ** (bits - 1) - 1)
            values = (levels * scales).reshape(tuple(tensor.dims))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    onnx.save(rounded, model / "model.onnx")
    _, expected = language.generate(model, prompt, 24, forced=tokens)
    # int4 rounds its data too, which adds far less than rounding its weights did.
    assert abs(logits - expected).mean() < abs(logits - unchanged).mean() / (
        10 if bits == 4 else 100
    )


def test_a_folder_is_read_as_each_exporter_lays_it_out(tmp_path):
    model = exported(tmp_path, "encoder, merged")
    prompt = prompt_of(1, 5)
    _, expected = language.generate(model, prompt, 4)
    (model / "onnx").mkdir()
    for path in model.glob("*.onnx"):
        path.rename(model / "onnx" / path.name.replace(".onnx", "_q4.onnx"))
    (model / "config.json").write_bytes(b"\xef\xbb\xbf" + (model / "config.json").read_bytes())
    for name in (model, model / "onnx/decoder_model_merged_q4.onnx"):
        logits = harness.run(name, prompt, tmp_path, "--generate", 4)[1]
        assert harness.relative_error([logits], [expected]) < 1e-4


def test_what_cannot_be_generated_is_refused_by_its_cause(tmp_path):
    def refusal(model, *flags, **data):
        if data:
            np.savez(tmp_path / "data.npz", **data)
            flags += ("--data", tmp_path / "data.npz")
        return error_of("run", model, "--generate", 8, "--save", tmp_path / "out", *flags)

    model = exported(tmp_path, "grouped")
    ids = np.array([[1, 2, 3]])
    assert "has no input 'input_ids'" in refusal("zoo:a3c")
    assert "export it with its past" in refusal("zoo:bert_tiny")
    assert "1200 positions" in refusal(model, "--prompt-tokens", 1195)
    learned = language.export(tmp_path / "learned", "positioned")
    assert "need 1202 positions" in refusal(learned, "--prompt-tokens", 1195)
    assert "need 1307 positions" in refusal(learned, "--prompt-tokens", 1300)
    assert "hides padding" in refusal(model, input_ids=ids, attention_mask=ids - 1)
    assert "'pixels'" in refusal(model, input_ids=ids, pixels=ids)
    assert "must be integers" in refusal(model, input_ids=ids * 0.5)
    assert "out of range" in refusal(model, input_ids=ids * 1000)
    assert "calibrated" in refusal(model, "--build", "quant=shifted")
    assert "mode=eager" in refusal(model, "--build", "mode=eager")
    assert "--dim height" in refusal(model, "--dim", "height=3")
    assert "reads the cache" in refusal(language.export(tmp_path / "odd", "reversed"))

    (model / "genai_config.json").write_text('{"model": {"decoder": ')
    assert "genai_config.json: is not a JSON object" in refusal(model)
    (model / "genai_config.json").write_text(
        json.dumps({"model": {"decoder": {"filename": "../x"}}})
    )
    assert "a file in that folder" in refusal(model)
    assert "add --generate" in error_of("run", model, "--save", tmp_path / "out")
    pair = language.export(tmp_path / "pair", "spelled", "merged", has_encoder=True)
    (pair / "config.json").unlink()
    assert "decoder_start_token_id" in refusal(pair)
    (pair / "encoder_model.onnx").unlink()
    assert "no encoder_model.onnx" in refusal(pair)
    assert not (tmp_path / "out").exists()


def test_the_zoos_decoder_is_a_file_that_onnxruntime_generates_with(tmp_path):
    (tmp_path / "zoo").mkdir()
    opscope("zoo", "decoder_tiny", "-o", tmp_path / "zoo/model.onnx")
    prompt = prompt_of(1, 40)
    tokens, logits = harness.run("zoo:decoder_tiny", prompt, tmp_path, "--generate", 32)
    expected_tokens, expected = language.generate(tmp_path / "zoo", prompt, 32)
    np.testing.assert_array_equal(tokens, expected_tokens)
    assert harness.relative_error([logits], [expected]) < 1e-4
