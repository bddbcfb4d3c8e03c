"""The prompt whose scores are compared with transformers.

tests/reference/make_scoring_cases.py turns it into a fixture; run it after a change here or in
tiny_model.py.
"""

from model_cases import FIXTURES

FIXTURE = FIXTURES / "scoring.json"
# Between them: a scale of the logits, rows that pad the vocabulary, a final norm with a bias, and
# a norm of the last update.
MODELS = ["tiny-granitemoe", "tiny-qwen2", "tiny-gpt2", "tiny-gemma3"]

# More rows than a step can read out.
PROMPT = [(index * index * 7 + index) % 256 for index in range(70)]


def some_numbers(rows: list[list[float]]) -> list[float]:
    """A few of each row, which together come from all columns."""
    return [number for index, row in enumerate(rows) for number in row[index % 48 :: 48]]
