#!/usr/bin/env python3
"""Makes tests/fixtures/gguf/ with llama.cpp's tools, and records what other programs read there.

Usage: make_gguf_cases.py LLAMA_CPP_SOURCE LLAMA_CPP_BIN [NAME...]

Needs torch, transformers, gguf and sentencepiece. A NAME is "types", "tokenizers", or a model of
tests/e2e/gguf_cases.py, whose answers go to tests/fixtures/transformers/gguf-NAME.json.
"""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
sys.path.insert(0, sys.argv[1])
sys.path.insert(0, f"{sys.argv[1]}/gguf-py")

import gguf
import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers
from conversion import get_model_class
from conversion.base import TextModel
from safetensors.torch import load_file, save_file

import model_cases
from gguf_cases import CONVERTED, FIXTURES, QUANTIZED, SPLIT, file_of, shape_of
from make_model_cases import EXPERT_TIE, Reference, one_case_a_line

TOOLS = Path(sys.argv[2])
TYPES = "Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4"
SPLITTINGS = "gpt-2 smollm llama-bpe dbrx qwen2 tekken gpt-4o"
# Without marks that combine, for which llama.cpp's patterns differ from those of the models.
TEXTS = [
    *model_cases.TEXTS[:4],
    "camelCase HTTPServer we'RE Größe Привет 雪が 🙂 path/\n/to 12345",
    "<s>one </s> two<think>   three</s>",
    " " * 13,
    "",
]


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


# Types


def random_block(kind: Any, random: np.random.Generator) -> Any:
    """Any bytes are a block, which tries more than a quantizer would write."""
    while True:
        block = random.integers(0, 256, gguf.GGML_QUANT_SIZES[kind][1], np.uint8)
        with np.errstate(all="ignore"):
            if block[0] != 255 and np.isfinite(gguf.dequantize(block, kind)).all():
                return block


def make_types() -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(FIXTURES / "types.gguf", "none")
    writer.add_custom_alignment(64)
    for name in TYPES.split():
        kind = gguf.GGMLQuantizationType[name]
        blocks = 4 if gguf.GGML_QUANT_SIZES[kind][0] > 32 else 12
        rows = np.stack([random_block(kind, random) for _ in range(blocks)]).reshape(2, -1)
        if name == "MXFP4":
            rows[0, 0], rows[0, 17] = 0, 1  # Scales that are subnormal.
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.values", gguf.dequantize(rows, kind))
    finish(writer)


# Tokenizers


def vocabulary_writer(name: str, model: str, tokens: list[str], types: list[int]) -> Any:
    writer = gguf.GGUFWriter(FIXTURES / f"tokenizer-{name}.gguf", "llama")
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_bos_token_id(tokens.index("<s>"))
    writer.add_eos_token_id(tokens.index("</s>"))
    return writer


def write_byte_level(splitting: str) -> None:
    """It is trained on whole texts, so its merges cross the borders of words and show them."""
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    trained.pre_tokenizer = byte_level(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=440, initial_alphabet=byte_level.alphabet(), show_progress=False
    )
    trained.train_from_iterator(
        [*TEXTS[1:5], *["12345", "lCase", "'RE", "/\n/", "n't"] * 4], trainer
    )
    model = json.loads(trained.to_str())["model"]
    # No merge makes the last of these.
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "Ġharbour"]
    types = [1] * len(tokens) + [3, 3, 4]
    writer = vocabulary_writer(splitting, "gpt2", [*tokens, "<s>", "</s>", "<think>"], types)
    writer.add_tokenizer_pre(splitting)
    writer.add_token_merges([" ".join(pair) for pair in model["merges"]])
    finish(writer)


