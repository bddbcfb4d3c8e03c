"""Runs sentence-transformers: for each line of JSON with sentences, a line with what it took."""

import json
import sys
import time

import sentence_transformers
import torch


def main() -> None:
    name, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    model = sentence_transformers.SentenceTransformer(name, device="cpu")
    for line in sys.stdin:
        calls = json.loads(line)
        began = time.perf_counter()
        vectors = [model.encode(sentences) for sentences in calls]
        seconds = time.perf_counter() - began
        print(json.dumps([seconds, vectors[-1][-1].tolist()]), flush=True)


if __name__ == "__main__":
    main()
