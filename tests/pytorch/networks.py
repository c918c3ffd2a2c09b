"""Small models for the tests and the benchmark, as FILE.py:FUNCTION."""

from typing import Any

import torch
from torch import nn

Made = tuple[Any, Any]


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, width: int, change: str) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.change = change

    def forward(self, x: Any) -> Any:
        wide = nn.functional.gelu(self.up(self.norm(x)))
        if self.change == "copy":
            wide = wide.clone()
        elif self.change == "scale":
            wide = wide * 1.01
        elif self.change == "break":
            torch._dynamo.graph_break()
        return x + self.down(wide)


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, width: int, change: str) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(Block(width, change * (i == 1)) for i in range(3)))
        self.head = nn.Linear(width, 10)

    def forward(self, x: Any) -> Any:
        return self.head(self.blocks(x))


def mlp(change: str = "", width: int = 64, rows: int = 32) -> Made:
    """`change` is made to its second block."""
    return Network(width, change), (torch.randn(rows, width),)


def convolutional() -> Made:
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 3)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * 12 * 12, 5)), torch.randn(
        2, 3, 16, 16
    )


def bert(attention: str = "sdpa") -> Made:
    """BERT-tiny, on 512 tokens."""
    import transformers

    settings = transformers.BertConfig(
        hidden_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=512,
        attn_implementation=attention,
    )
    return transformers.BertModel(settings), {"input_ids": torch.randint(1000, 30000, (1, 512))}
