"""Published chat templates render as in Jinja2, and the calls that they write are read back."""

import collections
import contextlib
import json
import os
import re
import subprocess

import pytest

from published_templates import RaisedError, compiled, published_templates
from server import PROGRAM
from template_conversations import (
    BOOKING_CALL,
    CONVERSATIONS,
    FORECAST,
    FORECAST_CALL,
    QUESTION,
    TOOLS,
    Conversation,
    calling,
)
from tiny_model import SPECIAL_TOKENS

pytestmark = pytest.mark.real_model

TOKENS = {"bos_token": SPECIAL_TOKENS[0], "eos_token": SPECIAL_TOKENS[1]}
# The templates of each family that knows calls, by their files' names.
FAMILIES = {
    "hermes": r"Nous.*|ibm-granite-granite-4.*|Qwen-QwQ.*|qwen2_5(_base|_v2)?"
    r"|qwen3(_v2|_vl|_instruct.*|_thinking.*)?",
    "qwen_xml": r"Qwen3-Coder|qwen3_(coder|\d).*|nemotron_3.*|StepFun.*",
    "llama3": r"llama3_[12]",
    "mistral_list": r".*Mistral-Nemo.*",
    "mistral_args": r"Mistral-Small.*|.*(Ministral|Devstral).*|mistral_(large|medium).*",
    "granite": r"ibm-granite-granite-3.*",
    "deepseek_v3": r"deepseek.*[Rr]1.*|deepseekv3(_v[234])?",
    "deepseek_v3.1": r".*DeepSeek-V3\.1|deepseekv3_v[56]",
    "deepseek_v3.2": r".*DeepSeek-V3\.2",
    "deepseek_v4": r".*DeepSeek-V4.*",
    "deepseek_v4.1": r"deepseekv4_1.*",
    "harmony": r"gptoss",
}
# It needs variables of its own.
UNSERVED = {"fireworks-ai-llama-3-firefunction-v2"}


@pytest.fixture(scope="module")
def templates():
    return published_templates()


@pytest.fixture(scope="module")
def ask(tiny_folder):
    """Gives an order to tests/templates/template_driver.cpp."""
    words = [PROGRAM.parent / "tests/template_driver", tiny_folder]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:

        def exchange(action, file, **order):
            line = json.dumps({"action": action, "template": str(file), **order})
            driver.stdin.write(line.encode() + b"\n")
            driver.stdin.flush()
            return json.loads(driver.stdout.readline())

        yield exchange
    assert driver.returncode == 0


def in_jinja2(file, conversation):
    variables = {**TOKENS, "tools": None, "documents": None, **conversation.variables}
    return compiled(file).render(
        messages=conversation.messages,
        add_generation_prompt=conversation.add_generation_prompt,
        **variables,
    )


def agrees(reply, file, conversation):
    """A template's own complaint has to be passed on; Python's wording of other errors need not."""
    try:
        expected = in_jinja2(file, conversation)
    except Exception as failure:
        said = str(failure)[:100] if isinstance(failure, RaisedError) else ""
        return "error" in reply and said in reply["error"]
    return reply.get("result") == expected


def test_templates_render_or_fail_as_in_jinja2(templates, ask, report):
    def ours(file, conversation):
        return ask("render", file, **vars(conversation))

    differing = []
    rendered = collections.Counter()
    for file in templates:
        for name, conversation in CONVERSATIONS.items():
            reply = ours(file, conversation)
            rendered[file] += "result" in reply
            # Some print the date, which may have changed in between.
            if not agrees(reply, file, conversation) and not agrees(
                ours(file, conversation), file, conversation
            ):
                differing.append(f"{file.stem}: {name}: {reply.get('error', 'no error')}")
    assert not differing, "\n".join(differing)
    assert len(templates) == 160 and all(rendered.values())
    cases = len(templates) * len(CONVERSATIONS)
    report(f"{len(templates)} published templates: {rendered.total()} of {cases} cases render")


def own_spelling(file, calls):
    """The conversation as the template writes it, or None if it writes no such calls."""
    as_text = [{**c, "arguments": json.dumps(c["arguments"], ensure_ascii=False)} for c in calls]
    # Some of DeepSeek's want the arguments as text, and some write calls only without content.
    for spelled, content in [(calls, ""), (as_text, ""), (as_text, None)]:
        messages = [QUESTION, *calling(*spelled, content=content)]
        with contextlib.suppress(RaisedError, TypeError):
            if "Zoë" in (text := in_jinja2(file, Conversation(messages, {"tools": TOOLS}))):
                return text
    return None


def read_back(ask, file, whole, opening):
    """What the parser makes of the first answer in `whole`, whose prompt alone is `opening`."""
    # The two can differ from the middle of a tag on.
    prompt = re.sub(r"<[^<>]*\Z", "", os.path.commonprefix([whole, opening]))  # noqa: RUF071
    answer = whole[len(prompt) : whole.index("outcome")]
    order = {"messages": [QUESTION], "tools": TOOLS, "prompt": prompt, "answer": answer}
    return ask("read", file, **order)["result"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_familys_calls_are_recognised_and_read_back(templates, ask, family):
    files = [file for file in templates if re.fullmatch(FAMILIES[family], file.stem)]
    assert files
    takes_one = family in ("llama3", "harmony")
    calls = [BOOKING_CALL] if takes_one else [BOOKING_CALL, FORECAST_CALL]
    for file in files:
        assert ask("format", file) == {"result": family}, file.stem
        opening, whole = (
            ask("prompt", file, messages=messages, tools=TOOLS)["result"]
            for messages in ([QUESTION], [QUESTION, *calling(*calls)])
        )
        assert read_back(ask, file, whole, opening) == calls, file.stem
        # Granite 3's leaves that to the client.
        if family != "granite":
            opening = in_jinja2(file, Conversation([QUESTION], {"tools": TOOLS}))
            assert read_back(ask, file, own_spelling(file, calls), opening) == calls, file.stem


def test_a_tool_loop_reaches_the_prompt_whatever_the_template_knows(templates, ask):
    messages = [QUESTION, *calling(FORECAST_CALL)]
    lacking = {}
    for file in templates:
        reply = ask("prompt", file, messages=messages, tools=[FORECAST])
        parts = ["Will it snow?", "Tells the weather.", "Longyearbyen", "sleet"]
        if missing := [part for part in parts if part not in reply.get("result", "")]:
            lacking[file.stem] = reply.get("error", missing)
    assert set(lacking) == UNSERVED, json.dumps(lacking, indent=1)
