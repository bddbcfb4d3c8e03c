"""The models and inputs on which Troupe is compared with transformers.

tests/reference/make_model_cases.py turns them into fixtures; run it after a change here or in
tiny_model.py.
"""

import json
import zlib
from pathlib import Path
from typing import Any

from expert_layers import EXPERT_CONFIGS
from tiny_model import TinyModel
from wrappers import Wrapper

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/transformers"

REAL_MODELS = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
}

# With a context this short, the tiny Llama has frequencies in each of the three bands.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
DEEPSEEK_YARN = {**YARN, "mscale": 1.0, "mscale_all_dim": 0.7}
WINDOW = {"use_sliding_window": True, "sliding_window": 21}
GEMMA_DEFAULTS = (
    "hidden_activation",
    "max_position_embeddings",
    "query_pre_attn_scalar",
    "rms_norm_eps",
    "rope_local_base_freq",
    "rope_theta",
    "tie_word_embeddings",
)
RENAMED_GEMMA = Wrapper("gemma3", "model.language_model.", "lm_head.")

TINY_MODELS = {
    "tiny-llama": TinyModel("llama"),
    "tiny-llama-biases": TinyModel(
        "llama", "f32", tied=True, config={"attention_bias": True, "mlp_bias": True}
    ),
    "tiny-llama-llama3-rope": TinyModel("llama", "f16", config={"rope_scaling": LLAMA3_ROPE}),
    "tiny-llama-linear-rope": TinyModel(
        "llama", config={"rope_scaling": {"type": "linear", "factor": 4.0}}
    ),
    "tiny-llama-rope-parameters": TinyModel(
        "llama",
        config={
            "rope_parameters": {**LLAMA3_ROPE, "rope_theta": 300.0},
            "rope_theta": None,
            "dtype": "bfloat16",
            "torch_dtype": None,
        },
    ),
    # Published Qwen2 checkpoints name a window and switch it off.
    "tiny-qwen2": TinyModel(
        "qwen2",
        shards=3,
        padding_rows=31,
        config={**WINDOW, "use_sliding_window": False, "max_window_layers": 1},
    ),
    "tiny-qwen2-windows": TinyModel("qwen2", "f16", config={**WINDOW, "max_window_layers": 1}),
    "tiny-qwen2-layer-types": TinyModel(
        "qwen2",
        config={
            **WINDOW,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        },
    ),
    "tiny-qwen3": TinyModel("qwen3", tied=True),
    "tiny-qwen3-sharded": TinyModel("qwen3", "f32", shards=2),
    "tiny-gpt2": TinyModel("gpt2", "f32"),
    "tiny-gpt2-f16": TinyModel("gpt2", "f16"),
    "tiny-mistral": TinyModel("mistral", config={"sliding_window": 21}),
    "tiny-mistral-layer-types": TinyModel(
        "mistral",
        config={
            "sliding_window": 21,
            "layer_types": ["full_attention", "sliding_attention", "full_attention"],
            "rope_scaling": {**YARN, "attention_factor": 0.8},
        },
    ),
    "tiny-granite": TinyModel(
        "granite", tied=True, config={"attention_bias": True, "mlp_bias": True}
    ),
    # As Qwen advises it: the context stays as it was in the config.
    "tiny-qwen3-yarn": TinyModel("qwen3", context=256, config={"rope_scaling": YARN}),
    "tiny-llama-yarn-settings": TinyModel(
        "llama",
        config={
            "rope_scaling": {
                **YARN,
                "beta_fast": 12,
                "beta_slow": 2,
                "mscale": 2.0,
                "mscale_all_dim": 0.7,
                "truncate": False,
            }
        },
    ),
    # Only the layers that rotate take YaRN's scale, and only the other has the window.
    "tiny-smollm3": TinyModel(
        "smollm3", tied=True, config={**WINDOW, "no_rope_layer_interval": 2, "rope_scaling": YARN}
    ),
    "tiny-smollm3-listed": TinyModel("smollm3", config={"no_rope_layers": [0, 1, 1]}),
    "tiny-phi3": TinyModel("phi3", seed=1, config={"sliding_window": 21}),
    "tiny-gemma3": TinyModel(
        "gemma3_text", config={"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    ),
    "tiny-gemma3-rope-parameters": TinyModel(
        "gemma3_text",
        "f32",
        config={
            "layer_types": ["full_attention", "sliding_attention", "full_attention"],
            "rope_parameters": {
                "full_attention": {**YARN, "rope_theta": 900.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 70.0},
            },
            "rope_theta": None,
            "rope_local_base_freq": None,
        },
    ),
    "tiny-gemma2": TinyModel("gemma2"),
    "tiny-gemma3-capped": TinyModel("gemma3_text", config={"final_logit_softcapping": 9.0}),
    # As in the published ones, the text model's config leaves out what is usual.
    "tiny-gemma3-wrapped": TinyModel(
        "gemma3_text",
        tied=True,
        config=dict.fromkeys(GEMMA_DEFAULTS)
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        wrapper=Wrapper("gemma3"),
    ),
    "tiny-gemma3-renamed": TinyModel("gemma3_text", wrapper=RENAMED_GEMMA),
    "tiny-mistral3": TinyModel("mistral", shards=2, wrapper=Wrapper("mistral3")),
    "tiny-olmo2": TinyModel("olmo2"),
    # With any other theta, transformers gives the layers with a window this one all the same.
    "tiny-olmo3": TinyModel(
        "olmo3", layers=4, config={"sliding_window": 21, "rope_theta": 5e5, "rope_scaling": YARN}
    ),
    # Their seeds keep the prompts clear of ties between experts; make_model_cases.py checks that.
    "tiny-granitemoe": TinyModel("granitemoe", tied=True, seed=27, config={"attention_bias": True}),
    "tiny-mixtral": TinyModel("mixtral", "f16", seed=6, config={"sliding_window": 21}),
    "tiny-gpt-oss": TinyModel("gpt_oss", seed=0),
    "tiny-qwen2-moe": TinyModel("qwen2_moe", shards=3, seed=2, config={"mlp_only_layers": [1]}),
    "tiny-qwen3-moe": TinyModel("qwen3_moe", layers=4, seed=3, config={"decoder_sparse_step": 2}),
    "tiny-dots1": TinyModel("dots1", "f32", seed=48, config={"first_k_dense_replace": 1}),
    "tiny-deepseek-v3": TinyModel(
        "deepseek_v3", seed=3, config={"attention_bias": True, "rope_scaling": DEEPSEEK_YARN}
    ),
    "tiny-deepseek-v3-halves": TinyModel(
        "deepseek_v3",
        "f32",
        layers=2,
        config={"rope_interleave": False, "norm_topk_prob": False},
    ),
    "tiny-deepseek-v2": TinyModel("deepseek_v2", "f16", config={"rope_scaling": DEEPSEEK_YARN}),
}
# With its answer, each prompt lies wholly on one side of where LongRoPE's factors change. So no one
# server gives all the answers.
SHORT_CONTEXT = 64
LONGROPE_MODELS = {
    "tiny-phi4": TinyModel(
        "phi3",
        tied=True,
        config={
            "partial_rotary_factor": 0.75,
            "original_max_position_embeddings": SHORT_CONTEXT,
            "rope_scaling": {
                "type": "longrope",
                "short_factor": [1, 1.1, 1.3, 1.6, 2, 2.5],
                "long_factor": [1.2, 2, 3.5, 6, 11, 16],
            },
        },
    )
}
SEEDED_MODELS = TINY_MODELS | LONGROPE_MODELS
EXPERT_MODELS = [name for name, model in TINY_MODELS.items() if model.family in EXPERT_CONFIGS]
# Between them: every head size, norm, activation and number type, biases, windows and experts.
KERNEL_MODELS = ["tiny-qwen2-windows", "tiny-qwen3", "tiny-gpt2", "tiny-dots1"]

TEXTS = [
    "The harbour froze in January, and the ferries didn't run 'til March.",
    "I'LL say it's 3.14159, they've 1,000,000 or 12345678901234567890 of them",
    "  two spaces,   three,\ta tab\n\n\nthree lines\r\nand a trailing space ",
    "def mean(xs):\n    return sum(xs) / len(xs)  # x**2 >= 0 && y != [0]\n",
    "Größe, déjà vu, cafe\u0301, Ærøskøbing, İstanbul, Привет, γειά",
    "雪が降っています。你好，世界！ 안녕하세요 مرحبا नमस्ते ๑๒๓ ½ Ⅷ",
    "🧑\u200d🚀 👍🏽 🇳🇴 ❤\ufe0f \U0010ffff",
    "no\u00a0break\u2003em\u2028line\u3000wide\u200bzero\ufeffmark\x00\x04\x1b\x7f\x85",
    "<|im_start|>user\nHi<|im_end|> <|endoftext|>text<|turn|> <|end|><|im_",
    "https://example.com/a_b?c=d&e=%20#f " + "=" * 70 + "a" * 50,
]

CONVERSATIONS = [
    [{"role": "user", "content": "Why is the sky blue?"}],
    [
        {"role": "system", "content": "Answer in French."},
        {"role": "user", "content": '  Translate "good morning" & <b>thanks</b>.\n'},
        {"role": "assistant", "content": "Bonjour, et merci 🙂"},
        {"role": "user", "content": "Now count to five."},
    ],
]

SHORT_PROMPTS = ["A", "The lighthouse keeper climbed the stairs and", "def fibonacci(n):\n"]


def ledger(entries: int) -> str:
    """A long text that ends by asking for one of its first lines."""
    keepers = ["baker", "pilot", "weaver", "judge", "miner", "tailor", "doctor"]
    towns = ["Lisbon", "Oslo", "Quito", "Hanoi", "Perth", "Cairo", "Lyon", "Kyoto", "Lima"]
    goods = ["lanterns", "barrels", "violins", "maps", "clocks"]
    lines = [
        f"Entry {i}: the {keepers[i * i % 7]} from {towns[i * 4 % 9]} "
        f"sold {i * 37 % 89 + 2} {goods[i * 3 % 5]}."
        for i in range(1, entries + 1)
    ]
    return "\n".join([*lines, "To repeat what was written above, Entry 3: the"])


def prompts(name: str) -> list[str]:
    """The last has some 3,000 tokens for SmolLM2, 1,000 for GPT-2, 300 for Granite, else 600."""
    return [*SHORT_PROMPTS, ledger({"smollm2": 175, "gpt2": 76, "granite": 15}.get(name, 13))]


def conversations(name: str) -> list[list[dict[str, str]]]:
    """GPT-2 has no chat template. Granite's writes today's date if there is no system message."""
    if name == "granite":
        return [messages for messages in CONVERSATIONS if messages[0]["role"] == "system"]
    return [] if name == "gpt2" else CONVERSATIONS


def checksum(token_ids: list[int]) -> int:
    """Stands for a prompt's tokens in a fixture, which thousands of them would swamp."""
    return zlib.crc32(json.dumps(token_ids).encode())


def expected(name: str) -> Any:
    return json.loads((FIXTURES / f"{name}.json").read_text())
