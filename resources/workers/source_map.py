"""Finds the nodes of a model's file whose work each of a runtime's operators does."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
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
    integers: dict[str, int] = field(default_factory=dict)  # by the attribute's name
    bodies: dict[str, list[GraphNode]] = field(default_factory=dict)  # likewise


def _fields(data: memoryview) -> Iterator[tuple[int, Any]]:
    """The fields of a Protobuf message: whole numbers, and the bytes of those with a length."""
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
        yield key >> 3, data[at : at + size] if key & 7 else size
        at += size if key & 7 else 0


def _all(message: memoryview, wanted: int) -> list[Any]:
    return [value for number, value in _fields(message) if number == wanted]


def _texts(message: memoryview, wanted: int) -> list[str]:
    return [bytes(value).decode(errors="replace") for value in _all(message, wanted)]


def _nodes(graph: memoryview) -> list[GraphNode]:
    nodes = []
    for entry in _all(graph, 1):
        inputs, outputs, name, kind = (_texts(entry, number) for number in (1, 2, 3, 4))
        nodes.append(GraphNode("".join(name), "".join(kind), inputs, outputs))
        for attribute in _all(entry, 5):
            key = "".join(_texts(attribute, 1))
            nodes[-1].integers.update((key, value) for value in _all(attribute, 3))
            nodes[-1].bodies.update((key, _nodes(body)) for body in _all(attribute, 6))
    return nodes


def read_nodes(model: bytes) -> list[GraphNode]:
    """The top-level nodes of an ONNX file. The package `onnx` need not be installed."""
    return _nodes(_all(memoryview(model), 7)[0])


def read_output_names(model: bytes) -> list[str]:
    return [_texts(output, 1)[0] for output in _all(_all(memoryview(model), 7)[0], 12)]


def _plain(names: list[str]) -> list[str]:
    """The recorder numbers the tensors that several subgraphs give one name."""
    return [re.sub(r"~\d+$", "", name) for name in names if name]


def unnumbered(name: str) -> str:
    """ONNX Runtime numbers the names that it makes up, or takes over, to keep them unique."""
    return re.sub(r"_token_\d+", "", name)


def _does_work_of(executed: str, source: str) -> bool:
    products = ("Gemm", "MatMul")
    return source in executed or (source in products and any(p in executed for p in products))


class SourceMap:
    """Of the main graph, or of the subgraph that the node `parent` has as its attribute `body`."""

    def __init__(self, nodes: list[dict[str, Any]], parent: int = -1, body: str = "") -> None:
        self.nodes = nodes
        self.own = [
            i
            for i, node in enumerate(nodes)
            if node.get("parent", -1) == parent and body in ("", node.get("body"))
        ]
        # A runtime puts a branch in the place of an If whose condition is constant.
        ids = self.within(self.own) + self.own
        self.inputs = {i: _plain(nodes[i]["inputs"]) for i in ids}
        self.outputs = {i: _plain(nodes[i]["outputs"]) for i in ids}
        self.writers = {name: i for i in ids for name in self.outputs[i]}
        self.named = {nodes[i]["name"]: i for i in ids if nodes[i]["name"]}
        for i in self.within(self.own):  # as ONNX Runtime then calls their results
            self.writers.update({f"_if_{nodes[i]['body']}_{name}": i for name in self.outputs[i]})
        self.readers: dict[str, list[int]] = {}
        for i in ids:
            for name in self.inputs[i]:
                self.readers.setdefault(name, []).append(i)

    def within(self, holders: Collection[int]) -> list[int]:
        """The nodes of their subgraphs, at any depth."""
        inner: list[int] = []
        while holders:
            parents = set(holders)
            holders = [i for i, node in enumerate(self.nodes) if node.get("parent") in parents]
            inner += holders
        return inner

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
        kept = {name for node in executed for name in _plain(node.outputs)}
        ends = self._ends(executed)
        for number, end in enumerate(ends):
            if end is not None:
                owners.setdefault(end, number)
        claims = [[] if end is None else [end] for end in ends]
        for number, (node, claimed) in enumerate(zip(executed, claims)):
            has_core = any(core in node.type for core in CORES)
            for source in claimed:  # it grows as the walk goes on
                if has_core and self.nodes[source]["type"] in CORES:
                    continue
                for name in self.inputs[source]:
                    writer = self.writers.get(name)
                    fused = has_core or self.nodes[claimed[0]]["type"] != node.type
                    if fused and writer is not None and name not in kept and writer not in owners:
                        owners[writer] = number
                        claimed.append(writer)
        for source in self.own:
            before = [owners[w] for w in map(self.writers.get, self.inputs[source]) if w in owners]
            if source not in owners and before and self.nodes[source]["type"] in EPILOGUES:
                owners[source] = max(before)
                claims[max(before)].append(source)
        return [sorted(claimed) for claimed in claims]

    def _ends(self, executed: list[GraphNode]) -> list[int | None]:
        """A source node for each: by a name that it kept, or else by where its inputs come from."""
        ends = [None if is_conversion(node) else self._by_name(node) for node in executed]
        taken = set(ends)
        origins: dict[str, list[str]] = {}  # for a tensor of the optimised graph, the file's
        for number, node in enumerate(executed):
            read = [old for name in _plain(node.inputs) for old in origins.get(name, [name])]
            end = ends[number]
            if end is None and not is_conversion(node):
                end = ends[number] = self._next_of_kind(
                    node.type, read, taken | self._other_branch(node)
                )
                taken.add(end)
            for name in _plain(node.outputs):
                if name not in self.writers:
                    origins[name] = read if end is None else self.outputs[end]
        return ends

    def _by_name(self, node: GraphNode) -> int | None:
        # ONNX Runtime names an operator on blocked channels after the result that it replaced.
        blocked = re.fullmatch(r"(.*?)(?:_bn|_mul)?_nchwc", unnumbered(node.name))
        for name in _plain(node.outputs + ([blocked[1]] if blocked else [])):
            writer = self.writers.get(name)
            # The last node of such a branch writes the result of its If.
            if writer is not None and (self.nodes[writer]["type"] == "If") == (node.type == "If"):
                return writer
        return self.named.get(node.name, self.named.get(unnumbered(node.name)))

    def _other_branch(self, node: GraphNode) -> set[int]:
        """For a node that came out of one branch of an If, the nodes that it cannot stand for."""
        other = {"_if_then_": "else_branch", "_if_else_": "then_branch"}.get(node.name[:9])
        return {i for i in self.inputs if self.nodes[i].get("body") == other} if other else set()

    def _next_of_kind(self, kind: str, tensors: list[str], taken: set[int | None]) -> int | None:
        """The nearest free node of that kind after the tensors, unless another is as near."""
        seen = set(taken)
        while tensors:
            near = {i for name in tensors for i in self.readers.get(name, []) if i not in seen}
            alike = [i for i in near if _does_work_of(kind, self.nodes[i]["type"])]
            if alike:
                counts = {i: len(set(self.inputs[i]) & set(tensors)) for i in alike}
                best = [i for i in alike if counts[i] == max(counts.values())]
                return best[0] if len(best) == 1 else None
            seen |= near
            passed = [i for i in near if self.nodes[i]["type"] not in CORES]
            tensors = [name for i in passed for name in self.outputs[i]]
        return None


def is_conversion(node: GraphNode) -> bool:
    """Whether ONNX Runtime added it, for a layout, a device, or a type that has no kernel."""
    return node.type.startswith(("Reorder", "Memcpy")) or (
        node.type == "Cast" and node.name.startswith("InsertedPrecisionFreeCast")
    )
