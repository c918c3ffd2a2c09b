"""The worker's own arithmetic and bookkeeping."""

import functools
import random
from types import SimpleNamespace

import harness
import numpy as np
import pytest
import torch
from opscope_torch import events, results
from opscope_torch.model import Model
from opscope_torch.server import Torch


def test_alignment_is_a_longest_common_subsequence():
    draw = random.Random(0)
    for _ in range(300):
        first, second = ("".join(draw.choices("abc", k=draw.randrange(25))) for _ in range(2))

        @functools.cache
        def longest(i, j, first=first, second=second):
            if i == len(first) or j == len(second):
                return 0
            if first[i] == second[j]:
                return 1 + longest(i + 1, j + 1)
            return max(longest(i + 1, j), longest(i, j + 1))

        pairs = sorted(events.aligned(first, second).items())
        assert len(pairs) == longest(0, 0)
        assert all(first[i] == second[j] for i, j in pairs)
        assert [j for _, j in pairs] == sorted({j for _, j in pairs})


def event(name, start, duration, own=0, launcher=0, device="CPU", annotation=False):
    facts = {
        "name": name,
        "start_ns": start,
        "duration_ns": duration,
        "sequence_nr": -1,
        "correlation_id": own,
        "linked_correlation_id": launcher,
        "device_type": getattr(torch.autograd.DeviceType, device),
        "device_resource_id": 7,
        "is_user_annotation": annotation,
    }
    return SimpleNamespace(**{key: lambda value=value: value for key, value in facts.items()})


def test_a_gpus_kernels_go_to_the_outermost_operator_that_launched_them():
    """On made-up events. A runtime call's correlation id may equal an operator's."""
    [calls] = events.runs_of(
        [
            event("gemm", 1500, 400, own=4, launcher=4, device="CUDA"),
            event("a user's range", 1500, 400, launcher=3, device="CUDA", annotation=True),
            event("opscope run ", 1000, 1000, own=1),
            event("a user's range", 1005, 500, own=2),
            event("aten::linear", 1010, 50, own=3),
            event("aten::addmm", 1020, 30, own=4),
            event("aten::relu", 1100, 20, own=5),
            event("cudaLaunchKernel", 1105, 5, own=4, launcher=5),
            event("relu", 1900, 40, own=4, launcher=5, device="CUDA"),
        ]
    )
    assert [(call.name, call.start_ns) for call in calls] == [
        ("aten::linear", 10),
        ("aten::relu", 100),
    ]
    work = [[(w.name, w.start_ns, w.duration_ns) for w in call.device_work] for call in calls]
    assert work == [[("gemm", 500, 400)], [("relu", 900, 40)]]


def test_the_parts_of_an_error():
    y, inherited, added = np.random.default_rng(0).normal(size=(3, 1000)) * [[1], [1e-2], [1e-3]]
    error = results.split_error(y, y + inherited, y + inherited + added)
    assert error["inherited_db"] == pytest.approx(harness.sqnr(y, y + inherited))
    assert error["added_db"] == pytest.approx(harness.sqnr(y, y + added))
    assert results.split_error(y, y, y)["sqnr_db"] is None
    assert not any(results.split_error(y, y, np.where(y > 2, np.nan, y)).values())


def test_weights_move_to_new_memory_and_stay_tied():
    module = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64))
    module[1].weight = torch.nn.Parameter(module[0].weight.detach().t())
    values, address = module[0].weight.detach().clone(), module[0].weight.data_ptr()
    Torch.move_weights(SimpleNamespace(work=SimpleNamespace(model=Model(None, module, (), {}))))
    assert module[1].weight.data_ptr() == module[0].weight.data_ptr() != address
    assert torch.equal(module[1].weight.t(), values)
