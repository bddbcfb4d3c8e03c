"""What published templates are rendered with.

As transformers leaves them for a template, messages have no null fields, and hold their reasoning
under both of its names.
"""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


def tool(name: str, description: str, properties: Json, **more: Any) -> Json:
    parameters = {"type": "object", "properties": properties, **more}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def typed(kind: str | list[str], description: str, **more: Any) -> Json:
    return {"type": kind, "description": description, **more}


FORECAST = tool(
    "get_forecast",
    "Tells the weather.",
    {
        "city": typed("string", "A town, such as Tromsø."),
        "days": typed("integer", "How far ahead.", minimum=1, default=3),
    },
    required=["city"],
)
BOOKING = tool(
    "book_trip",
    'Books a trip for <b>one</b> "guest" & their dog.\nIt can\'t be undone.',
    {
        "note": typed("string", "Free text."),
        "code": typed("string", "Digits.", pattern="^\\d+$"),
        "seat": typed("string", "Where to sit.", enum=["aisle", "窓側"], default="aisle"),
        "budget": typed("number", "In €.", maximum=1e21, default=0.5),
        "insured": typed("boolean", "Whether to insure it.", default=False),
        "stops": typed("array", "On the way.", items={"type": "string"}),
        "guest": typed(
            "object",
            "Who goes.",
            properties={"name": typed("string", "In full."), "adult": typed("boolean", "Over 18.")},
            required=["name"],
        ),
    },
    required=["note", "guest"],
    additionalProperties=False,
)
# Many templates fail on these, and have to fail in Troupe too.
AWKWARD = tool(
    "search",
    "",
    {
        "query": typed(["string", "null"], "Or nothing.", nullable=True, default=None),
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "order": {"oneOf": [{"const": "new"}, typed("number", "A weight.")]},
        "items": {"type": "array", "items": {"type": "object", "properties": {"type": {}}}},
        "place": {"$ref": "#/$defs/place"},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    },
    **{"$defs": {"place": {"type": "string", "enum": []}}},
)
TOOLS = [FORECAST, BOOKING]
BARE = {"type": "function", "function": {"name": "now"}}

FORECAST_CALL = {"name": "get_forecast", "arguments": {"city": "Longyearbyen", "days": 2}}
BOOKING_CALL = {
    "name": "book_trip",
    "arguments": {
        "note": 'Say "hei" & <wave>\n\tto 世界 🙂 \\ it\'s {fine}',
        "code": "42",
        "budget": 1250.75,
        "insured": True,
        "stops": ["Bodø", "Å"],
        "guest": {"name": "Zoë", "adult": False},
    },
}


def said(role: str, content: Any, reasoning: str = "") -> Json:
    thoughts = {"thinking": reasoning, "reasoning_content": reasoning} if reasoning else {}
    return {"role": role, "content": content, **thoughts}


def calling(*calls: Json, content: str | None = "", reasoning: str = "") -> list[Json]:
    """The assistant's message, and the result of each call."""
    made = [{"id": f"call0000{i}", "type": "function", "function": c} for i, c in enumerate(calls)]
    results = [
        {
            **said("tool", '{"outcome": "sleet, 2 °C"}'),
            "tool_call_id": call["id"],
            "name": c["name"],
        }
        for call, c in zip(made, calls, strict=True)
    ]
    return [{**said("assistant", content, reasoning), "tool_calls": made}, *results]


@dataclass(frozen=True)
class Conversation:
    messages: list[Json]
    variables: Json = field(default_factory=dict)
    add_generation_prompt: bool = True


SYSTEM = said("system", " Answer briefly.\n")
QUESTION = said("user", "Will it snow?")
ANSWER = said("assistant", "It will.")
REASONED = said("assistant", "It will.", "\nIt is winter.\n")
THANKS = said("user", "Thanks. And later?")
WITH_TOOLS = {"tools": TOOLS}

CONVERSATIONS = {
    "plain": Conversation([QUESTION]),
    "system": Conversation([SYSTEM, QUESTION, ANSWER, THANKS]),
    "finished": Conversation([SYSTEM, QUESTION, REASONED], add_generation_prompt=False),
    "roles out of turn": Conversation([ANSWER, QUESTION, SYSTEM, said("developer", ""), THANKS]),
    "non-ASCII": Conversation(
        [said("system", "\u3000İß\u00a0"), said("user", "\u2003Grüß 世界 🙂 e\u0301\r\n\x1f")]
    ),
    "parts": Conversation([said("user", [{"type": "text", "text": text} for text in "ab"])]),
    "documents": Conversation([QUESTION], {"documents": [{"title": "Ice", "text": "It's cold."}]}),
    "tools": Conversation([SYSTEM, QUESTION], WITH_TOOLS),
    "simple tool": Conversation(
        [QUESTION, *calling(FORECAST_CALL)],
        # FireFunction's template reads the last two.
        {"tools": [FORECAST], "functions": "[]", "datetime": "noon"},
    ),
    "awkward tool": Conversation([QUESTION], {"tools": [AWKWARD]}),
    "bare tool": Conversation(
        [QUESTION, *calling({"name": "now", "arguments": {}})], {"tools": [BARE]}
    ),
    "call": Conversation([QUESTION, *calling(BOOKING_CALL)], WITH_TOOLS),
    "arguments as text": Conversation(
        [QUESTION, *calling({**FORECAST_CALL, "arguments": '{"city": "Oslo"}'})], WITH_TOOLS
    ),
    "parallel calls": Conversation(
        [SYSTEM, QUESTION, *calling(FORECAST_CALL, BOOKING_CALL, content="Wait."), ANSWER, THANKS],
        WITH_TOOLS,
    ),
    "reasoned call": Conversation(
        [QUESTION, *calling(FORECAST_CALL, reasoning="I'll look.")],
        {**WITH_TOOLS, "enable_thinking": True},
    ),
    "reasoning": Conversation([QUESTION, REASONED, THANKS]),
    "reasoning in the content": Conversation(
        [QUESTION, said("assistant", "<think>\nIt is winter.\n</think>\n\nIt will."), THANKS]
    ),
    "thinking on": Conversation(
        [QUESTION, REASONED, THANKS],
        {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    ),
    "thinking off": Conversation(
        [QUESTION, REASONED, THANKS], {"enable_thinking": False, "thinking": False}
    ),
}
