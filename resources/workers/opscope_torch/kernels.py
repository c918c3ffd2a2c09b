"""Compiled kernels as rows, each with the operators of the uncompiled model that it has fused.

The compiler names a kernel's sources by the nodes of the graph that it was given. Running that
graph node by node shows which operators those are.
"""

from __future__ import annotations

import linecache
import re
import sys
import types
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from opscope_worker import Operator

from opscope_torch.events import Call, aligned, calls_of, mark
from opscope_torch.operators import Description, type_of
from opscope_torch.work import Work

HOOK = "set_kernel_post_grad_provenance_tracing"
COMMENT = re.compile(r"\s*# \[Provenance debug handles\] ([\w.]+):(sources=[\w,]*)")


def source_name(node: Any) -> str:
    """It lasts through the compiler's rewrites, which a node's own name does not."""
    stack = node.meta.get("source_fn_stack") or node.meta.get("fwd_source_fn_stack")
    return str(stack[-1][0]) if stack else ""


def sources_of(schedule: Any, _kernel: str, is_extern: bool = False) -> str:
    """In the place of a number, the generated code gets the names, and so does its cached copy."""
    parts = [schedule] if is_extern else [getattr(node, "node", None) for node in schedule]
    origins = [origin for part in parts for origin in getattr(part, "origins", ())]
    if is_extern and schedule.origin_node is not None:
        origins = [schedule.origin_node]
    return "sources=" + ",".join(dict.fromkeys(filter(None, map(source_name, origins))))


def note_sources_when_compiling() -> None:
    """That adds comments to the generated code, and changes nothing that runs."""

    def install(*_: object) -> None:
        import torch._inductor.debug  # noqa: F401

        for name, module in list(sys.modules.items()):
            if name.startswith("torch._inductor") and HOOK in getattr(module, "__dict__", ()):
                setattr(module, HOOK, sources_of)

    if "torch._dynamo" in sys.modules:
        torch._dynamo.callback_handler.register_start_callback(install)


def has_compiled() -> bool:
    utilities = sys.modules.get("torch._dynamo.utils")
    return bool(utilities and utilities.counters["stats"]["unique_graphs"])


def with_marks(source: str) -> str:
    """Generated code, with a range around each kernel's call."""
    lines = source.splitlines()
    kernel = sources = ""
    for number, line in enumerate(lines):
        statement = line.lstrip()
        if found := COMMENT.match(line):
            kernel, sources = found.groups()
        elif kernel and kernel in line and not statement.startswith("#"):
            indent = line.removesuffix(statement)
            lines[number] = (
                f"{indent}with opscope_mark('kernel', '{kernel} {sources}'): {statement}"
            )
            kernel = ""
    return "\n".join(lines)


def code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from code_within(constant)


