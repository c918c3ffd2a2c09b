"""The small models of the zoo against ONNX Runtime. `./dev test models` checks them all."""

import json
from pathlib import Path

import harness
import pytest
import zoo

SMALL = [
    "a3c",
    "drmm",
    "mobilenet0_25",
    "mobilenet_v2",
    "resnet18",
    "rnn",
    "squeezenet1_1",
    "wavernn",
]


@pytest.mark.parametrize("name", SMALL)
def test_it_matches_onnx_runtime(name: str, tmp_path: Path) -> None:
    zoo.check(name, tmp_path, [f"backend={backend}" for backend in harness.backends()])


@pytest.mark.parametrize(
    ("name", "parameters", "billions_of_products"),
    [  # as torchvision publishes them
        ("resnet18", 11_689_512, 1.814),
        ("vgg19", 143_667_240, 19.632),
        ("mobilenet_v2", 3_504_872, 0.301),
        ("ssd", 35_641_826, 34.858),
    ],
)
def test_the_list_has_published_sizes(
    name: str, parameters: int, billions_of_products: float
) -> None:
    counted, flops = zoo.listing()[name]
    assert (counted, round(flops / 2e9, 3)) == (parameters, billions_of_products)


def test_the_full_study_names_only_models_of_the_zoo() -> None:
    text = (harness.ROOT / "resources/studies/index-width.json").read_text()
    inference, training = (table["full"] for table in json.loads(text)["tables"][-2:])
    trained = [model for case in training["cases"] for model in case["models"]]
    assert (len(set(inference["models"])), len(set(trained))) == (25, 14)
    assert {*inference["models"], *trained} <= {f"zoo:{name}" for name in zoo.listing()}
