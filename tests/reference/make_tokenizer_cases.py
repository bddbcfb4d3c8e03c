"""Writes tests/fixtures/tokenizer_cases.json: small tokenizers and the ids that they give.

There is one trained tokenizer of each kind, and each variant is a JSON merge patch on one of them.
BPE is trained on unsplit lines, so its merges reach across words and a cut in the wrong place
changes the ids.
"""

import base64
import json
import random
import struct
from collections import Counter
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

Json = dict[str, Any]

OUTPUT = Path(__file__).parent.parent / "fixtures" / "tokenizer_cases.json"

TEXTS = [
    "",
    " ",
    "Hello, world! It's 2024; WE'LL pay $1234567.89 (they'd've).",
    "  two  spaces \t\n\n  if x:\r\n\treturn --y...\n   ",
    "naïve café 東京。ひらがな 🦩 x²½ ٣٤ Ⅻ Ⓐb_c",
    "a\u00a0\u00a0b\u180e\u180e c\u0085\u2028d\u3000 \x1c\x00e\u200d\x0b 'ſ",
    "e\u0301 a\u0301\u0323 \u212b ﬁ Ｑ İ ΟΔΟΣ \u1100\u1161\u11a8 가\u11a7 \u0958",
    "<s>Hi</s> <s <s><s>x <S> ＜s＞",
    "a  <left>  b  <right>  <both>  <both>c <right>\n\n\n\nd",
    "cat cats a_cat (cat) écat Yesterday YESTERDAY <tool><tool>! é東",
    "zzqq qzz q",
]

