"""Symbols and .params files: every version and layout, the inputs, and damaged or hostile files."""

import json
import struct

import harness
import numpy as np
import pytest
from symbols import (
    MAGIC,
    Draw,
    Model,
    assert_close,
    command,
    floats,
    params_file,
    record,
    single,
    sparse_record,
)

X = Draw()(2, 4)
W = np.array([[0, 0, 0, 0], [1, 0, 2, 0], [0, 3, 0, 4]], np.float32)


@pytest.fixture
def dense(tmp_path):
    """A dense layer whose weights are named w0, with no .params file yet."""
    symbol = single("FullyConnected", X, weights=[W], num_hidden=3, no_bias=True).save(tmp_path)
    (tmp_path / "m-0000.params").unlink()
    return symbol


def save(symbol, name="m-0000.params", **records):
    (symbol.parent / name).write_bytes(params_file(records))
    return symbol.parent / name


def run(symbol):
    return harness.run(symbol, {"x0": X}, symbol.parent)


def error_of(symbol):
    return harness.error_of(*command(symbol, "--shape", "2x4"))


ROW_SPARSE = sparse_record(W.shape, W[1:], np.array([1, 2]))
CSR = sparse_record(W.shape, floats(1, 2, 3, 4), np.array([0, 0, 2, 4]), np.array([0, 2, 1, 3]))
RECORDS = {layout: record(W, layout) for layout in ("legacy", "v1", "v2", "v3")}
RECORDS |= {dtype: record(W.astype(dtype)) for dtype in ("float16", "float64")}
RECORDS |= {"row_sparse": ROW_SPARSE, "csr": CSR}


@pytest.mark.parametrize("layout", RECORDS)
def test_every_layout_of_params(layout, dense):
    empty = {
        "legacy": struct.pack("<I", 0),
        "v1": struct.pack("<Ii", MAGIC["v1"], 0),
        "v2": struct.pack("<Iii", MAGIC["v2"], 0, 0),
        "v3": struct.pack("<Iii", MAGIC["v3"], 0, -1),
    }
    save(dense, **empty, scalar=record(np.array(1, np.float32), "v3"), w0=RECORDS[layout])
    assert_close(run(dense), [X @ W.T])


def test_params_in_the_zip_form_of_mxnet_2(dense):
    with (dense.parent / "m-0000.params").open("wb") as file:
        np.savez(file, **{"arg:w0": W})
    assert_close(run(dense), [X @ W.T])


def test_the_newest_epoch_is_taken_unless_one_is_named(dense):
    save(dense, "m.params", w0=record(W))
    save(dense, "m-other-0099.params", w0=record(W * 5))
    assert_close(run(dense), [X @ W.T])
    older = save(dense, "m-9999.params", w0=record(W * 2))
    save(dense, "m-10000.params", w0=record(W * 3))
    assert_close(run(dense), [X @ W.T * 3])
    assert_close(run(older), [X @ W.T * 2])


def test_params_without_a_symbol(dense):
    message = error_of(save(dense, "lone-0001.params", w0=record(W)))
    assert "lone-symbol.json" in message


def test_weights_are_seeded_with_a_warning(dense):
    assert "weights are seeded" in harness.opscope(*command(dense, "--shape", "2x4")).stderr
    first = run(dense)
    assert first[0].shape == (2, 3)
    assert_close(run(dense), first, tolerance=0)
    save(dense, w0=record(W))
    assert "seeded" not in harness.opscope(*command(dense, "--shape", "2x4")).stderr


def test_weights_that_the_params_lack_are_named(tmp_path):
    symbol = single("FullyConnected", X, weights=[W, W[:, 0]], num_hidden=3).save(tmp_path)
    save(symbol, w0=record(W))
    assert "'w1'" in harness.opscope(*command(symbol, "--shape", "2x4")).stderr
    save(symbol, other=record(W))
    assert "none of its weights" in error_of(symbol)


def test_a_shape_that_does_not_fit_the_weights(dense):
    save(dense, w0=record(W))
    message = harness.error_of(*command(dense, "--shape", "2x5"))
    assert all(part in message for part in ("'it'", "'w0'", "3x4", "--shape"))


