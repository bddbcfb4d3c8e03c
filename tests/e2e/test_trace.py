"""A request's timeline, as Chrome trace events."""

from itertools import pairwise

import pytest

from asking import random_prompt

TRACED = {"trace": True, "max_tokens": 5, "ignore_eos": True}


def tracks_in(reply):
    events = reply["trace"]["traceEvents"]
    return {
        label["args"]["name"]: [
            event for event in events if event["ph"] == "X" and event["tid"] == label["tid"]
        ]
        for label in events
        if label["ph"] == "M"
    }


def test_each_choice_has_a_track_that_agrees_with_usage_and_timings(tiny):
    prompt = random_prompt(30)
    assert "trace" not in tiny.complete(prompt[:20], max_tokens=1)
    reply = tiny.complete(prompt, n=2, **TRACED)
    tracks = tracks_in(reply)
    assert list(tracks) == ["request", "choice 0", "choice 1"]
    whole, encode = tracks.pop("request")
    assert whole["dur"] == pytest.approx(reply["timings"]["total_ms"] * 1000, abs=2)
    for spans, cached in zip(tracks.values(), [20, 29], strict=True):
        assert [span["name"] for span in spans] == ["queue", "prompt", *["tokens"] * 4]
        assert spans[1]["args"] == {"tokens": 1, "prompt_tokens": 30, "cached_tokens": cached}
        assert all(a["ts"] + a["dur"] == b["ts"] for a, b in pairwise([encode, *spans]))
    assert max(spans[-1]["ts"] + spans[-1]["dur"] for spans in tracks.values()) == whole["dur"]


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_streams_last_chunk_has_the_trace(tiny, include_usage):
    with tiny.stream(prompt="a", stream_options={"include_usage": include_usage}, **TRACED) as it:
        *earlier, last = it
    assert "choice 0" in tracks_in(last)
    assert not any("trace" in chunk for chunk in earlier)


def test_a_search_has_a_track_for_each_beam(tiny):
    messages = [{"role": "user", "content": "Hello"}]
    fields = {"messages": messages, "use_beam_search": True, "n": 2, **TRACED}
    tracks = tracks_in(tiny.call("/v1/chat/completions", **fields))
    rounds = [sum(span["args"].get("tokens", 0) for span in tracks[f"beam {i}"]) for i in (0, 1)]
    assert rounds == [5, 4]
