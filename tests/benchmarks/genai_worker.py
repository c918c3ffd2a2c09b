"""onnxruntime-genai as a worker, for the benchmark of decoding. It decodes greedily."""

import itertools
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[2] / "resources/workers"))

from opscope_generation import Generating, GeneratingServer
from opscope_worker import Message, Server, serve


class Genai(Generating):
    def __init__(self, request: Message) -> None:
        import onnxruntime_genai

        super().__init__(request)
        self.library = onnxruntime_genai
        config = onnxruntime_genai.Config(str(Path(self.model).parent))
        threads = {"session_options": {"intra_op_num_threads": self.threads}}
        config.overlay(json.dumps({"model": {"decoder": threads}}))
        self.loaded = onnxruntime_genai.Model(config)

    def generate(self, count: int) -> list[int]:
        """Making the generator, which allocates the caches, is not timed."""
        settings = self.library.GeneratorParams(self.loaded)
        settings.set_search_options(max_length=self.capacity + 2, min_length=self.capacity + 2)
        generator = self.library.Generator(self.loaded, settings)
        ends = [time.perf_counter_ns()]
        generator.append_tokens(self.first_ids)
        for _ in range(count):
            generator.generate_next_token()
            ends.append(time.perf_counter_ns())
        return [end - start for start, end in itertools.pairwise(ends)]


def start() -> tuple[dict[str, str], Server]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import onnxruntime_genai

    def refuse(*_: object) -> Any:
        raise NotImplementedError("it only generates")

    return {"onnxruntime-genai": onnxruntime_genai.__version__}, GeneratingServer(refuse, Genai)


if __name__ == "__main__":
    serve("onnxruntime_genai", start)
