"""The loop over tokens, for the workers of other runtimes."""

from __future__ import annotations

import statistics
import time
from abc import abstractmethod
from pathlib import Path
from typing import Any, Callable

from opscope_worker import (
    BadInputError,
    Message,
    Operator,
    ProfiledRun,
    Runtime,
    Server,
    arrays_in,
    timed,
)

Arrays = dict[str, Any]

FIRST_RUN_TOKENS = 2
MOST_TOKEN_FIGURES = 256


def past_of(present: str) -> str:
    rest = present.removeprefix("present").removeprefix("_key_values")
    return ("past_key_values" if rest.startswith(".") else "past") + rest


def is_encoders(cache: str) -> bool:
    return "encoder" in cache or "cross" in cache


def step_inputs(ids: Any, past: int, kept: int) -> Arrays:
    """Whatever a decoder may take that follows from its tokens and their place."""
    import numpy as np

    batch, count = ids.shape
    mask = np.ones((batch, past + count), np.int64)
    positions = np.arange(past, past + count)
    return {
        "input_ids": ids,
        "decoder_input_ids": ids,
        "attention_mask": mask,
        "decoder_attention_mask": mask,
        "cache_position": positions,
        "position_ids": positions[None].repeat(batch, 0),
        "write_indices": np.full(batch, past),
        "nonpad_kv_seqlen": np.full(batch, past + count),
        "use_cache_branch": np.array([past > 0]),
        "num_logits_to_keep": np.array(kept),
    }


def picked(offered: Arrays, types: dict[str, Any]) -> Arrays:
    """Those that a model takes, in its types."""
    if missing := [name for name in types if name not in offered]:
        raise BadInputError(f"generation has nothing to give the input '{missing[0]}'")
    return {name: offered[name].astype(kind, copy=False) for name, kind in types.items()}


class Generating(Runtime):
    """A loaded language model, whose run is a whole generation along the prompt's `next_ids`."""

    def __init__(self, request: Message) -> None:
        generation = request["generation"]
        self.files: dict[str, str] = generation["files"]
        super().__init__(self.files["decoder"], request["options"], Path(request["scratch"]))
        self.new_tokens: int = generation["new_tokens"]
        self.at_once: bool = generation.get("at_once", False)
        self.head_width: int | None = generation.get("head_width")
        self.token_ns: list[list[int]] = []
        self.cache_bytes = 0
        self.has_run = False
        self.logits: Any = None  # of the last token, or at once of all

    @abstractmethod
    def generate(self, count: int) -> list[int]:
        """The time of each of so many tokens."""

    def feed(self, files: list[Message]) -> None:
        import numpy as np

        self.prompt = arrays_in(files)
        self.following = self.prompt.pop("next_ids")
        self.first_ids = self.prompt[
            "decoder_input_ids" if "encoder" in self.files else "input_ids"
        ]
        self.batch = len(self.first_ids)
        self.capacity = self.first_ids.shape[1] + self.new_tokens - 1
        if self.at_once:
            self.first_ids = np.concatenate([self.first_ids, self.following[:, :-1]], axis=1)

    def run(self) -> None:
        if self.has_run:
            self.token_ns.append(self.generate(self.new_tokens))
        else:
            self.generate(min(self.new_tokens, FIRST_RUN_TOKENS))
        self.has_run = True

    def outputs(self) -> Arrays:
        return {"logits": self.logits}

    def profile(self, count: int) -> list[ProfiledRun]:
        return [ProfiledRun(timed(self.run), []) for _ in range(count)]

    def operators(self, nodes: list[Message]) -> list[Operator]:
        return []

    def describe(self, nodes: dict[str, list[Message]]) -> Message:
        """Its `nodes` and `operators`, from the nodes of each of its files."""
        return {}

    def token_figures(self) -> dict[str, float]:
        runs = self.token_ns
        if not runs:
            return {}
        count = len(runs[0])
        figures = {"first_token_ns": statistics.median(run[0] for run in runs)}
        if count > 1:
            figures["per_token_ns"] = statistics.median(statistics.fmean(run[1:]) for run in runs)
        for token in range(1, count, -(-(count - 1) // MOST_TOKEN_FIGURES) or 1):
            figures[f"token_ns:{token}"] = statistics.median(run[token] for run in runs)
        return figures


class Stepping(Generating):
    """On a runtime that runs one step at a time."""

    @abstractmethod
    def begin(self, encoded: Arrays) -> None:
        """Empties the caches. `encoded` has what the decoder takes of the encoder."""

    @abstractmethod
    def encode(self, inputs: Arrays) -> Any: ...

    @abstractmethod
    def step(self, inputs: Arrays, past: int) -> Any:
        """The logits."""

    def cache_shape(self, name: str, declared: list[Any], length: int) -> list[int]:
        """`declared` has a number for each size that is fixed."""
        _, heads, fixed, width = (size if isinstance(size, int) else None for size in declared)
        width = width or self.head_width
        if heads is None or width is None:
            raise BadInputError(
                f"the cache '{name}' does not say how many heads it has, or how wide"
            )
        return [self.batch, heads, fixed or length, width]

    def generate(self, count: int) -> list[int]:
        import numpy as np

        ends = [time.perf_counter_ns()]
        encoded = {}
        if "encoder" in self.files:
            mask = np.ones(self.prompt.get("input_ids", self.first_ids).shape, np.int64)
            states = self.encode(self.prompt | {"attention_mask": mask})
            encoded = {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        self.begin(encoded)
        ids, past = self.first_ids, 0
        kept = self.new_tokens if self.at_once else 1
        for token in range(1 if self.at_once else count):
            self.logits = self.step(step_inputs(ids, past, kept), past)[:, -kept:]
            self.logits.argmax(-1)  # which is part of every build's work
            ids, past = self.following[:, token : token + 1].copy(), past + ids.shape[1]
            ends.append(time.perf_counter_ns())
        return [end - start for start, end in zip(ends, ends[1:])]


class GeneratingServer(Server):
    """Serves a runtime's language models too."""

    def __init__(
        self,
        create: Callable[[str, dict[str, str], Path], Runtime],
        create_generating: Callable[[Message], Generating],
    ) -> None:
        super().__init__(create)
        self.create_generating = create_generating
        self.generating: Generating | None = None

    def declarations(self) -> Message:
        declared = super().declarations()
        declared["offers"] += ["figures", "generation"]
        return declared

    def load(self, request: Message) -> Message:
        if "generation" not in request:
            return super().load(request)
        start = time.perf_counter_ns()
        self.runtime = self.generating = self.create_generating(request)
        self.feed(request)
        return {"load_ns": time.perf_counter_ns() - start}

    def describe(self, request: Message) -> Message:
        if self.generating is None:
            return super().describe(request)
        self.note_peak()
        own = self.generating.describe(request["nodes"]) if "nodes" in request else {}
        return own | {"options": self.generating.options, "warnings": self.generating.warnings}

    def figures(self, _: Message) -> Message:
        size = self.generating and self.generating.cache_bytes
        return {"build": {"cache_bytes": size}} if size else {}

    def memory(self, request: Message) -> Message:
        own = {"figures": self.generating.token_figures()} if self.generating else {}
        return super().memory(request) | own
