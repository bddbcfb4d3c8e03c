"""Runs OpenVINO GenAI: for each line of JSON with prompts, a line with when their tokens came.

The first line that it writes is why it cannot open the model, or null.
"""

import json
import os
import sys
import time
from typing import Any

import numpy as np
import openvino
import openvino_genai

# Its default of 256 reads prompts more slowly.
STEP_TOKENS = 2048
# Of 32 tokens each.
KV_BLOCKS = 128


def open_pipeline(path: str, threads: int) -> Any:
    scheduler = openvino_genai.SchedulerConfig()
    scheduler.max_num_batched_tokens = STEP_TOKENS
    scheduler.num_kv_blocks = KV_BLOCKS
    scheduler.enable_prefix_caching = False
    # KV as in the other servers. Its default, 8 bits, decodes more slowly.
    properties = {"INFERENCE_NUM_THREADS": threads, "KV_CACHE_PRECISION": "f16"}
    return openvino_genai.ContinuousBatchingPipeline(path, scheduler, "CPU", properties)


def generate(pipeline: Any, prompts: list[list[int]], new_tokens: int) -> list[list[float]]:
    greedy = openvino_genai.GenerationConfig(max_new_tokens=new_tokens, ignore_eos=True)
    tensors = [openvino.Tensor(np.array([prompt], np.int64)) for prompt in prompts]
    sent = time.perf_counter()
    handles = [pipeline.add_request(number, ids, greedy) for number, ids in enumerate(tensors)]
    arrivals: list[list[float]] = [[] for _ in handles]
    while pipeline.has_non_finished_requests():
        pipeline.step()
        now = time.perf_counter() - sent
        for handle, times in zip(handles, arrivals, strict=True):
            while handle.can_read():
                times += [now for output in handle.read().values() for _ in output.generated_ids]
    return arrivals


def main() -> None:
    path, threads = sys.argv[1:]
    # The library logs to standard output.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        pipeline = open_pipeline(path, int(threads))
    except (RuntimeError, IndexError, ValueError) as failure:
        print(json.dumps(str(failure).strip().splitlines()[-1]), file=answers)
        return
    print("null", file=answers)
    for line in sys.stdin:
        print(json.dumps(generate(pipeline, *json.loads(line))), file=answers)


if __name__ == "__main__":
    main()
