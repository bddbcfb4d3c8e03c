#!/usr/bin/env python3
"""Records what other software makes of the models in tests/e2e/pooling_models.py.

Needs torch, transformers, peft and sentence-transformers. Writes tests/fixtures/pooling_cases.json.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import sentence_transformers
import tokenizers
import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import pooling_models as cases
from make_model_cases import Json, one_case_a_line


def listed(numbers: Any) -> Any:
    return numbers.astype("float64").round(6).tolist()


def embeddings(name: str, scratch: Path) -> Json:
    folder = cases.EMBEDDERS[name].write(scratch / name)
    model = sentence_transformers.SentenceTransformer(str(folder), device="cpu")
    found = {"vectors": listed(model.encode(cases.TEXTS, batch_size=1))}
    if model.prompts.get("query"):
        found["queries"] = listed(model.encode(cases.TEXTS, batch_size=1, prompt_name="query"))
    if name == cases.ADAPTED:
        adapter = cases.write_adapter(scratch / "adapter")
        peft.PeftModel.from_pretrained(model[0].auto_model, adapter).merge_and_unload()
        found["adapted"] = listed(model.encode(cases.TEXTS, batch_size=1))
    return found


def pair_logits(name: str, scratch: Path) -> list[Json]:
    folder = cases.RERANKERS[name].write(scratch / name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    found = []
    for kept in cases.KEPT_TOKENS:
        tokenizer.enable_truncation(kept or cases.CONTEXT, strategy="longest_first")
        pairs = [tokenizer.encode(cases.QUERY, text) for text in cases.TEXTS]
        logits = []
        for pair in pairs:
            types = {"token_type_ids": torch.tensor([pair.type_ids])}
            more = types if cases.RERANKERS[name].is_encoder else {}
            logits.append(round(model(torch.tensor([pair.ids]), **more).logits.item(), 6))
        found.append({"kept": kept, "logits": logits, "tokens": sum(map(len, pairs))})
    return found


def real_models() -> Json:
    embedder = sentence_transformers.SentenceTransformer(cases.REAL_EMBEDDER, device="cpu")
    reranker = sentence_transformers.CrossEncoder(cases.REAL_RERANKER, device="cpu")
    pairs = [(cases.REAL_QUERY, text) for text in cases.REAL_TEXTS]
    return {
        "vectors": listed(embedder.encode(cases.REAL_TEXTS)),
        "scores": listed(reranker.predict(pairs)),
    }


def main() -> None:
    torch.set_grad_enabled(False)
    versions = {tool.__name__: tool.__version__ for tool in (sentence_transformers, transformers)}
    sections: dict[str, list[Json]] = {"made_with": [versions], "real": [real_models()]}
    with tempfile.TemporaryDirectory() as scratch:
        for name in cases.EMBEDDERS:
            sections[name] = [embeddings(name, Path(scratch))]
        for name in cases.RERANKERS:
            sections[name] = pair_logits(name, Path(scratch))
    cases.FIXTURE.write_text(one_case_a_line(sections))


if __name__ == "__main__":
    main()
