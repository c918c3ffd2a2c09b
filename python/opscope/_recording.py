"""The functions that measure."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from opscope._builds import Build, specification, text_of
from opscope._command import InputError, RunError, flags, run
from opscope._files import Files, is_live, is_path, keys_of
from opscope._result import File, Result, Share, share_text

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Settings(TypedDict, total=False):
    """Those of `opscope record`. Data is a path, an array, or several as a tuple or by name."""

    inputs: Any
    text: str | os.PathLike[str]
    tokenizer: str | os.PathLike[str]
    shapes: Mapping[str, Sequence[int]]
    dims: Mapping[str, int | Sequence[int]]
    attributes: Mapping[str, object]
    calibrate: Any
    labels: Any
    metric: str
    train: bool | Mapping[str, object]
    generate: int
    prompt_tokens: int | Sequence[int]
    prompt_file: str | os.PathLike[str]
    seconds: float
    threads: int
    tolerance: Share
    early_stop: bool
    latency_only: bool
    seed: int
    timeout: float
    output: str | os.PathLike[str]
    force: bool
    progress: bool


def pairs(values: Mapping[str, object] | None) -> list[str]:
    return [f"{name}={text_of(value)}" for name, value in (values or {}).items()]


def setting_flags(settings: Settings, files: Files, *, has_inputs: bool) -> list[str]:
    train = settings.get("train", False)
    training = train if isinstance(train, Mapping) else {}
    return flags(
        data=None if has_inputs else files.data(settings.get("inputs")),
        calibrate=files.data(settings.get("calibrate")),
        labels=files.labels(settings.get("labels")),
        shape=pairs({name: tuple(shape) for name, shape in settings.get("shapes", {}).items()}),
        dim=pairs(settings.get("dims")),
        attr=pairs(settings.get("attributes")),
        text=settings.get("text"),
        tokenizer=settings.get("tokenizer"),
        generate=settings.get("generate"),
        prompt_tokens=text_of(settings["prompt_tokens"]) if "prompt_tokens" in settings else None,
        prompt_file=settings.get("prompt_file"),
        tolerance=share_text(settings.get("tolerance")),
        no_early_stop=not settings.get("early_stop", True),
        train=train is not False,
        **{key: text_of(value) for key, value in training.items()},
        **{
            key: settings.get(key)
            for key in ("metric", "seconds", "threads", "seed", "timeout", "force", "latency_only")
        },
    )


def measure(
    command: str, model: Any, builds: Mapping[str, Build], settings: Settings, *more: str
) -> Result:
    """Runs a command that takes `record`'s flags, and `more` of its own, and writes a profile."""
    if unknown := [key for key in settings if key not in Settings.__annotations__]:
        raise TypeError(
            f"there is no setting '{unknown[0]}'; a build's keys go into opscope.Build, "
            f"and the settings are: {', '.join(Settings.__annotations__)}"
        )
    kept = tempfile.TemporaryDirectory(prefix="opscope-")
    profile = Path(settings.get("output") or Path(kept.name) / "profile.opscope").absolute()
    inputs = settings.get("inputs")
    try:
        with tempfile.TemporaryDirectory(prefix="opscope-") as folder:
            files = Files(Path(folder))
            # With labels the inputs are a data set, and a module's example is one sample of it.
            example = inputs if settings.get("labels") is None else first_sample(inputs)
            first = files.model(model, example)
            words = setting_flags(settings, files, has_inputs=is_live(model) and example is inputs)
            for name, build in builds.items():
                own = model if build.model is None else build.model
                path = files.model(own, example)
                keys = keys_of(own) | build.keys | ({} if path == first else {"model": path})
                words += flags(build=specification(name, keys))
            words += [*flags(output=profile), *more]
            run(command, words, [first], progress=settings.get("progress", True))
        return Result([profile], kept=kept)
    except BaseException as error:
        if isinstance(error, RunError) and profile.exists() and str(error).endswith(str(profile)):
            error.result = Result([profile], kept=kept)
        else:
            kept.cleanup()
        raise


def first_sample(inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {name: value[:1] for name, value in inputs.items()}
    if isinstance(inputs, (tuple, list)):
        return tuple(value[:1] for value in inputs)
    return inputs if inputs is None or is_path(inputs) else inputs[:1]


def record(
    model: Any, builds: Mapping[str, Build] | None = None, **settings: Unpack[Settings]
) -> Result:
    """Measures one model, in each of the builds. The first is the baseline.

    A model is what `opscope record` takes, a PyTorch module, an exported program or an ONNX proto.
    """
    if not isinstance(builds or {}, Mapping) or not all(
        isinstance(build, Build) for build in (builds or {}).values()
    ):
        raise InputError("give the builds by name, as {'int8': opscope.Build(quant='shifted')}")
    return measure("record", model, builds or {"default": Build()}, settings)


def side_by_side(command: str, builds: Mapping[str, Any], settings: Settings, *more: str) -> Result:
    if not isinstance(builds, Mapping) or len(builds) < 2:
        raise InputError("give two builds or more by name, as {'old': model, 'new': other}")
    named = {n: build if isinstance(build, Build) else Build(build) for n, build in builds.items()}
    models = [build.model for build in named.values() if build.model is not None]
    if not models:
        raise InputError("no build has a model; give one, as opscope.Build('model.onnx')")
    if any(build.model is None for build in named.values()):
        return measure(command, models[0], named, settings, *more)
    # A live module knows the names and the structure of the inputs.
    return measure(command, next(filter(is_live, models), models[0]), named, settings, *more)


def compare(builds: Mapping[str, Any], **settings: Unpack[Settings]) -> Result:
    """Measures models side by side, each alone or in a `Build`. The first is the baseline."""
    return side_by_side("record", builds, settings)


def explain(
    builds: Mapping[str, Any], *, nodes: Sequence[str] = (), **settings: Unpack[Settings]
) -> Result:
    """Compares two builds, and finds the `causes` of their difference, or tries only some nodes."""
    patterns = [nodes] if isinstance(nodes, str) else list(nodes)
    return side_by_side("explain", builds, settings, *flags(node=patterns))


def tune(
    model: Any,
    build: Build | None = None,
    *,
    min_cosine: float | None = None,
    share: Share | None = None,
    min_sqnr: float | None = None,
    max_drop: float | None = None,
    max_kl: float | None = None,
    save: File | None = None,
    save_recipe: File | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Finds the fastest mix of arithmetic within one budget, for the `build` that will run it.

    The result's `tuning` tells whether one was `met`, and only then are the files saved.
    """
    own = flags(
        min_cosine=min_cosine,
        share=share_text(share),
        min_sqnr=min_sqnr,
        max_drop=max_drop,
        max_kl=max_kl,
        save=save,
        save_recipe=save_recipe,
    )
    return measure("tune", model, {"original": build or Build()}, settings, *own)
