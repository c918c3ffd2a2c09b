"""Real models as ONNX files, downloaded or exported on first use and kept in the cache folder."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

CACHE = Path(os.environ.get("OPSCOPE_CACHE", Path.home() / ".cache/opscope")) / "models"


def _cached(name: str, export: Callable[[Path], None]) -> Path:
    folder = CACHE / f"{name}-torch{torch.__version__}"
    if not folder.exists():
        partial = folder.with_name(folder.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        torch.manual_seed(0)
        export(partial / f"{name}.onnx")
        partial.rename(folder)
    return folder / f"{name}.onnx"


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def vision(name: str, *, dynamo: bool = True) -> Path:
    """A torchvision architecture with seeded weights and an open batch dimension."""

    def export(path: Path) -> None:
        model = torchvision.models.get_model(name)
        # Untrained statistics would let activations vanish or explode; measure real ones.
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = None
        images = torch.randn(4, 3, 224, 224)
        with torch.no_grad():
            model(images)
        open_batch: dict[str, Any] = (
            {"dynamic_shapes": ({0: "batch"},)}
            if dynamo
            else {"dynamic_axes": {"images": {0: "batch"}}}
        )
        torch.onnx.export(
            model.eval(), (images,), path, input_names=["images"], dynamo=dynamo, **open_batch
        )

    return _cached(name if dynamo else f"{name}_script", export)


def bert() -> Path:
    """BERT-base with seeded weights, and open batch and sequence dimensions."""

    def export(path: Path) -> None:
        model = transformers.BertModel(transformers.BertConfig()).eval()
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):  # they start as zeros, which would hide a lost bias
                torch.nn.init.normal_(parameter, std=0.02)
        names = ["input_ids", "attention_mask", "token_type_ids"]
        inputs = {name: torch.ones(2, 128, dtype=torch.int64) for name in names}
        torch.onnx.export(
            model,
            (),
            path,
            kwargs=inputs,
            output_names=["last_hidden_state", "pooler_output"],
            dynamic_shapes={name: {0: "batch", 1: "sequence"} for name in names},
        )

    return _cached("bert_base", export)
