"""The requests on which the sampling controls are compared with outside references.

tests/reference/make_sampling_cases.py turns them into a fixture; run it after a change here or in
tiny_model.py.
"""

from typing import Any, NamedTuple

from model_cases import FIXTURES
from tiny_model import VOCABULARY

FIXTURE = FIXTURES / "sampling.json"
MODELS = ["tiny-llama", "tiny-qwen2"]

# A third of the vocabulary, so that it shows whether a penalty counts the prompt.
PROMPT = [index * 3 % 256 for index in range(90)]
NEW_TOKENS = 48

# Makes a few tokens come again and again, so that their counts matter. Two are in the prompt.
FAVOURITES = {"6": 7, "7": 7, "9": 7, "10": 7}

GREEDY: dict[str, dict[str, Any]] = {
    "repetition": {"repetition_penalty": 1.4},
    "repetition rewarded": {"repetition_penalty": 0.8},
    "repetition of negative scores": {
        "repetition_penalty": 1.2,
        "logit_bias": {str(token): -20 for token in range(VOCABULARY)},
    },
    "presence": {"presence_penalty": 1.5},
    "presence rewarded": {"presence_penalty": -1},
    "frequency": {"frequency_penalty": 0.6, "logit_bias": FAVOURITES},
    "frequency rewarded": {"frequency_penalty": -0.5},
    "all": {
        "repetition_penalty": 1.2,
        "frequency_penalty": 0.3,
        "presence_penalty": 0.7,
        "logit_bias": FAVOURITES,
    },
}

# Only the first token is drawn.
DRAWN: dict[str, dict[str, Any]] = {
    "min_p": {"temperature": 1, "min_p": 0.2},
    "min_p when hot": {"temperature": 2, "min_p": 0.4},
    "min_p of 1": {"temperature": 1, "min_p": 1},
    "min_p and top_k": {"temperature": 2, "min_p": 0.1, "top_k": 3},
    "min_p and top_p": {"temperature": 2, "min_p": 0.3, "top_p": 0.7},
    "min_p and repetition": {"temperature": 1, "min_p": 0.3, "repetition_penalty": 0.7},
}


class Search(NamedTuple):
    n: int
    length_penalty: float
    # So many of the tokens that the model likes best become end tokens, or no beam would end.
    stop_tokens: int


# Beams cross the end of a block.
BEAM_PROMPT = PROMPT[:11]
BEAM_TOKENS = 10

BEAMS = {
    "one beam": Search(1, 1, 3),
    "no early end": Search(3, 1, 0),
    "early ends": Search(4, 1, 8),
    "early ends, length ignored": Search(4, 0, 8),
    "early ends, long favoured": Search(4, 2, 8),
    "early ends, short favoured": Search(2, -1, 12),
    "as wide as its ends allow": Search(10, 0.8, 9),
}
