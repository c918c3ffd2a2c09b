"""`opscope tune` on ten convolutions, each f32 or int8, beside all 1,024 mixes."""

import itertools
from pathlib import Path

import harness
import numpy as np
from onnx import helper
from recording import interval, record

CHANNELS = (32, 96, 48, 128, 64, 64, 160, 32, 80, 112, 48)
SIDE = 20
MIN_SQNR = 25
RIVALS = 8
Mix = tuple[int, ...]


def write_model(path: Path) -> Path:
    """The channels' gains are spread unequally, so the layers differ in what int8 costs them."""
    random = np.random.default_rng(0)
    nodes, constants, x, gains = [], {}, "x", np.ones(CHANNELS[0])
    for layer, (before, after) in enumerate(itertools.pairwise(CHANNELS)):
        weights = random.normal(0, (2 / (9 * before)) ** 0.5, (after, before, 3, 3))
        weights /= gains[:, None, None]
        gains = random.lognormal(0, random.uniform(0, 0.8), after)
        constants[f"w{layer}"] = (weights * gains[:, None, None, None]).astype(np.float32)
        name = f"conv{layer}"
        nodes.append(helper.make_node("Conv", [x, f"w{layer}"], [name], name, pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [name], [x := f"relu{layer}"]))
    nodes[-1].output[0] = "y"
    return Path(harness.save_model(path, nodes, ["batch", CHANNELS[0], SIDE, SIDE], constants))


def spec_of(mix: Mix) -> str:
    return ",".join(f"quant@conv{layer}=shifted" for layer in mix) or "default"


def every_mix(folder: Path) -> bool:
    model = write_model(folder / "model.onnx")
    shape = (104, CHANNELS[0], SIDE, SIDE)
    samples = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    np.save(folder / "calibration.npy", samples[:4])
    np.save(folder / "data.npy", samples[4:])
    common = ("--calibrate", folder / "calibration.npy", "--threads", 1)
    # With --save, a convolution has no third arithmetic.
    files = ("--save", folder / "t.onnx", "--save-recipe", folder / "r.json", "-o", folder / "t")
    budget = ("--data", folder / "data.npy", "--min-sqnr", MIN_SQNR, "--seconds", 20)
    print(harness.opscope("tune", model, *common, *budget, *files).stdout)

    inputs = {"x": samples[4:8]}
    [exact] = harness.oracle(model, inputs)
    layers = range(len(CHANNELS) - 1)
    mixes = [mix for n in range(len(layers) + 1) for mix in itertools.combinations(layers, n)]

    def sqnr(mix: Mix) -> float:
        [found] = harness.run(model, inputs, folder, *common, "--build", spec_of(mix))
        return float(harness.sqnr(exact, found))

    within = [mix for mix in mixes if sqnr(mix) >= MIN_SQNR]
    timing = (model, *common, "--latency-only", "--tolerance", "0.5%", "--seconds", 20)
    alone = record(*timing, "--build=default", *(f"--build={spec_of((i,))}" for i in layers))
    saved = [1 - pair["total"]["ratio"] for pair in alone["comparisons"]]
    rivals = sorted(within, key=lambda mix: -sum(saved[i] for i in mix))[:RIVALS]
    builds = [f"--build={''.join(map(str, mix))}:{spec_of(mix)}" for mix in rivals]
    final = record(*timing, f"--build=tuned:recipe={folder / 'r.json'}", *builds)
    best = min(final["comparisons"], key=lambda pair: pair["total"]["ratio"])
    print(
        f"{len(within)} of {len(mixes)} mixes keep {MIN_SQNR} dB. The fastest, with int8 in layers "
        f"{best['candidate']}, takes {interval(best['total'])} of the tuned one's time."
    )
    return bool(best["total"]["ratio"] * 1.03 >= 1)
