"""Tiny language models in each exporter's style, and ONNX Runtime generating with any export."""

import json
from pathlib import Path

import harness
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

LAYERS, HEADS, GROUPS, HEAD, VOCABULARY, POSITIONS = 2, 4, 2, 16, 83, 1200
WIDTH = HEADS * HEAD
PARTS = ("key", "value")


class Net:
    """Nodes by their types. Weights are seeded by their names, so branches and files share them."""

    def __init__(self, prefix="", weights=None):
        self.prefix, self.nodes = prefix, []
        self.weights = {} if weights is None else weights

    def constant(self, value):
        array = np.asarray(value)
        name = f"constant_{len(self.weights)}"
        self.weights[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def weight(self, name, *shape, deviation=None, mean=0):
        random = np.random.default_rng(list(name.encode()))
        values = random.normal(mean, deviation or shape[0] ** -0.5, shape)
        self.weights[name] = values.astype(np.float32)
        return name

    def __getattr__(self, kind):
        def add(*inputs, out=None, name=None, **attributes):
            name = self.prefix + (name or f"{kind}_{len(self.nodes)}")
            outputs = [out] if isinstance(out, str) else out or [name + ":0"]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
            return outputs[0]

        return add

    def dense(self, name, x, rows, columns):
        return self.MatMul(x, self.weight(name, rows, columns), name=name)

    def size(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def norm(self, name, x):
        root = self.Sqrt(self.Add(self.ReduceMean(self.Pow(x, 2.0), [-1]), 1e-5))
        gain = self.weight(name, WIDTH, deviation=0.1, mean=1)
        return self.Mul(gain, self.Mul(x, self.Div(1.0, root)))

    def heads(self, x, count):
        return self.Transpose(self.Reshape(x, [0, 0, count, HEAD]), perm=[0, 2, 1, 3])

    def joined(self, x):
        return self.Reshape(self.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def repeated(self, x):
        length = self.Unsqueeze(self.size(x, 2), [0])
        wide = self.Concat([1, GROUPS, HEADS // GROUPS], length, [HEAD], axis=0)
        shape = self.Concat([-1, HEADS], length, [HEAD], axis=0)
        return self.Reshape(self.Expand(self.Unsqueeze(x, [2]), wide), shape)

    def rotated(self, x, angles):
        halves = [self.Slice(x, [start], [start + HEAD // 2], [3]) for start in (0, HEAD // 2)]
        turned = self.Concat(self.Neg(halves[1]), halves[0], axis=-1)
        return self.Add(self.Mul(x, self.Cos(angles)), self.Mul(turned, self.Sin(angles)))

    def attend(self, queries, keys, values, bias, softcap=0):
        turned = self.Transpose(self.repeated(keys), perm=[0, 1, 3, 2])
        scores = self.MatMul(self.Mul(queries, 0.5), self.Mul(turned, 0.5))
        if softcap:
            scores = self.Mul(self.Tanh(self.Div(scores, softcap)), softcap)
        shares = self.Softmax(self.Add(scores, bias) if bias else scores, axis=-1)
        shares = self.Where(self.IsNaN(shares), 0.0, shares)
        return self.joined(self.MatMul(shares, self.repeated(values)))


def cache_names(layer, role=""):
    return [
        [f"{stem}.{layer}{role}.{part}" for part in PARTS]
        for stem in ("past_key_values", "present")
    ]


class Decoder:
    """Writes a decoder's nodes. `style` is how its attention is spelled."""

    def __init__(self, net, style, *, has_past=True, has_encoder=False, **settings):
        self.net, self.style, self.settings = net, style, settings
        self.has_past, self.has_encoder = has_past, has_encoder
        self.role = ".decoder" if has_encoder else ""
        self.outputs = ["logits"]
        self.count = net.size("input_ids", 1)
        self.past = net.size(cache_names(0, self.role)[0][0], 2) if has_past else net.constant(0)
        self.total = net.Add(self.past, self.count)

    def distances(self):
        """From each query back to each key."""
        net = self.net
        own = net.Unsqueeze(net.Range(self.past, self.total, 1), [1])
        return net.Sub(own, net.Range(0, self.total, 1))

    def bias(self):
        net, distances = self.net, self.distances()
        seen = net.GreaterOrEqual(distances, 0)
        if window := self.settings.get("window"):
            seen = net.And(seen, net.Less(distances, window))
        if not self.has_encoder:
            seen = net.And(seen, net.Unsqueeze(net.Cast("attention_mask", to=9), [1, 2]))
        bias = net.Where(seen, 0.0, -np.inf)
        if self.settings.get("relative"):
            table = net.weight("relative", 12, HEADS, deviation=1)
            learned = net.Gather(table, net.Clip(distances, 0, 11))
            bias = net.Add(bias, net.Transpose(learned, perm=[2, 0, 1]))
        return bias

    def attention(self, layer, x):
        net, settings = self.net, dict(self.settings)
        pasts, presents = cache_names(layer, self.role)
        presents = [net.prefix + name for name in presents]
        self.outputs += presents
        parts = [
            net.dense(f"layers.{layer}/{role}", x, WIDTH, count * HEAD)
            for role, count in (("q", HEADS), ("k", GROUPS), ("v", GROUPS))
        ]
        outputs = [f"{net.prefix}attended.{layer}", *presents]
        if self.style == "grouped":
            angles = np.outer(np.arange(POSITIONS), 0.5 ** np.arange(settings.pop("pairs", 8)))
            last = net.Cast(net.Sub(net.ReduceSum("attention_mask", [1], keepdims=0), 1), to=6)
            lengths = [last, net.Cast(net.size("attention_mask", 1), to=6)]
            if settings.pop("packed", False):
                parts = [net.Concat(*parts, axis=-1), "", ""]
            sinks = ["", "", net.weight("sinks", HEADS)] if settings.pop("sinks", False) else []
            inputs = [*parts, *pasts, *lengths, np.cos(angles), np.sin(angles), *sinks]
            settings |= {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": 1}
            return net.GroupQueryAttention(*inputs, out=outputs, domain="com.microsoft", **settings)
        if settings.pop("rotary_operator", False):
            angles = np.outer(np.arange(POSITIONS), 0.5 ** np.arange(6))
            tables = (np.cos(angles), np.sin(angles), "position_ids")
            parts[:2] = [
                net.RotaryEmbedding(part, *tables, num_heads=count, rotary_embedding_dim=12)
                for part, count in zip(parts, (HEADS, GROUPS), strict=False)
            ]
        if self.style == "standard":
            settings |= {"q_num_heads": HEADS, "kv_num_heads": GROUPS}
            mask = "" if settings.get("is_causal") else net.GreaterOrEqual(self.distances(), 0)
            return net.Attention(*parts, mask, *pasts, out=outputs, **settings)
        queries, *fresh = map(net.heads, parts, (HEADS, GROUPS, GROUPS))
        if settings.get("rotary"):
            positions = net.Cast(net.Unsqueeze("position_ids", [1, 3]), to=1)
            angles = net.Mul(positions, np.tile(0.5 ** np.arange(HEAD // 2), 2))
            queries, fresh[0] = net.rotated(queries, angles), net.rotated(fresh[0], angles)
        if self.style == "scattered":
            whole = [
                net.TensorScatter(past, new, "write_indices", out=present)
                for past, new, present in zip(pasts, fresh, presents, strict=True)
            ]
            return net.joined(
                net.Attention(queries, *whole, "", "", "", "nonpad_kv_seqlen", is_causal=1)
            )
        whole = [
            net.Concat(past, new, axis=-2, out=present)
            if self.has_past
            else net.Identity(new, out=present)
            for past, new, present in zip(pasts, fresh, presents, strict=True)
        ]
        if self.style == "joined":
            return net.joined(net.Attention(queries, *whole, self.bias()))
        if self.style == "reversed":  # which is not attention over the cache as it lies
            whole[1] = net.Slice(whole[1], [-1], [-(2**62)], [2], [-1])
        return net.attend(queries, *whole, self.bias(), settings.get("softcap", 0))

    def cross_attention(self, layer, x):
        net = self.net
        whole, presents = cache_names(layer, ".encoder")
        self.outputs += [net.prefix + name for name in presents]
        for i, present in enumerate(self.outputs[-2:]):
            if self.has_past:
                net.Identity(np.zeros((0, GROUPS, 1, HEAD)), out=present)
            else:
                name = f"layers.{layer}/cross.{i}"
                rows = net.dense(name, "encoder_hidden_states", WIDTH, GROUPS * HEAD)
                whole[i] = net.Identity(net.heads(rows, GROUPS), out=present)
        hidden = net.Sub(1.0, net.Cast(net.Unsqueeze("encoder_attention_mask", [1, 2]), to=1))
        return net.attend(net.heads(x, HEADS), *whole, net.Mul(hidden, -1e30))

    def write(self):
        net = self.net
        head = net.weight("head", WIDTH, VOCABULARY, deviation=0.4)
        x = net.Gather(net.Transpose(head, perm=[1, 0]), "input_ids")
        if self.style != "grouped":
            own = "position_ids" if self.style != "spelled" else net.Range(self.past, self.total, 1)
            if self.settings.pop("counted", False) and not self.has_past:
                own = net.Sub(net.CumSum(net.Expand(1, net.Shape("input_ids")), 1), 1)
            x = net.Add(x, net.Gather(net.weight("positions", POSITIONS, WIDTH, deviation=1), own))
        for layer in range(LAYERS):
            name = f"layers.{layer}/"
            y = self.attention(layer, net.norm(name + "norm", x))
            x = net.Add(x, net.dense(name + "output", y, WIDTH, WIDTH))
            if self.has_encoder:
                x = net.Add(x, self.cross_attention(layer, x))
            gate = net.dense(name + "gate", x, WIDTH, 96)
            y = net.Mul(net.Mul(gate, net.Sigmoid(gate)), net.dense(name + "up", x, WIDTH, 96))
            x = net.Add(x, net.dense(name + "down", y, 96, WIDTH))
        self.outputs[0] = net.MatMul(net.norm("norm", x), head, out=net.prefix + "logits")
        return self.outputs


def declared(name, cache_length="past"):
    if name.startswith("past"):
        shape = ["batch", GROUPS, "source" if "encoder" in name else cache_length, HEAD]
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
    kind, shape = {
        "use_cache_branch": (TensorProto.BOOL, [1]),
        "encoder_hidden_states": (TensorProto.FLOAT, ["batch", "source", WIDTH]),
        "write_indices": (TensorProto.INT64, ["batch"]),
        "nonpad_kv_seqlen": (TensorProto.INT64, ["batch"]),
    }.get(name, (TensorProto.INT64, ["batch", name + "_length"]))
    return helper.make_tensor_value_info(name, kind, shape)


def results(names):
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]


def save(path, net, outputs, *, branches=(), cache_length="past"):
    """Its inputs are whatever is read and never made."""
    nodes = [node for each in (net, *branches) for node in each.nodes]
    made = {"", *net.weights, *(name for node in nodes for name in node.output)}
    read = dict.fromkeys(name for node in nodes for name in node.input if name not in made)
    weights = [numpy_helper.from_array(array, name) for name, array in net.weights.items()]
    inputs = [declared(name, cache_length) for name in read]
    graph = helper.make_graph(net.nodes, "decoder", inputs, results(outputs), weights)
    sets = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=11), path)


def write_encoder(folder):
    net = Net()
    x = net.Gather(net.weight("source", VOCABULARY, WIDTH, deviation=1), "input_ids")
    x = net.Mul(x, net.Cast(net.Unsqueeze("attention_mask", [2]), to=1))
    save(folder / "encoder_model.onnx", net, [net.Tanh(net.dense("mix", x, WIDTH, WIDTH))])
    (folder / "config.json").write_text(json.dumps({"decoder_start_token_id": 5}))


def export(folder, style, files="one", **settings):
    """`files` is "one", "merged", or "pair" for a first decoder and one with a past."""
    folder.mkdir(exist_ok=True)
    if settings.get("has_encoder"):
        write_encoder(folder)
    if files == "merged":
        net = Net()
        branches = [Net(prefix, net.weights) for prefix in ("then/", "else/")]
        graphs = {}
        for own in branches:
            outputs = Decoder(own, style, has_past=own is branches[0], **settings).write()
            graphs[own.prefix[:4] + "_branch"] = helper.make_graph(
                own.nodes, "b", [], results(outputs)
            )
        names = [name.removeprefix("else/") for name in outputs]
        net.If("use_cache_branch", out=names, **graphs)
        save(folder / "decoder_model_merged.onnx", net, names, branches=branches)
        return folder
    pair = {"decoder_model.onnx": False, "decoder_with_past_model.onnx": True}
    for name, has_past in (pair if files == "pair" else {"model.onnx": True}).items():
        net = Net()
        outputs = Decoder(net, style, has_past=has_past, **settings).write()
        save(
            folder / name, net, outputs, cache_length=POSITIONS if style == "scattered" else "past"
        )
    return folder


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def answer(session, feeds):
    given = {value.name: feeds[value.name] for value in session.get_inputs()}
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, given), strict=True))


def generate(folder: Path, prompt, count, forced=None, head=HEAD):
    """ONNX Runtime's tokens and logits, with caches that grow by a copy in each step."""
    names = ("model", "decoder_model_merged", "decoder_with_past_model")
    path = next(path for name in names if (path := folder / f"{name}.onnx").exists())
    later = session_of(path)
    first = session_of(folder / "decoder_model.onnx") if "with_past" in path.name else later
    batch = len(next(iter(prompt.values())))
    feeds, ids = {}, prompt.get("input_ids")
    if (folder / "encoder_model.onnx").exists():
        mask = None if ids is None else np.ones_like(ids)
        [states] = answer(
            session_of(folder / "encoder_model.onnx"), prompt | {"attention_mask": mask}
        ).values()
        feeds = {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        start = json.loads((folder / "config.json").read_text())["decoder_start_token_id"]
        ids = np.full((batch, 1), start)
    for value in later.get_inputs():
        if value.name.startswith("past"):
            length, width = (n if isinstance(n, int) else 0 for n in value.shape[2:])
            kind = np.float16 if "16" in value.type else np.float32
            feeds[value.name] = np.zeros((batch, value.shape[1], length, width or head), kind)
    past, logits = 0, []
    for step in range(count):
        total = past + ids.shape[1]
        feeds |= {
            "input_ids": ids,
            "attention_mask": np.ones((batch, total), np.int64),
            "position_ids": np.tile(np.arange(past, total), (batch, 1)),
            "write_indices": np.full(batch, past),
            "nonpad_kv_seqlen": np.full(batch, total),
            "use_cache_branch": np.array([step > 0]),
        }
        outputs = answer(later if step else first, feeds)
        logits.append(outputs.pop("logits")[:, -1])
        for name, value in outputs.items():
            if step == 0 or "encoder" not in name:
                feeds[name.replace("present", "past_key_values")] = value
        ids = logits[-1].argmax(-1)[:, None] if forced is None else forced[:, step : step + 1]
        past = total
    stacked = np.stack(logits, axis=1)
    return stacked.argmax(-1), stacked


def log_chances(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def divergence(reference, logits):
    """KL for each token."""
    own = log_chances(reference)
    return (np.exp(own) * (own - log_chances(logits))).sum(-1)


def check_against_onnxruntime(model, prompt, count, folder, *flags, head=HEAD):
    """Gives the logits' largest difference, over their largest magnitude."""
    tokens, logits = harness.run(model, prompt, folder, "--generate", count, *flags)
    expected_tokens, expected = generate(model, prompt, count, head=head)
    np.testing.assert_array_equal(tokens, expected_tokens)
    error = harness.relative_error([logits], [expected])
    assert error < 1e-4
    return error