def test_a_file_of_version_0_8(tmp_path):
    """Attributes in two places, bare annotations, two-number entries and old names."""
    nodes = [{"op": "null", "name": name, "param": {}, "inputs": []} for name in ("x0", "g", "b")]
    nodes += [
        {
            "op": "BatchNorm",
            "name": "bn",
            "param": {"eps": "9", "fix_gamma": "False"},
            "attr": {"eps": "1", "ctx_group": "a", "gamma_lr_mult": "2"},
            "inputs": [[0, 0], [1, 0], [2, 0]],
            "backward_source_id": -1,
        },
        {"op": "null", "name": "label", "inputs": []},
        {"op": "Softmax", "name": "out", "inputs": [[3, 0], [4, 0]]},
        {"op": "argmax", "name": "best", "param": {"axis": "-1"}, "inputs": [[0, 0]]},
    ]
    symbol = tmp_path / "m-symbol.json"
    symbol.write_text(json.dumps({"nodes": nodes, "heads": [[5, 0], [6, 0]]}))
    g, b, mean, variance = Draw(1).between(1, 2, 4, 4)
    arrays = {"arg:g": g, "arg:b": b, "aux:bn_moving_mean": mean, "aux:bn_moving_var": variance}
    save(symbol, **{name: record(array, "legacy") for name, array in arrays.items()})
    scores = np.exp((X - mean) / np.sqrt(variance + 1) * g + b)
    assert_close(run(symbol), [scores / scores.sum(1, keepdims=True), floats(X.argmax())])


@pytest.mark.parametrize("text", ["(2, 2, 2)", "[2,2,2]", "(2L, 2L, 2L,)", " ( 2 , -1 , 2 ) "])
def test_spellings_of_a_tuple(text, tmp_path):
    assert_close(single("Reshape", X, shape=text).run(tmp_path), [X.reshape(2, 2, 2)])


def test_a_byte_order_mark_and_crlf_change_nothing(dense):
    save(dense, w0=record(W))
    dense.write_bytes(b"\xef\xbb\xbf" + dense.read_bytes().replace(b"\n", b"\r\n"))
    assert_close(run(dense), [X @ W.T])


def test_an_image_shape_is_guessed_from_the_weights(tmp_path):
    r, model = Draw(), Model()
    x = model.add("null", name="data")
    x = model.add(
        "Convolution", x, model.weight(r(2, 1, 5, 5)), kernel=(5, 5), num_filter=2, no_bias=1
    )
    model.add("FullyConnected", x, model.weight(r(3, 2 * 24 * 24)), num_hidden=3, no_bias=1)
    harness.opscope("run", model.save(tmp_path), "--dim", "batch=5", "--save", tmp_path / "out")
    assert harness.saved_outputs(tmp_path / "out")[0].shape == (5, 3)


def test_a_shape_that_cannot_be_guessed_is_asked_for(dense):
    assert "--shape x0=" in harness.error_of(*command(dense))


def test_gluon_parameters_without_a_params_file(tmp_path):
    """An RNN's pieces have sizes of 0, and only its annotation gives the scale a shape."""
    model = Model()
    x = model.add("null", name="data")
    piece = model.add("null", name="i2h_weight", __shape__=(9, 0), __lr_mult__=1)
    flat = model.add("_rnn_param_concat", model.add("Reshape", piece, shape=(-1,)), dim=0)
    state = model.add("_zeros", shape=(1, 0, 3))
    x = model.add("RNN", x, flat, state, mode="gru", state_size=3, num_layers=1)
    model.add("broadcast_mul", x, model.add("null", __shape__=(1, 1, 3), __init__="ones"))
    harness.opscope("run", model.save(tmp_path), "--shape", "5x2x4", "--save", tmp_path / "out")
    (result,) = harness.saved_outputs(tmp_path / "out")
    assert result.shape == (5, 2, 3)
    assert 0.05 < result.std() < 1


@pytest.mark.parametrize("scale", [1, 255])
def test_seeded_activations_stay_near_one_through_a_deep_residual_network(scale, tmp_path):
    model = Model()

    def convolve(x):
        weights = [model.add("null") for _ in range(5)]
        x = model.add("Convolution", x, weights[0], kernel=(1, 1), num_filter=64, no_bias=True)
        return model.add("BatchNorm", x, *weights[1:], fix_gamma=False)

    x = convolve(model.add("_mul_scalar", model.input(Draw()(1, 3, 8, 8)), scalar=scale))
    for _ in range(100):
        branch = convolve(model.add("relu", convolve(x)))
        x = model.add("relu", model.add("elemwise_add", x, branch))
    convolve(x)
    assert 0.1 < model.run(tmp_path)[0].std() < 10


def test_one_message_lists_every_missing_operator(tmp_path):
    model = Model()
    x = model.add("Correlation", model.add("Custom", model.add("Custom", model.input(X))))
    model.add("relu", x)
    assert "Correlation (1 node), Custom (2 nodes)" in model.error(tmp_path)


def test_operators_are_shown_under_their_names_in_the_file(tmp_path):
    model = Model()
    x = model.add("_npx_fully_connected", model.input(X), model.weight(W), num_hidden=3, no_bias=1)
    model.add("SoftmaxOutput", x, model.add("null", name="softmax_label"))
    profile = tmp_path / "m.opscope"
    harness.opscope(
        "record", model.save(tmp_path), "--shape", "2x4", "--seconds", 0.1, "-o", profile
    )
    text = json.dumps(harness.report(profile))
    assert "_npx_fully_connected" in text
    assert "SoftmaxOutput" in text
    assert "Gemm" not in text
    assert "mxnet.BatchNorm" in harness.opscope("info", "--verbose").stdout


