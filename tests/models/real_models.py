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


def bert(layers: int = 12, width: int = 768) -> Path:
    """BERT with seeded weights, and open batch and sequence dimensions. BERT-base by default."""

    def export(path: Path) -> None:
        config = transformers.BertConfig(
            num_hidden_layers=layers,
            hidden_size=width,
            num_attention_heads=width // 64,
            intermediate_size=4 * width,
        )
        model = transformers.BertModel(config).eval()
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

    return _cached(
        "bert_base" if (layers, width) == (12, 768) else f"bert_{layers}x{width}", export
    )


class _Outputs(torch.nn.Module):  # type: ignore[misc]
    """Gives a model plain tensors for its inputs and outputs."""

    def __init__(self, model: Any, call: Callable[..., tuple[Any, ...]]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return self.call(self.model, *inputs)


def _pretrained(
    name: str, load: Callable[[], Any], call: Callable[..., tuple[Any, ...]], inputs: dict[str, Any]
) -> Path:
    def export(path: Path) -> None:
        wrapped = _Outputs(load(), call).eval()
        torch.onnx.export(wrapped, tuple(inputs.values()), path, input_names=list(inputs))

    return _cached(name, export)


def distilgpt2() -> Path:
    """Three new tokens after 20 in the key-value cache, which comes back extended."""

    def call(model: Any, ids: Any, mask: Any, *past: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(6):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    inputs = {
        "input_ids": torch.ones(1, 3, dtype=torch.int64),
        "attention_mask": torch.ones(1, 23, dtype=torch.int64),
    } | {f"past_{i}": torch.randn(1, 12, 20, 64) for i in range(12)}
    load = transformers.AutoModelForCausalLM.from_pretrained
    return _pretrained("distilgpt2", lambda: load("distilbert/distilgpt2"), call, inputs)


def vit() -> Path:
    load = transformers.AutoModelForImageClassification.from_pretrained
    return _pretrained(
        "vit_base",
        lambda: load("google/vit-base-patch16-224"),
        lambda model, images: (model(images).logits,),
        {"images": torch.randn(1, 3, 224, 224)},
    )


def whisper() -> Path:
    """The encoder on 30 seconds of sound, and the decoder on four tokens."""
    load = transformers.WhisperForConditionalGeneration.from_pretrained
    return _pretrained(
        "whisper_tiny",
        lambda: load("openai/whisper-tiny"),
        lambda model, sound, ids: (model(sound, decoder_input_ids=ids, use_cache=False).logits,),
        {"features": torch.randn(1, 80, 3000), "input_ids": torch.ones(1, 4, dtype=torch.int64)},
    )


def detr() -> Path:
    load = transformers.DetrForObjectDetection.from_pretrained
    return _pretrained(
        "detr_resnet50",
        lambda: load("facebook/detr-resnet-50"),
        lambda model, images: model(images).to_tuple()[:2],
        {"images": torch.randn(1, 3, 224, 224)},
    )


def mask_rcnn() -> Path:
    """With seeded weights. Its boxes, and so its shapes and its loops, depend on the image."""

    def export(path: Path) -> None:
        model = torchvision.models.detection.maskrcnn_resnet50_fpn(
            weights_backbone=None,
            num_classes=5,
            min_size=256,
            max_size=320,
            rpn_post_nms_top_n_test=100,
            box_detections_per_img=20,
        )
        image = torch.rand(3, 224, 224)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = None
            # Weak branches, as after training. Otherwise a random network is chaotic.
            if isinstance(module, torchvision.models.resnet.Bottleneck):
                torch.nn.init.constant_(module.bn3.weight, 0.1)
        with torch.no_grad():
            model.backbone(model.transform([image])[0].tensors)
        torch.onnx.export(model.eval(), ([image],), path, input_names=["image"], dynamo=False)

    return _cached("mask_rcnn", export)
