"""Runs models with MXNet itself, in MXNet's own environment.

usage: oracle.py run FOLDER...       m-symbol.json on inputs.npz; writes expected.npz or error.txt
       oracle.py quantize FOLDER...  the same, after replacing the model with its int8 form
       oracle.py export FOLDER...    exports the Gluon network that the folder is named after

Weights that m-0000.params lacks are drawn first, and saved there.
"""

import json
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon import nn, rnn
from mxnet.gluon.model_zoo import vision


def draw(random, name, shape):
    if name.endswith(("gamma", "var", "scale")) or "anchor" in name:
        return random.uniform(0.7, 1.3, shape) * (0.7 if name.endswith("gamma") else 1)
    if len(shape) == 1:
        return random.normal(0, 0.05, shape)
    return random.normal(0, np.sqrt(1.5 / np.prod(shape[1:])), shape)


def load(folder):
    symbol = mx.sym.load(str(folder / "m-symbol.json"))
    inputs = dict(np.load(folder / "inputs.npz"))
    params = folder / "m-0000.params"
    saved = mx.nd.load(str(params)) if params.exists() else {}
    arrays = {name[4:]: array for name, array in saved.items()}
    arrays.update({name: mx.nd.array(x, dtype=x.dtype) for name, x in inputs.items()})
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    if set(names) - set(arrays):
        known = {name: x.shape for name, x in inputs.items()}
        if "lstm_parameters" in names:
            known["softmax_label"] = known["data"]
        arguments, _, states = symbol.infer_shape(**known)
        random = np.random.default_rng(0)
        for name, shape in zip(names, arguments + states, strict=True):
            if name not in arrays:
                arrays[name] = saved[f"arg:{name}"] = mx.nd.array(draw(random, name, shape))
        mx.nd.save(str(params), saved)
    return symbol, arrays, inputs


def pick(arrays, names):
    return {name: arrays[name] for name in names}


def quantize(folder):
    symbol, arrays, inputs = load(folder)
    options = json.loads((folder / "options.json").read_text())
    backend = options.pop("backend")
    fuse = (lambda s: s.get_backend_symbol(backend)) if backend else (lambda s: s)
    weights = pick(arrays, set(symbol.list_arguments()) - set(inputs))
    symbol, weights, states = mx.contrib.quantization.quantize_model(
        fuse(symbol),
        weights,
        pick(arrays, symbol.list_auxiliary_states()),
        label_names=(),
        calib_data=mx.io.NDArrayIter(inputs["data"], batch_size=1),
        **options,
    )
    mx.model.save_checkpoint(str(folder / "m"), 0, fuse(symbol), weights, states)


def run(folder):
    symbol, arrays, _ = load(folder)
    bound = symbol.bind(
        mx.cpu(),
        pick(arrays, symbol.list_arguments()),
        aux_states=pick(arrays, symbol.list_auxiliary_states()),
        grad_req="null",
    )
    np.savez(folder / "expected.npz", *[output.asnumpy() for output in bound.forward(False)])


def numpy_style():
    class Attention(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.norm, self.dense = nn.LayerNorm(), nn.Dense(8, "tanh", flatten=False)

        def hybrid_forward(self, f, x):
            y = self.dense(self.norm(x))
            scores = f.npx.softmax(f.npx.batch_dot(y, f.np.swapaxes(y, 1, 2)) / 3)
            mixed = f.np.concatenate([f.np.matmul(scores, y), 1 - x], -1)
            return f.np.mean(f.npx.reshape(mixed, (-5, -1)), 0)

    mx.npx.set_np()
    return Attention()


def recurrent():
    network = nn.HybridSequential()
    network.add(rnn.LSTM(6, 2, "NTC", bidirectional=True), rnn.GRU(5, layout="NTC"), nn.Dense(4))
    return network


def export(folder):
    own = {"numpy_style": numpy_style, "recurrent": recurrent}
    network = own[folder.name]() if folder.name in own else vision.get_model(folder.name)
    mx.random.seed(0)
    network.initialize(mx.init.Xavier(magnitude=4))
    network.hybridize()
    array = mx.np.array if mx.npx.is_np_array() else mx.nd.array
    np.savez(
        folder / "expected.npz", network(array(np.load(folder / "inputs.npz")["data"])).asnumpy()
    )
    network.export(str(folder / "m"))


for path in map(Path, sys.argv[2:]):
    try:
        if sys.argv[1] == "quantize":
            quantize(path)
        (export if sys.argv[1] == "export" else run)(path)
    except mx.MXNetError as error:
        (path / "error.txt").write_text(str(error))