def test_every_truncation_of_params_is_refused(dense):
    whole = params_file({"a": record(floats(1), "legacy"), "w0": CSR})
    for length in range(0, len(whole), 3):
        (dense.parent / "m-0000.params").write_bytes(whole[:length])
        assert "m-0000.params" in error_of(dense)


V2 = struct.pack("<Ii", MAGIC["v2"], 0)
HEAD = struct.pack("<2Q", 0x112, 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a params file", "not an MXNet .params"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (HEAD + struct.pack("<Q", 2**63), "truncated"),
        (HEAD + struct.pack("<Q", 1) + record(W) + struct.pack("<Q", 0), "without names"),
        (HEAD + struct.pack("<Q", 1) + record(W) + struct.pack("<Q", 2), "2 names for 1"),
        (HEAD + struct.pack("<Q", 1) + record(W) + struct.pack("<2Q", 1, 2**62), "truncated"),
        (params_file({"w0": struct.pack("<I", 2**31)}), "rank"),
        (params_file({"w0": V2 + struct.pack("<i", -5)}), "rank"),
        (params_file({"w0": V2 + struct.pack("<iq3i", 1, -3, 1, 0, 0)}), "negative"),
        (params_file({"w0": V2 + struct.pack("<i2q3i", 2, 2**40, 2**40, 1, 0, 0)}), "too many"),
        (params_file({"w0": V2 + struct.pack("<iq3i", 1, 2**40, 1, 0, 0)}), "truncated"),
        (params_file({"w0": V2 + struct.pack("<iq3i", 1, 1, 1, 0, 13)}), "element type 13"),
        (params_file({"w0": struct.pack("<Ii", MAGIC["v2"], 3)}), "storage type"),
        (params_file({"w0": sparse_record(W.shape, W[1:], np.array([1, 3]))}), "row 3"),
        (params_file({"w0": sparse_record(W.shape, W[1:], np.arange(3))}), "3 row numbers"),
        (params_file({"w0": sparse_record((2**40, 4), W[1:], np.arange(2))}), "too large"),
        (
            params_file({"w0": sparse_record((1, 4), floats(1), np.arange(2), np.array([4]))}),
            "column 4",
        ),
        (
            params_file({"w0": sparse_record((1, 4), floats(1), np.array([0, 9]), np.arange(1))}),
            "sparse indices",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_params(content, cause, dense):
    (dense.parent / "m-0000.params").write_bytes(content)
    message = error_of(dense)
    assert "m-0000.params" in message
    assert cause in message


def symbol_with(heads=((1, 0),), **changes):
    node = {"op": "relu", "name": "it", "inputs": [[0, 0]]} | changes
    return json.dumps({"nodes": [{"op": "null", "name": "x", "inputs": []}, node], "heads": heads})


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("not valid JSON", symbol_with()[:-9]),
        ("not valid JSON", '{"nodes": 1e999}'),
        ("not an MXNet symbol", '{"traceEvents": []}'),
        ("not an MXNet symbol", "[1]"),
        ("256 levels", '{"nodes":' + "[" * 100000),
        ("limit of 1000000", '{"heads": [], "nodes": [' + "0," * 1000000 + "0]}"),
        ("node #0", '{"heads": [], "nodes": [7]}'),
        ("no outputs", symbol_with(heads=[])),
        ("heads: reads node 2", symbol_with(heads=[[2, 0]])),
        ("no output 4000000000", symbol_with(heads=[[1, 4_000_000_000]])),
        ("'it' (relu): reads node 1", symbol_with(inputs=[[1, 0]])),
        ("'it' (relu): [-1,0]", symbol_with(inputs=[[-1, 0]])),
        ("'it' (relu): [0]", symbol_with(inputs=[[0]])),
        ("'x' has no output 1", symbol_with(inputs=[[0, 1]])),
        ("no list 'inputs'", symbol_with(inputs=3)),
        ("no text 'op'", symbol_with(op=None)),
        ("'attrs' is not an object", symbol_with(attrs=[])),
        ("'p' is not text", symbol_with(attrs={"p": 1})),
        ("no list 'subgraphs'", symbol_with(op="_sg_mkldnn_conv")),
    ],
    ids=lambda value: value[:24],
)
def test_damaged_symbol(cause, text, tmp_path):
    (tmp_path / "m-symbol.json").write_text(text)
    message = error_of(tmp_path / "m-symbol.json")
    assert "m-symbol.json" in message
    assert cause in message


def test_an_output_that_a_node_does_not_have(tmp_path):
    assert "'it' (relu)" in single("relu", X, outputs=2).error(tmp_path)
