#!/usr/bin/env python3
"""Records what transformers and tokenizers make of the cases in tests/e2e/model_cases.py.

Needs torch and transformers. Writes tests/fixtures/transformers/NAME.json for each NAME given,
or for all.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import model_cases
from routing_margins import watch_margins
from wrappers import VISION_MODULES

NEW_TOKENS = 12
TOP = 5
# Two tokens this close could swap places within the tests' tolerance, so an answer ends there.
TIE = 4e-3
# Rounding in float32 could swap two experts this close, which changes a tiny model's answer.
EXPERT_TIE = 2e-4

Json = dict[str, Any]


class Reference:
    def __init__(self, folder: Path) -> None:
        # Not transformers' own tokenizer, which drops a step of SmolLM2's.
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.templates = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        self.exact = load(folder, torch.float32)
        self.rounded = load(folder, torch.bfloat16)
        self.margins = watch_margins(self.exact)

    def logprobs(self, logits: Any) -> Any:
        """Rows that pad the vocabulary count in the softmax, but are no tokens."""
        return logits[0].double().log_softmax(-1)[:, : self.tokenizer.get_vocab_size()]

    def text(self, text: str) -> Json:
        ids = self.tokenizer.encode(text).ids
        return {"ids": ids, "decoded": self.tokenizer.decode(ids, skip_special_tokens=False)}

    def conversation(self, messages: list[dict[str, str]]) -> Json:
        prompt = self.templates.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True
        )
        ids = self.tokenizer.encode(prompt, add_special_tokens=False).ids
        return {"prompt": prompt, "ids": ids, "answer": self.answer(ids)}

    def completion(self, prompt: str) -> Json:
        ids = self.tokenizer.encode(prompt).ids
        return {"length": len(ids), "crc": model_cases.checksum(ids), "answer": self.answer(ids)}

    def greedy(self, prompt: list[int]) -> Any:
        """The likeliest tokens of each step, with their log-probabilities."""
        rows, cache, tokens = [], None, torch.tensor([prompt])
        for _ in range(NEW_TOKENS):
            output = self.exact(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
            row = self.logprobs(output.logits)[-1]
            best = row.topk(2)
            if best.values[0] - best.values[1] < TIE:
                break
            rows.append(row)
            cache, tokens = output.past_key_values, best.indices[None, :1]
        return torch.stack(rows).topk(TOP)

    def answer(self, prompt: list[int]) -> Json:
        top = self.greedy(prompt)
        ids = top.indices[:, 0].tolist()
        forced = self.rounded(torch.tensor([prompt + ids[:-1]]), logits_to_keep=len(ids))
        errors = (self.logprobs(forced.logits).gather(1, top.indices) - top.values).abs()
        return {
            "text": self.tokenizer.decode(ids),
            "top_ids": top.indices.tolist(),
            "top_logprobs": top.values.round(decimals=6).tolist(),
            "bfloat16_mean_error": round(errors.mean().item(), 6),
            "bfloat16_max_error": round(errors.max().item(), 6),
        }


def load(folder: Path, dtype: Any) -> Any:
    wraps = "text_config" in json.loads((folder / "config.json").read_text())
    kind = transformers.AutoModelForImageTextToText if wraps else transformers.AutoModelForCausalLM
    # The other kinds of attention leave out soft caps and sinks.
    model, loading = kind.from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", output_loading_info=True
    )
    missing = [key for key in loading["missing_keys"] if not key.startswith(VISION_MODULES)]
    if missing or loading["unexpected_keys"]:
        raise SystemExit(f"{folder} does not fit its config: {loading}")
    return model.eval()


def record(name: str, folder: Path) -> dict[str, list[Json]]:
    reference = Reference(folder)
    shares_tokenizer = name in model_cases.SEEDED_MODELS and name != "tiny-llama"
    texts = [] if shares_tokenizer else model_cases.TEXTS
    chats = [] if shares_tokenizer else model_cases.conversations(name)
    sections = {
        "made_with": [{tool.__name__: tool.__version__ for tool in (transformers, tokenizers)}],
        "texts": [reference.text(text) for text in texts],
        "conversations": [reference.conversation(messages) for messages in chats],
        "completions": [reference.completion(prompt) for prompt in model_cases.prompts(name)],
    }
    if reference.margins:
        margin = min(reference.margins)
        print(f"{name}: the smallest margin between experts is {margin:.1e}")
        if name in model_cases.SEEDED_MODELS and margin < EXPERT_TIE:
            raise SystemExit(f"{name} comes too near a tie; give it another seed")
    return sections


def one_case_a_line(sections: dict[str, list[Json]]) -> str:
    def section(key: str, cases: list[Json]) -> str:
        lines = ",".join("\n" + json.dumps(case, separators=(",", ":")) for case in cases)
        return f'"{key}":[{lines}]'

    return "{" + ",\n".join(section(key, cases) for key, cases in sections.items()) + "}\n"


def checkpoint(name: str, scratch: Path) -> Path:
    if name in model_cases.SEEDED_MODELS:
        return model_cases.SEEDED_MODELS[name].write(scratch)
    wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    return Path(snapshot_download(model_cases.REAL_MODELS[name], allow_patterns=wanted))


def main() -> None:
    torch.set_grad_enabled(False)
    model_cases.FIXTURES.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or [*model_cases.SEEDED_MODELS, *model_cases.REAL_MODELS]:
        with tempfile.TemporaryDirectory() as scratch:
            sections = record(name, checkpoint(name, Path(scratch)))
        (model_cases.FIXTURES / f"{name}.json").write_text(one_case_a_line(sections))
        print(name, flush=True)


if __name__ == "__main__":
    main()
