"""A case's inputs: the model's examples, as the user's flags change them, for every build."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from opscope_worker import BadInputError, Message, arrays_in

from opscope_torch.model import Model, array_of, dtype_name


def by_input(names: list[str], given: dict[str, Any], source: str) -> dict[str, Any]:
    """By their names or, if none is an input's, by their order."""
    if len(given) == len(names) and not set(given) & set(names):
        return dict(zip(names, given.values()))
    for name in given:
        if name not in names:
            raise BadInputError(
                f"{source}: the model has no input '{name}'; its inputs are: {', '.join(names)}"
            )
    return given


def read_data(path: str) -> dict[str, Any]:
    try:
        data = np.load(path)
        return {"": data} if isinstance(data, np.ndarray) else dict(data)
    except (OSError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "is not an array of numbers"
        raise BadInputError(
            f"{path}: {cause}; a PyTorch model takes an .npy or .npz file"
        ) from None


def wanted_shapes(
    examples: dict[str, Any], batch: int | None, given: dict[str, Any]
) -> dict[str, tuple[int, ...]]:
    shapes = {name: array.shape for name, array in examples.items()}
    if batch is not None:
        first = next((shape[0] for shape in shapes.values() if shape), None)
        shapes = {n: (batch, *s[1:]) if s[:1] == (first,) else s for n, s in shapes.items()}
    given = by_input(list(examples), given, "--shape")
    return shapes | {name: tuple(shape) for name, shape in given.items()}


def saved(arrays: dict[str, Any], model: Model, stem: Path, notes: Message) -> list[Message]:
    files: list[Message] = []
    for name, example in model.inputs().items():
        path = f"{stem}{len(files)}.npy"
        np.save(path, arrays[name])
        facts = {"dtype": dtype_name(example.dtype), "shape": arrays[name].shape}
        files.append({"name": name, "path": path, **facts, **notes})
    return files


def converted(name: str, array: Any, example: Any) -> Any:
    result = np.asarray(array, example.dtype, order="C")
    if example.dtype.kind != "f" and not np.array_equal(result, array):
        raise BadInputError(
            f"input '{name}' takes {example.dtype}, and the data holds other values"
        )
    return result


def make_inputs(model: Model, request: Message) -> Message:
    """The reply to `inputs`. Another shape repeats the example, so that token ids stay valid."""
    examples = {name: array_of(tensor) for name, tensor in model.inputs().items()}
    path, folder = request["data"], Path(request["folder"])
    data = by_input(list(examples), read_data(path), path) if path else {}
    batch = None if "batch" in model.arguments else request["dims"].get("batch")
    shapes = wanted_shapes(examples, batch, request["shapes"])
    arrays = {name: np.resize(example, shapes[name]) for name, example in examples.items()}
    arrays |= {name: converted(name, array, examples[name]) for name, array in data.items()}
    missing = [name for name in examples if name not in data]
    resized = any(shapes[name] != examples[name].shape for name in missing)
    # These come back with each build's `load`.
    notes = {"dims": request["dims"], "example": not data and not resized}
    reply = {
        "warnings": [
            f"the data has no input '{n}', so its example is used" for n in missing if data
        ],
        "generated": resized,
        "calibration_data": request.get("calibrate", ""),
        "calibrated_on_judged": not request.get("calibrate"),
    }
    if not request["labelled"]:
        return reply | {"inputs": saved(arrays, model, folder / "input", notes)}

    counts = {len(array) if array.ndim else 0 for array in data.values()}
    if len(counts) != 1 or 0 in counts or missing:
        raise BadInputError(f"{path}: with --labels, every input needs as many samples")
    count, size = counts.pop(), max(next(iter(shapes.values()))[0], 1)
    batches = [
        {
            "inputs": saved(
                {name: array[first : first + size] for name, array in arrays.items()},
                model,
                folder / f"{first}-",
                notes,
            ),
            "samples": min(size, count - first),
        }
        for first in range(0, count, size)
    ]
    return reply | {"inputs": batches[0]["inputs"], "batches": batches}


def in_place_of(example: Any, array: Any) -> Any:
    """With the example's type, device and order in memory."""
    tensor = torch.from_numpy(array)
    tensor = torch.view_as_complex(tensor) if example.is_complex() else tensor
    if example.layout != torch.strided:
        return tensor.to(example.device, example.dtype).to_sparse(layout=example.layout)
    if tensor.dim() != example.dim():
        return tensor.to(example.device, example.dtype)
    order = example.dim_order()
    laid_out = torch.empty_permuted(tensor.shape, order, dtype=example.dtype, device=example.device)
    return laid_out.copy_(tensor)


def take_inputs(model: Model, files: list[Message]) -> list[str]:
    """Puts the case's inputs in the place of the model's own, and gives warnings."""
    own = model.inputs()
    arrays = arrays_in(files)
    if any(file.get("example") for file in files):
        shapes = sorted(array_of(tensor).shape for tensor in own.values())
        if shapes != sorted(array.shape for array in arrays.values()):
            return ["its model has other inputs than the first build's, and runs on its own"]
    given = by_input(list(own), arrays, model.file.name)
    model.set_inputs([in_place_of(own[n], given[n]) if n in given else own[n] for n in own])
    return []