def write_sentencepiece(name: str, *, bare: bool) -> None:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[:4]),
        model_writer=model,
        model_type="bpe",
        vocab_size=420,
        byte_fallback=True,
        user_defined_symbols=["<think>"],
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    tokens = [pieces.id_to_piece(token) for token in range(len(pieces))]
    kinds = {"<unk>": 2, "<s>": 3, "</s>": 3, "<think>": 4}
    types = [6 if token.startswith("<0x") else kinds.get(token, 1) for token in tokens]
    writer = vocabulary_writer(name, "llama", tokens, types)
    # Published vocabularies have tokens of equal score too.
    writer.add_token_scores([pieces.get_score(token) // 8 for token in range(len(pieces))])
    if bare:
        writer.add_add_space_prefix(False)
        writer.add_add_bos_token(False)
    finish(writer)


def ids_of(name: str, text: str) -> Any:
    model = FIXTURES / f"tokenizer-{name}.gguf"
    words: list[str | Path] = [
        TOOLS / "llama-tokenize",
        "-m",
        model,
        "--ids",
        "--no-escape",
        "--stdin",
    ]
    return json.loads(
        subprocess.run(words, input=text.encode(), capture_output=True, check=True).stdout
    )


def make_tokenizers() -> None:
    for splitting in SPLITTINGS.split():
        write_byte_level(splitting)
    write_sentencepiece("sentencepiece", bare=False)
    write_sentencepiece("sentencepiece-bare", bare=True)
    names = [*SPLITTINGS.split(), "sentencepiece", "sentencepiece-bare"]
    ids = {name: [ids_of(name, text) for text in TEXTS] for name in names}
    assert len({json.dumps(each) for each in ids.values()}) == len(names)
    cases = json.dumps({"texts": TEXTS, "ids": ids}, separators=(",", ":"))
    (FIXTURES / "tokenizers.json").write_text(cases + "\n")


# Models


def convert(folder: Path, target: Path, *, split: bool = False) -> None:
    """The converter knows published tokenizers by a hash, and so has to be told of this one."""
    converter = get_model_class(
        json.loads((folder / "config.json").read_text())["architectures"][0]
    )
    with (
        mock.patch.object(converter, "set_vocab", TextModel._set_vocab_gpt2),
        mock.patch.object(
            transformers.AutoTokenizer,
            "from_pretrained",
            transformers.PreTrainedTokenizerFast.from_pretrained,
        ),
        mock.patch.object(converter, "get_vocab_base_pre", return_value="gpt-2"),
    ):
        kind = gguf.LlamaFileType.MOSTLY_BF16
        converter(folder, kind, target, model_name="tiny", split_max_tensors=15 * split).write()


def leave_out_masks(folder: Path) -> None:
    """GPT-2's, which the converter has no name for."""
    weights = load_file(folder / "model.safetensors")
    kept = {name: each for name, each in weights.items() if not name.endswith(".attn.bias")}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


def make_model(name: str, folder: Path) -> None:
    with shape_of(name):
        (CONVERTED | QUANTIZED)[name].write(folder)
    leave_out_masks(folder)
    reference = Reference(folder)
    if name in QUANTIZED:
        convert(folder, folder / "whole.gguf")
        options = ["--tensor-type", "attn_k=q5_0", "--token-embedding-type", "q3_k"]
        quantize: list[str | Path] = [
            TOOLS / "llama-quantize",
            *options,
            folder / "whole.gguf",
            file_of(name),
        ]
        subprocess.run([*quantize, "Q4_K_M"], capture_output=True, check=True)
        dequantized = transformers.AutoModelForCausalLM.from_pretrained(
            FIXTURES, gguf_file=file_of(name).name, dtype=torch.float32
        )
        for model in (reference.exact, reference.rounded):
            model.load_state_dict(dequantized.state_dict())
    else:
        convert(folder, FIXTURES / f"{name}.gguf", split=name == SPLIT)
    chats = model_cases.CONVERSATIONS if name == "llama" else []
    sections = {
        "conversations": [reference.conversation(messages) for messages in chats],
        "completions": [
            reference.completion(prompt) for prompt in model_cases.prompts(f"gguf-{name}")
        ],
    }
    if min(reference.margins, default=1) < EXPERT_TIE:
        raise SystemExit(f"{name} comes too near a tie; give it another seed")
    (model_cases.FIXTURES / f"gguf-{name}.json").write_text(one_case_a_line(sections))


def main() -> None:
    torch.set_grad_enabled(False)
    FIXTURES.mkdir(exist_ok=True)
    others = {"types": make_types, "tokenizers": make_tokenizers}
    for name in sys.argv[3:] or [*others, *CONVERTED, *QUANTIZED]:
        if name in others:
            others[name]()
        else:
            with tempfile.TemporaryDirectory() as scratch:
                make_model(name, Path(scratch))
        print(name, flush=True)


if __name__ == "__main__":
    main()
