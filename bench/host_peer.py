"""Does what tokenizer_times.cpp does, with the `tokenizers` library on one thread."""

import json
import os
import sys
import timeit
from pathlib import Path
from typing import Any

import tokenizers


def time_texts(tokenizer: Any, texts: list[str], rounds: int) -> dict[str, Any]:
    """With the library's cache of words warm."""
    ids = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    times = timeit.repeat(lambda: tokenizer.encode_batch(texts), repeat=rounds, number=1)
    return {"seconds": min(times), "ids": ids}


def main() -> None:
    file, texts_file, rounds = sys.argv[1:]
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer = tokenizers.Tokenizer.from_file(file).compile()
    lists = json.loads(Path(texts_file).read_text())
    print(json.dumps({name: time_texts(tokenizer, lists[name], int(rounds)) for name in lists}))


if __name__ == "__main__":
    main()
