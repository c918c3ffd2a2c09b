"""The models on which the engine meets other runtimes, with their inputs."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # which ONNX Runtime reads as it loads

import numpy as np
import real_models
from onnxruntime import quantization

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Model:
    name: str
    file: Callable[[], Path]
    tokens: int = 0  # none for a model of images
    open_batch: bool = True


RESNET = Model("ResNet-50", partial(real_models.vision, "resnet50"))
BERT = Model("BERT-base", real_models.bert, 128)
SMALL_BERT = Model("2-layer BERT", partial(real_models.bert, 2, 128), 32)

TUNED_ON = [
    Model("ResNet-18", partial(real_models.vision, "resnet18")),
    RESNET,
    Model("MobileNetV2", partial(real_models.vision, "mobilenet_v2")),
    Model("SqueezeNet 1.1", partial(real_models.vision, "squeezenet1_1")),
    Model("MobileNetV3-L", partial(real_models.vision, "mobilenet_v3_large")),
    Model("RegNetY-800MF", partial(real_models.vision, "regnet_y_800mf")),
    Model("EfficientNet-B0", partial(real_models.vision, "efficientnet_b0")),
    Model("MnasNet 1.0", partial(real_models.vision, "mnasnet1_0")),
    Model("DenseNet-121", partial(real_models.vision, "densenet121")),
    Model("ConvNeXt-T", partial(real_models.vision, "convnext_tiny")),
    BERT,
    SMALL_BERT,
    Model("all-MiniLM-L6-v2", real_models.minilm, 128),
]

# No kernel and no rule was tuned on these.
UNTUNED = [
    Model("GoogLeNet", partial(real_models.vision, "googlenet")),
    Model("RegNetX-400MF", partial(real_models.vision, "regnet_x_400mf")),
    Model("Swin-T", partial(real_models.vision, "swin_t", dynamo=False), open_batch=False),
    Model("ViT-base", real_models.vit, open_batch=False),
]


def seeded_inputs(model: Model, session: Any, batch: int, seed: int = 0) -> Inputs:
    random = np.random.default_rng(seed)
    if not model.tokens:
        return {session.get_inputs()[0].name: random.standard_normal((batch, 3, 224, 224), "f")}
    shape = (batch, model.tokens)
    return {
        "input_ids": random.integers(1000, 30000, shape),
        "attention_mask": np.ones(shape, np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def quantize_statically(model: Model, batches: list[Inputs], path: Path, *, vnni: bool) -> None:
    """As ONNX Runtime advises: with 7-bit weights where those of 8 would saturate."""

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        rest = iter(batches)

        def get_next(self) -> Inputs | None:
            return next(self.rest, None)

    logging.getLogger().setLevel(logging.ERROR)  # its general advice would break up the tables
    quantization.quantize_static(
        model.file(),
        path,
        Reader(),
        per_channel=True,
        reduce_range=not vnni,
        activation_type=quantization.QuantType.QUInt8,
        # A quantized mask, softmax or normalisation would ruin a transformer's outputs.
        op_types_to_quantize=["MatMul", "Gemm"] if model.tokens else None,
    )


def quantize_as_usual(model: Model, batches: list[Inputs], path: Path, *, vnni: bool) -> None:
    """Text models are published with dynamic ranges, and image models with calibrated ones."""
    if model.tokens:
        logging.getLogger().setLevel(logging.ERROR)
        quantization.quantize_dynamic(model.file(), path, per_channel=True, reduce_range=not vnni)
    else:
        quantize_statically(model, batches, path, vnni=vnni)
