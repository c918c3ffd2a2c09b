"""Finds the nodes of a model's file whose work each of a runtime's operators does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# What ends a walk back from a fused operator's result: the node that does its real work.
CORES = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# What a runtime appends to a product without saying so.
EPILOGUES = {
    "Add",
    "BatchNormalization",
    "Clip",
    "HardSigmoid",
    "LeakyRelu",
    "Relu",
    "Sigmoid",
    "Sum",
    "Tanh",
}


@dataclass
class GraphNode:
    name: str
    type: str
    inputs: list[str]
    outputs: list[str]


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The fields of a Protobuf message that have a length."""
    at = 0

    def number() -> int:
        nonlocal at
        value = shift = 0
        while True:
            value |= (data[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
            if data[at - 1] < 0x80:
                return value

    while at < len(data):
        key = number()
        size = number() if key & 7 in (0, 2) else {1: 8, 5: 4}[key & 7]
        if key & 7 == 2:
            yield key >> 3, data[at : at + size]
        at += size if key & 7 else 0


def read_nodes(model: bytes) -> list[GraphNode]:
    """The top-level nodes of an ONNX file. The package `onnx` need not be installed."""
    nodes = []
    graph = next(value for number, value in _fields(memoryview(model)) if number == 7)
    for node in (value for number, value in _fields(graph) if number == 1):
        texts: dict[int, list[str]] = {1: [], 2: [], 3: [], 4: []}
        for number, value in _fields(node):
            if number in texts:
                texts[number].append(bytes(value).decode(errors="replace"))
        nodes.append(GraphNode("".join(texts[3]), "".join(texts[4]), texts[1], texts[2]))
    return nodes


class SourceMap:
    def __init__(self, nodes: list[dict[str, Any]]) -> None:
        self.nodes = nodes
        self.writers = {name: i for i, node in enumerate(nodes) for name in node["outputs"]}
        self.named = {node["name"]: i for i, node in enumerate(nodes) if node["name"]}

    def find(self, name: str) -> int | None:
        """The node of this name or result. Runtimes append words to both, which are cut off."""
        cuts = [match.start() for match in re.finditer("[/_.:]", name)]
        for end in (len(name), *reversed(cuts)):
            for table in (self.named, self.writers):
                if name[:end] in table:
                    return table[name[:end]]
        return None

    def claim(self, executed: list[GraphNode]) -> list[list[int]]:
        """For each node of the optimised graph, the source nodes that it stands for."""
        owners: dict[int, int] = {}
        kept = {name for node in executed for name in node.outputs}
        ends = [self._end(node) for node in executed]
        for number, end in enumerate(ends):
            if end is not None:
                owners.setdefault(end, number)
        claims = [[] if end is None else [end] for end in ends]
        for number, (node, claimed) in enumerate(zip(executed, claims)):
            has_core = any(core in node.type for core in CORES)
            for source in claimed:  # it grows as the walk goes on
                if has_core and self.nodes[source]["type"] in CORES:
                    continue
                for name in self.nodes[source]["inputs"]:
                    writer = self.writers.get(name)
                    fused = has_core or self.nodes[claimed[0]]["type"] != node.type
                    if fused and writer is not None and name not in kept and writer not in owners:
                        owners[writer] = number
                        claimed.append(writer)
        for source, entry in enumerate(self.nodes):
            before = [owners[w] for w in map(self.writers.get, entry["inputs"]) if w in owners]
            if source not in owners and before and entry["type"] in EPILOGUES:
                owners[source] = max(before)
                claims[max(before)].append(source)
        return [sorted(claimed) for claimed in claims]

    def _end(self, node: GraphNode) -> int | None:
        if node.type.startswith(("Reorder", "Memcpy")):
            return None
        written = [self.writers[name] for name in node.outputs if name and name in self.writers]
        return written[0] if written else self.find(node.name)