class KernelMarks:
    """Only profiled runs have them, so the latency is that of the code as it was generated."""

    def __init__(self) -> None:
        self.swaps: list[tuple[Any, types.CodeType]] = []
        cache = sys.modules.get("torch._inductor.codecache")
        for module in cache.PyCodeCache.modules if cache else []:
            source = "".join(linecache.getlines(module.__file__))
            if "sources=" not in source:
                continue
            module.opscope_mark = mark
            for code in code_within(compile(with_marks(source), module.__file__, "exec")):
                if "opscope_mark" in code.co_names:
                    function = getattr(module, code.co_name)
                    self.swaps.append((getattr(function, "__func__", function), code))

    def swap(self) -> None:
        for number, (function, code) in enumerate(self.swaps):
            self.swaps[number] = function, function.__code__
            function.__code__ = code

    @contextmanager
    def __call__(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()


class MarkingInterpreter(torch.fx.Interpreter):  # type: ignore[misc, unused-ignore]
    def run_node(self, node: Any) -> Any:
        with mark("node", source_name(node)):
            return super().run_node(node)


def marking_backend(graph: Any, _: Any) -> Any:
    return MarkingInterpreter(graph).run


def graph_nodes(work: Work, eager: Description) -> dict[tuple[str, str], list[int]]:
    """By a compiled region and the name of a node in its graph, the operators that it calls."""
    room = torch._dynamo.config.patch(cache_size_limit=2 * torch._dynamo.config.cache_size_limit)
    with room, torch.compiler.set_stance(force_backend=marking_backend):
        work.forward(work.function)
        calls = calls_of(lambda: work.forward(work.function))
    found = defaultdict(list)
    forward = [call for call in eager.calls if call.phase == "forward"]
    # The compiler rewrites some operators that work in place.
    names = ([call.name.rstrip("_") for call in side] for side in (calls, forward))
    for own, other in aligned(*names).items():
        if "node" in (around := calls[own].around):
            found[around.get("region", ""), around["node"]].append(eager.ids[other])
    return found


def is_library(kernel: str) -> bool:
    """As extern_kernels.addmm is, and no generated one."""
    return "." in kernel


def exclusive(
    wanted: list[list[int]], libraries: list[bool], eager: list[Operator]
) -> list[list[int]]:
    """A source goes to one kernel, or an operator that is computed twice would chain all rows into
    one. A library's kernel comes first. A kernel that is left with none shares one."""
    owners: dict[int, int] = {}
    for place in sorted(range(len(wanted)), key=lambda place: not libraries[place]):
        sources = wanted[place]
        if libraries[place] and sources:
            sources = [max(sources, key=lambda source: eager[source].flops)]
        for source in sources:
            owners.setdefault(source, place)
    return [
        [source for source in sources if owners.get(source) == place] or sources[-1:]
        for place, sources in enumerate(wanted)
    ]


def fused(kernel: str, sources: list[int], eager: list[Operator], phase: str) -> Operator:
    kind = re.sub(r"^(cpp|triton_[a-z]+)_|_\d+$|^.*?(kernels|aten)\.|\.default$", "", kernel)
    if not sources:
        return Operator(kind, kind, kernel, phase=phase)
    parts = [eager[source] for source in sources]
    main = max(parts, key=lambda op: (op.flops, op.bytes))
    made = {tensor["name"] for op in parts for tensor in op.outputs}
    read = {t["name"]: t for op in parts for t in op.inputs if t["name"] not in made}
    within = {tensor["name"] for op in parts for tensor in op.inputs}
    return replace(
        main,
        type=kind,
        implementation=kernel,
        nodes=sources,
        inputs=list(read.values()),
        outputs=[t for op in parts for t in op.outputs[:1] if t["name"] not in within],
        flops=sum(op.flops for op in parts),
    )


def share_costs(operators: list[Operator]) -> None:
    """A backward function's products are kernels of their own, and what else it does is cheap."""
    sharers = defaultdict(list)
    for op in operators:
        sharers[tuple(op.nodes)].append(op)
    for ops in sharers.values():
        heavy = [op for op in ops if is_library(op.implementation)] or ops
        for op in ops:
            share = any(op is other for other in heavy) / len(heavy)
            op.flops, op.bytes = op.flops * share, op.bytes * share


def compiled_operators(
    work: Work, eager: Description, calls: list[Call]
) -> tuple[list[Operator], list[int]]:
    """Gives the operators, and each call's."""
    nodes = graph_nodes(work, eager)
    backward = {op.forward: number for number, op in enumerate(eager.operators) if op.forward >= 0}
    kernels = {
        i: call.name.split(" sources=") for i, call in enumerate(calls) if " sources=" in call.name
    }
    wanted = []
    for place, (_, names) in kernels.items():
        region = calls[place].around.get("region", "")
        found = {source for name in names.split(",") for source in nodes.get((region, name), [])}
        if calls[place].phase == "backward":
            found = {backward[source] for source in found if source in backward}
        wanted.append(sorted(found))
    libraries = [is_library(kernel) for kernel, _ in kernels.values()]
    claims = dict(zip(kernels, exclusive(wanted, libraries, eager.operators)))

    # The rest ran uncompiled: between graphs, or as the loss and the update.
    in_graphs = {source for sources in nodes.values() for source in sources}
    in_graphs |= {backward[source] for source in in_graphs if source in backward}
    plain = [i for i, call in enumerate(calls) if i not in kernels]
    free = [i for i, number in enumerate(eager.ids) if number not in in_graphs]
    pairs = aligned([calls[i].name for i in plain], [eager.calls[i].name for i in free])
    twins = {plain[own]: eager.ids[free[other]] for own, other in pairs.items()}

    operators: list[Operator] = []
    ids: list[int] = []
    known: dict[object, int] = {}
    for place, call in enumerate(calls):
        phase = call.phase if work.training else ""
        if ids and call.name.endswith("AccumulateGrad") and place not in twins:
            ids.append(ids[-1])
            continue
        if place in kernels:
            key: object = ("kernel", place)
            op = fused(kernels[place][0], claims[place], eager.operators, phase)
        elif place in twins:
            key, op = twins[place], replace(eager.operators[twins[place]])
        else:
            key, op = (phase, call.name), Operator(type_of(call), type_of(call), phase=phase)
        ids.append(known.setdefault(key, len(operators)))
        operators += [op] if ids[-1] == len(operators) else []
    share_costs(operators)
    holders = {node: number for number, op in enumerate(operators) for node in op.nodes}
    for op in operators:
        op.forward = holders.get(op.forward, -1)
    return operators, ids
