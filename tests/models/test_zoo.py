"""Every model of the zoo: against ONNX Runtime, and against the library that has it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
import zoo
from onnx import numpy_helper
from torch.utils.flop_counter import FlopCounterMode
from torchvision import models
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList

SAME_NAME = ["resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnext101_64x4d"]
SAME_NAME += ["vgg16", "vgg19", "squeezenet1_0", "squeezenet1_1", "mobilenet_v2"]
PLAIN = {"aux_logits": False, "init_weights": False}
UNTRAINED = {"weights": None, "weights_backbone": None}


def small_mobilenet() -> torch.nn.Module:
    config = transformers.MobileNetV1Config(
        depth_multiplier=0.25,
        tf_padding=False,
        hidden_act="relu",
        layer_norm_eps=1e-5,
        num_labels=10,
    )
    return transformers.MobileNetV1ForImageClassification(config)


def bert(layers: int, width: int) -> Callable[[], torch.nn.Module]:
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
    )
    return lambda: transformers.BertModel(config)


CLASSIFIERS: dict[str, Callable[[], torch.nn.Module]] = {
    **{name: getattr(models, name) for name in SAME_NAME},
    "resnext50": models.resnext50_32x4d,
    "mobilenet_v2_0_75": lambda: models.mobilenet_v2(width_mult=0.75),
    "inception": lambda: models.googlenet(**PLAIN),
    "inception_v3": lambda: models.inception_v3(**PLAIN),
    "resnext101": lambda: timm.create_model("resnext101_32x4d"),
    "resnet50_v2": lambda: timm.create_model("resnetv2_50"),
    "se_resnet152": lambda: timm.create_model("seresnet152"),
    "xception": lambda: timm.create_model("legacy_xception"),
    "mobilenet0_25": small_mobilenet,
}
DETECTORS: dict[str, Callable[[], torch.nn.Module]] = {
    "ssd": lambda: detection.ssd300_vgg16(**UNTRAINED, score_thresh=0.3, detections_per_img=100),
    "fasterrcnn": lambda: detection.fasterrcnn_resnet50_fpn(**UNTRAINED),
    "maskrcnn": lambda: detection.maskrcnn_resnet50_fpn(**UNTRAINED),
}
BERTS = {
    "bert": bert(12, 768),
    "bert_large": bert(24, 1024),
    "bert_small": bert(4, 512),
    "bert_tiny": bert(2, 128),
}


def hollow(make: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    with torch.device("meta"):
        return make()


def with_weights(module: torch.nn.Module, model: onnx.ModelProto) -> torch.nn.Module:
    """Gives each of the module's tensors the next of the model's that has its role and shape."""
    left = [w for w in model.graph.initializer if not w.name.startswith("constant")]
    left.sort(key=lambda w: w.name != "norm4.weight")  # SSD's scale comes first in torchvision
    state = {}
    for key, tensor in module.state_dict().items():
        role = key.rsplit(".", 1)[-1].replace("scale_", "")
        if role == "num_batches_tracked":
            state[key] = torch.tensor(0)
            continue
        shapes = [[*tensor.shape], [*tensor.squeeze().shape]]  # a dense layer may be a convolution
        fitting = (i for i, w in enumerate(left) if w.name.endswith(role) and w.dims in shapes)
        array = numpy_helper.to_array(left.pop(next(fitting)))
        state[key] = torch.tensor(array).reshape(tensor.shape)
    assert [w.name for w in left] == []
    module.load_state_dict(state, assign=True)
    return module.eval()


@pytest.mark.parametrize("name", zoo.listing())
def test_it_matches_onnx_runtime(name: str, tmp_path: Path) -> None:
    zoo.check(name, tmp_path, ["default"], batch=1 if zoo.listing()[name][1] > 2e10 else 2)


@pytest.mark.parametrize("name", CLASSIFIERS | DETECTORS | BERTS)
def test_it_has_the_parameters_of_the_library(name: str) -> None:
    module = hollow((CLASSIFIERS | DETECTORS | BERTS)[name])
    assert zoo.listing()[name][0] == sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_is_that_of_the_library(name: str, tmp_path: Path) -> None:
    model = zoo.exported(name, tmp_path / "zoo.onnx")
    (tmp_path / "zoo.onnx").unlink()
    inputs = zoo.inputs_for(model, batch=1, width=224)
    module = with_weights(hollow(CLASSIFIERS[name]), model)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        result = module(torch.tensor(inputs["images"]))
    expected = getattr(result, "logits", result).numpy()
    outputs = harness.run(f"zoo:{name}", inputs, tmp_path, "--threads", 1)
    assert harness.relative_error(outputs, [expected]) < 1e-4
    assert zoo.listing()[name][1] == pytest.approx(counter.get_total_flops(), abs=0.051e6)


def detect(module: Any, images: torch.Tensor) -> dict[str, torch.Tensor]:
    """Without torchvision's preparation of the image, and its pasting of the masks."""
    batch = ImageList(images, [tuple(images.shape[2:])])
    module.transform.forward = lambda *_: (batch, None)
    module.transform.postprocess = lambda found, *_: found
    with torch.no_grad():
        found: dict[str, torch.Tensor] = module(list(images))[0]
    return found


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_finds_what_torchvision_finds(name: str, tmp_path: Path) -> None:
    model = zoo.exported(name, tmp_path / "zoo.onnx")
    (tmp_path / "zoo.onnx").unlink()
    inputs = zoo.inputs_for(model, batch=1)
    found = detect(with_weights(DETECTORS[name](), model), torch.tensor(inputs["images"]))
    expected = [found[key].numpy() for key in ("boxes", "scores", "labels")]
    if "masks" in found:
        expected.append(np.squeeze(found["masks"].numpy(), 1))
    outputs = harness.run(f"zoo:{name}", inputs, tmp_path, "--threads", 1)
    print(f"{name}: {len(expected[0])} boxes")
    zoo.assert_same_detections(outputs[1 : 1 + len(expected)], expected, pixels=0.05)