# For the other kinds, after those above.
MORE_TEXTS = [
    "<s> Hi ▁there</s>  <unk> z<unk> <0x41>",
    "I do not , you ' re n't\ufffd\ue000\u00ad 𠀀a丽 ##s cats\u0903\u20dd",
    "ﬁ\u0301 Ｑ\u0301\u0301 a\u0301\u0323\r\n\u00ad\u0301 aaaaaaaaaaaaa llllll",
]

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN = LLAMA3.replace(r"\p{N}{1,3}", r"\p{N}")
DIALECT = [
    r"\w+",
    r"[\w]+",
    r"\W",
    r"\b",
    r"\B.",
    r"^\s|.$",
    r"[^\S\r\n]+",
    r"\p{Han}+|\p{^L}{,2}",
    r"[^(\s|[.,!。])]+",
    r"\h+|\u00a0|\v|\x{6771}",
    r"l*",
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
SPECIAL = ["<s>", "</s>", "<unk>"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
KNOWN_TEXTS = [TEXTS[2], TEXTS[3], TEXTS[9], "café naive 東 οδοσ"]


def step(kind: str, **settings: Any) -> Json:
    return {"type": kind, **settings}


def byte_level(use_regex: bool = False, add_prefix_space: bool = False) -> Json:
    return step(
        "ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=True, use_regex=use_regex
    )


def split(regex: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return step("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def splitting(*steps: Json) -> Json:
    return {"pre_tokenizer": step("Sequence", pretokenizers=steps)}


def normalizing(*steps: Json) -> Json:
    return {"normalizer": step("Sequence", normalizers=steps)}


def added(content: str, *flags: str) -> Json:
    names = ["special", "normalized", "single_word", "lstrip", "rstrip"]
    return {"id": 0, "content": content, **{name: name in flags for name in names}}


def template(before: list[int], after: list[int]) -> Json:
    text = {"Sequence": {"id": "A", "type_id": 0}}
    first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in "xy")
    tokens = {
        name: {"id": name, "ids": ids, "tokens": ["?"] * len(ids)}
        for name, ids in [("x", before), ("y", after)]
    }
    return step(
        "TemplateProcessing", single=[first, text, last], pair=[text], special_tokens=tokens
    )


def train() -> Json:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=6,
        show_progress=False,
    )
    # Without z and q in any merge, a variant can take them out of the vocabulary.
    lines = [text.replace("<s>", "") for text in TEXTS[:-1]]
    tokenizer.train_from_iterator([*lines, "a" * 64], trainer)
    base: Json = json.loads(tokenizer.to_str())
    return base


def published_layouts(base: Json) -> dict[str, Json]:
    merge_lines = ["#version: 0.2", *(" ".join(pair) for pair in base["model"]["merges"])]
    digits = step("Digits", individual_digits=True)
    return {
        "GPT-2": {
            **splitting(byte_level(use_regex=True)),
            "model": {"type": None, "merges": merge_lines, "continuing_subword_prefix": ""},
            "added_tokens": [added("<s>", "special", "normalized")],
            "post_processor": byte_level(),
        },
        "SmolLM2": splitting(digits, byte_level(use_regex=True)),
        "Llama 3": {
            **splitting(split(LLAMA3), byte_level()),
            "model": {"ignore_merges": True, "vocab": {"Ġspaces": len(base["model"]["vocab"])}},
            "post_processor": step("Sequence", processors=[byte_level(), template([0], [])]),
        },
        "Qwen": {**splitting(split(QWEN), byte_level()), "normalizer": step("NFC")},
    }


def normalizer_variants() -> dict[str, Json]:
    simple = ["NFD", "NFKC", "NFKD", "Lowercase"]
    return {
        **{kind: normalizing(step(kind)) for kind in simple},
        "StripAccents": normalizing(step("NFD"), step("StripAccents")),
        "Strip left": normalizing(step("Strip", strip_left=True, strip_right=False)),
        "Strip, Prepend": normalizing(
            step("Strip", strip_left=True, strip_right=True), step("Prepend", prepend="é ")
        ),
        "Replace": normalizing(
            step("Replace", pattern={"String": "."}, content="$1"),
            step("Replace", pattern={"Regex": r"\s+|(?=w)"}, content="_"),
        ),
    }


def pre_tokenizer_variants() -> dict[str, Json]:
    steps = {
        **{
            f"Split {behavior}, invert {invert}": split(r"[\s.l-]", behavior, invert)
            for behavior in BEHAVIORS
            for invert in (False, True)
        },
        **{f"Split {regex}": split(regex) for regex in DIALECT},
        "Split at empty matches": split("l*", "MergedWithNext"),
        "Split at a string": {**split(""), "pattern": {"String": "."}},
        "Digits in runs": step("Digits", individual_digits=False),
        "Punctuation": step("Punctuation", behavior="Contiguous"),
        "Whitespace": step("Whitespace"),
        "WhitespaceSplit": step("WhitespaceSplit"),
    }
    return {
        **{name: splitting(first, byte_level()) for name, first in steps.items()},
        "prefix space": splitting(split(","), byte_level(use_regex=True, add_prefix_space=True)),
        "a step after ByteLevel": splitting(byte_level(), step("Digits", individual_digits=True)),
    }


def model_variants(base: Json) -> dict[str, Json]:
    vocab = base["model"]["vocab"]
    gaps = {"z": None, "q": None}
    fallback = {**gaps, "<0x7A>": vocab["z"]}
    merges = base["model"]["merges"]
    return {
        "dropped bytes": {"model": {"vocab": gaps}},
        "unknown": {"model": {"vocab": gaps, "unk_token": "</s>"}},
        "fused unknown": {"model": {"vocab": gaps, "unk_token": "</s>", "fuse_unk": True}},
        "byte fallback": {"model": {"vocab": fallback, "unk_token": "</s>", "byte_fallback": True}},
        "an unknown token that is never needed": {"model": {"unk_token": "<unk>"}},
        "repeated merges": {"model": {"merges": merges + merges[:40]}},
    }


def added_token_variants() -> dict[str, Json]:
    tokens = [
        added("<s>", "special"),
        added("<left>", "lstrip"),
        added("<right>", "rstrip", "special"),
        added("<both>", "lstrip", "rstrip"),
        added("\n\n"),
        added("cat", "single_word"),
        added("Yesterday", "normalized"),
        added("<tool>"),
        added("<tool>!"),
        added("s>x"),
        added("é東"),
        added("ï"),
    ]
    roberta = step(
        "RobertaProcessing",
        cls=["<s>", 0],
        sep=["</s>", 1],
        trim_offsets=True,
        add_prefix_space=False,
    )
    return {
        "added tokens": {"added_tokens": tokens},
        "added tokens, lowercased": {"added_tokens": tokens, **normalizing(step("Lowercase"))},
        "normalized special tokens": {
            "added_tokens": [added("<s>", "special", "normalized"), added("$", "special")],
            **normalizing(step("NFKC"), step("Lowercase")),
        },
        "template": {"post_processor": template([0, 5], [1])},
        "Roberta": {"post_processor": roberta},
    }


def variants(base: Json) -> dict[str, Json]:
    return {
        "plain": {},
        **published_layouts(base),
        **normalizer_variants(),
        **pre_tokenizer_variants(),
        **model_variants(base),
        **added_token_variants(),
    }


def metaspace(prepend_scheme: str = "always", split: bool = True) -> Json:
    return step("Metaspace", replacement="▁", prepend_scheme=prepend_scheme, split=split)


def replace(old: str, new: str) -> Json:
    return step("Replace", pattern={"String": old}, content=new)


def decoding_by(*steps: Json) -> Json:
    return {"decoder": step("Sequence", decoders=steps)}


def with_model(model: Json) -> Json:
    tokens = [added(token, "special") for token in SPECIAL]
    return {"added_tokens": tokens, "model": model, "post_processor": template([0], [])}


def train_sentencepiece() -> Json:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    trainer = trainers.BpeTrainer(
        special_tokens=SPECIAL + BYTE_TOKENS, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator([*(" " + text for text in KNOWN_TEXTS), "a" * 64], trainer)
    return with_model(json.loads(tokenizer.to_str())["model"])


def common_pieces(mark: str) -> Counter[str]:
    """The library's trainers for WordPiece and Unigram give another result in each run."""
    words = [mark + word for text in KNOWN_TEXTS for word in text.split()]
    return Counter(
        word[start : start + size]
        for word in [*words, "aaaa", "lll", "cats"]
        for size in (1, 2, 4)
        for start in range(len(word))
    )


def build_word_piece() -> Json:
    pieces = [*SPECIAL, *common_pieces(""), "do not", "'", "n't", "'re"]
    spellings = dict.fromkeys([*pieces, *("##" + piece for piece in common_pieces(""))])
    vocab = {spelling: token for token, spelling in enumerate(spellings)}
    settings = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 12}
    return {
        **with_model({"vocab": vocab, "unk_token": "<unk>", **settings}),
        "pre_tokenizer": step("BertPreTokenizer"),
        "post_processor": step("BertProcessing", cls=["<s>", 0], sep=["</s>", 1]),
        "decoder": step("WordPiece", prefix="##", cleanup=True),
    }


def build_unigram() -> Json:
    noise = random.Random(1)
    vocab = [[token, 0.0] for token in SPECIAL + BYTE_TOKENS[0x70:0xD0]]
    vocab += [[piece, -noise.uniform(2, 12)] for piece in common_pieces("▁") if piece != "w"]
    return {
        **with_model({"vocab": vocab, "unk_id": 2}),
        **splitting(metaspace()),
        **decoding_by(metaspace()),
    }


def precompiled(rules: dict[str, str]) -> Json:
    """A double-array trie, in which a node's children lie at its base XOR their byte."""
    keys = {key.encode(): value.encode() for key, value in rules.items()}
    nodes = {0: 0}
    bases: set[int] = set()
    replacements = bytearray()

    def place(prefix: bytes, index: int) -> None:
        labels = sorted({(key + b"\0")[len(prefix)] for key in keys if key.startswith(prefix)})
        base = min(set(range(256)) - bases - {used ^ label for used in nodes for label in labels})
        bases.add(base)
        nodes[index] |= (index ^ base) << 10 | (prefix in keys) << 8
        nodes.update({base ^ label: label for label in labels})
        if prefix in keys:
            nodes[base] = 1 << 31 | len(replacements)
            replacements.extend(keys[prefix] + b"\0")
        for label in filter(None, labels):
            place(prefix + bytes([label]), base ^ label)

    place(b"", 0)
    trie = struct.pack("<257I", 1024, *(nodes.get(index, 1 << 31) for index in range(256)))
    return step("Precompiled", precompiled_charsmap=base64.b64encode(trie + replacements).decode())


def sentencepiece_variants() -> dict[str, Json]:
    fuse = [replace("▁", " "), step("ByteFallback"), step("Fuse")]
    strip = decoding_by(*fuse, step("Strip", content=" ", start=1, stop=0))
    llama = {**normalizing(step("Prepend", prepend="▁"), replace(" ", "▁")), **strip}
    tokens = [
        added("<s>", "special"),
        added("</s>", "special", "rstrip"),
        added("cat", "normalized"),
    ]
    at_spaces = {**split("", "MergedWithPrevious"), "pattern": {"String": " "}}
    return {
        "Llama 2": llama,
        "Phi-3": {**llama, "added_tokens": tokens},
        "Mistral": {**splitting(metaspace("first", False)), **strip, "added_tokens": tokens},
        "Gemma": {**normalizing(replace(" ", "▁")), **splitting(at_spaces), **decoding_by(*fuse)},
        "no fallback": {**llama, "model": {"byte_fallback": False}},
        **{
            f"Metaspace {scheme}": {
                **normalizing(step("NFKC")),
                **splitting(metaspace(scheme)),
                **decoding_by(metaspace(scheme), step("ByteFallback")),
            }
            for scheme in ("always", "first", "never")
        },
    }


def word_piece_variants() -> dict[str, Json]:
    def bert(on: bool, lowercase: bool, strip_accents: bool | None) -> Json:
        settings = {"lowercase": lowercase, "strip_accents": strip_accents}
        return normalizing(
            step("BertNormalizer", clean_text=on, handle_chinese_chars=on, **settings)
        )

    return {
        "BERT uncased": bert(True, True, None),
        "BERT cased": bert(True, False, None),
        "BERT, accents only": {**bert(False, False, True), "decoder": {"cleanup": False}},
    }


def unigram_variants() -> dict[str, Json]:
    rules = {"ﬁ": "fi", "Ｑ": "H", "e\u0301": "é", "\u00ad": "", "\r": " ", "\u00a0": " "}
    old_metaspace = step("Metaspace", replacement="▁", add_prefix_space=True)
    return {
        "Unigram": {},
        "XLM-RoBERTa": {
            "normalizer": precompiled(rules),
            **splitting(step("WhitespaceSplit"), old_metaspace),
        },
        "Unigram with bytes": {
            "model": {"byte_fallback": True},
            **splitting(metaspace(split=False)),
            **decoding_by(metaspace(), step("ByteFallback")),
        },
    }


def patched(document: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(document) if isinstance(document, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = patched(result.get(key), value)
    return result


def expectations(base: Json, name: str, patch: Json) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(patched(base, patch)))
    case = {
        "name": name,
        "patch": patch,
        "size": max(tokenizer.get_vocab().values()) + 1,
        "ids": [tokenizer.encode(text).ids for text in TEXTS],
    }
    if name == "plain" or "added_tokens" in patch or "post_processor" in patch:
        case["decodings"] = [decoding(tokenizer, ids) for ids in id_lists(tokenizer)]
        tokenizer.encode_special_tokens = True
        case["plain_ids"] = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
    return case


def other_expectations(kind: str, base: Json, name: str, patch: Json) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(patched(base, patch)))
    encodings = [tokenizer.encode(text).ids for text in TEXTS + MORE_TEXTS]
    size = tokenizer.get_vocab_size()
    noise = random.Random(size).choices(range(size + 9), k=60)
    letter = tokenizer.token_to_id("a")
    return {
        "name": name,
        "kind": kind,
        "patch": patch,
        "size": size,
        "ids": encodings,
        "decodings": [decoding(tokenizer, ids) for ids in [noise, *encodings[2:5], encodings[-3]]],
        "continuations": [tokenizer.decode([letter, *ids])[1:] for ids in encodings],
    }


def id_lists(tokenizer: Tokenizer) -> list[list[int]]:
    """Random ids are mostly broken UTF-8. The last list ends beyond the vocabulary."""
    size = tokenizer.get_vocab_size()
    bird = [tokenizer.token_to_id(byte) for byte in ["ð", "Ł", "<s>", "¦", "©", "ð", "Ł"]]
    noise = random.Random(size).choices(range(size), k=40)
    return [bird, noise, list(range(size - 12, size + 2))]


def decoding(tokenizer: Tokenizer, ids: list[int]) -> Json:
    return {
        "ids": ids,
        "text": tokenizer.decode(ids, skip_special_tokens=False),
        "text_without_special": tokenizer.decode(ids, skip_special_tokens=True),
    }


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def main() -> None:
    base = train()
    cases = [compact(expectations(base, name, patch)) for name, patch in variants(base).items()]
    kinds = {
        "SentencePiece": (train_sentencepiece(), sentencepiece_variants()),
        "WordPiece": (build_word_piece(), word_piece_variants()),
        "Unigram": (build_unigram(), unigram_variants()),
    }
    others = [
        compact(other_expectations(kind, file, name, patch))
        for kind, (file, patches) in kinds.items()
        for name, patch in patches.items()
    ]
    lines = [
        f'{{"tokenizers":"{tokenizers.__version__}",',
        f'"texts":{compact(TEXTS)},',
        f'"base":{compact(base)},',
        f'"more_texts":{compact(MORE_TEXTS)},',
        f'"kinds":{compact({kind: file for kind, (file, _) in kinds.items()})},',
        '"other_variants":[',
        ",\n".join(others),
        "],",
        '"variants":[',
        ",\n".join(cases),
        "]}\n",
    ]
    OUTPUT.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
