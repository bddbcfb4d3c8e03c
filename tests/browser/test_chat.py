"""Talking to a model: sending, stopping, settings, keys, images and errors."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect
from visit import CHAT, saying

from pooling_models import EMBEDDERS
from server import eventually, serve
from tiny_model import CHAT_TEMPLATE, EOS
from vision_models import gray_png, write_qwen

pytest_plugins = ["page_fixtures"]

ENDLESS = {"logit_bias": {str(ord("a")): 100}}
PICTURE = {"name": "gray.png", "mimeType": "image/png", "buffer": gray_png(56)}
HAND_OVER = """([kind, name, type, content]) => {
  const data = new DataTransfer();
  data.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name, {type}));
  const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
  const event = kind === "paste" ? new ClipboardEvent(kind, options) : new DragEvent(kind, options);
  document.getElementById("message").dispatchEvent(event);
}"""


def hand_over(user, kind, name, content_type="image/png"):
    content = base64.b64encode(PICTURE["buffer"]).decode()
    user.page.evaluate(HAND_OVER, [kind, name, content_type, content])


def contents(request):
    return [message["content"] for message in request["messages"]]


def test_a_conversation_goes_on_and_tells_its_speed(visit, tiny):
    user = visit(tiny.url)
    expect(user.ask("<b>One</b>").locator(".markdown")).to_have_text("Hello.")
    expect(user.page.locator(".question")).to_have_text("<b>One</b>")
    speed = r"[\d.K]+ tokens/s.+ to first token\d+ tokens\d+ of \d+ cached"
    expect(user.ask("Two").locator(".speed")).to_have_text(re.compile(speed))
    assert contents(user.requests[-1]) == ["<b>One</b>", "Hello.", "Two"]

    user.added = saying("Again.")
    user.button("Retry").click()
    expect(user.page.locator(".markdown")).to_have_text(["Hello.", "Again."])
    assert user.requests[-1] == user.requests[-2]

    user.button("New chat").click()
    user.page.get_by_role("button", name="Explain").click()
    expect(user.page.locator(".markdown")).to_have_text(["Again."])
    assert contents(user.requests[-1]) == ["Explain how a rainbow forms, in three steps"]


def test_text_shows_while_it_streams_and_stop_frees_the_server(visit, tiny):
    user = visit(tiny.url)
    user.added = ENDLESS
    before = tiny.metric("vllm:request_success_total")
    user.send("Go on")
    expect(user.answer).to_contain_text("aaaa")
    user.button("Stop").click()
    expect(user.answer.locator(".speed")).to_have_text("Stopped")
    assert eventually(tiny.is_idle) and tiny.metric("vllm:request_success_total") == before


def test_the_keyboard_is_enough(visit, tiny):
    user = visit(tiny.url)
    user.added = ENDLESS
    keys = user.page.keyboard
    expect(user.page.get_by_label("Model", exact=True)).to_be_enabled()
    for key in ("a", "Shift+Enter", "b", "Enter"):
        keys.press(key)
    expect(user.answer).to_contain_text("aaaa")
    keys.press("Escape")
    expect(user.answer).to_contain_text("Stopped")
    assert contents(user.requests[-1]) == ["a\nb"]
    for name in ("Retry", "Copy the answer"):
        keys.press("Shift+Tab")
        expect(user.button(name)).to_be_focused()
    user.button("Settings").focus()
    keys.press("Enter")
    expect(user.page.get_by_label("System prompt")).to_be_focused()
    keys.press("Escape")
    expect(user.button("Settings")).to_be_focused()


def test_reasoning_is_folded(visit, tiny_folder):
    template = CHAT_TEMPLATE + "{{ '<think>\\n' if add_generation_prompt }}"
    with serve(tiny_folder, "--chat-template", template) as server:
        user = visit(server.url)
        bias = {str(EOS): 100, str(ord("m")): 90}
        user.added = saying("Yes") | {"thinking_token_budget": 3, "logit_bias": bias}
        answer = user.ask("Well?")
        expect(answer.locator(".markdown")).to_have_text("Yes")
        expect(answer.get_by_text("mmm")).to_be_hidden()
        answer.get_by_text("Reasoning").click()
        expect(answer.get_by_text("mmm")).to_be_visible()


def test_settings_reach_the_request_and_outlast_the_page(visit, tiny):
    user = visit(tiny.url)
    user.page.get_by_label("Model", exact=True).select_option("alias")
    user.button("Settings").click()
    entries = {"System prompt": "Be brief.", "Temperature": "0", "Max tokens": "2", "Seed": "-7"}
    for label, value in (entries | {"Top-p": "7"}).items():
        user.page.get_by_label(label).fill(value)
    user.button("Save").click()
    expect(user.page.get_by_label("Top-p")).to_be_focused()
    user.page.get_by_label("Top-p").fill("0.5")
    user.button("Save").click()
    user.page.reload()
    expect(user.ask("Hi")).to_contain_text("Reached the limit")
    expected = {"model": "alias", "temperature": 0, "top_p": 0.5, "max_tokens": 2, "seed": -7}
    assert expected.items() <= user.requests[-1].items()
    assert contents(user.requests[-1]) == ["Be brief.", "Hi"]
    stored = user.page.evaluate("Object.values(localStorage)")
    assert [json.loads(record)["version"] for record in stored] == [1, 1]


@pytest.mark.parametrize("record", ['{"version": 2, "seed": "3"}', "{", '{"version":1,"seed":{}}'])
def test_settings_of_another_version_or_damaged_ones_are_ignored(visit, tiny, record):
    user = visit(tiny.url)
    user.page.evaluate("(record) => localStorage.setItem('troupe.settings', record)", record)
    user.page.reload()
    expect(user.ask("Hi")).to_contain_text("Hello.")
    assert "seed" not in user.requests[-1]


def test_the_page_asks_for_a_key_and_does_not_keep_it_for_good(visit, tiny_folder):
    with serve(tiny_folder, "--api-key", "sesame") as server:
        user = visit(server.url)
        for complaint, key in [("needs an API key", "barley"), ("does not know", "sesame")]:
            expect(user.page.get_by_role("alert")).to_contain_text(complaint)
            user.button("Enter a key").click()
            user.page.keyboard.press("Control+a")
            user.page.keyboard.type(f"{key}\n")
        expect(user.ask("Hi")).to_contain_text("Hello.")
        assert "sesame" not in user.page.evaluate("JSON.stringify(localStorage)")


def test_a_refusal_names_its_cause_and_does_not_spoil_later_turns(visit, tiny):
    user = visit(tiny.url)
    expect(user.ask("x" * 70000).get_by_role("alert")).to_contain_text(re.compile("400: .*65536"))
    expect(user.ask("Hi")).to_contain_text("Hello.")
    assert contents(user.requests[-1]) == ["Hi"]


def test_an_error_in_the_stream_keeps_the_text_so_far(visit, tiny):
    user = visit(tiny.url)
    user.added = ENDLESS | {"timeout_ms": 500}
    answer = user.ask("Hi")
    expect(answer.locator(".markdown")).to_contain_text("aaaa")
    expect(answer.get_by_role("alert")).to_contain_text("The answer broke off")


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ({"status": 502, "body": "<h1>No gateway</h1>"}, "The server answered 502"),
        ({"body": 'data: {"choices": [{"delta": {"content": "a"}}]}\n\n'}, "connection was lost"),
        (None, "cannot be reached"),
    ],
)
def test_trouble_on_the_way_is_told(visit, tiny, reply, complaint):
    user = visit(tiny.url)
    user.page.route(CHAT, lambda route: route.fulfill(**reply) if reply else route.abort())
    expect(user.ask("Hi").get_by_role("alert")).to_contain_text(complaint)


def test_a_model_that_only_embeds_cannot_be_chosen(visit, tiny, tmp_path):
    with serve(EMBEDDERS["bert-mean"].write(tmp_path), "--served-model-name", "bert") as server:
        user = visit(server.url)
        expect(user.page.get_by_role("alert")).to_contain_text("None of this server's models")
        user.page.get_by_label("Message").fill("Hi")
        expect(user.button("Send")).to_be_disabled()
        both = [each.http.get("/v1/models").json()["data"][0] for each in (server, tiny)]
    user = visit(tiny.url)
    user.page.route("**/v1/models", lambda route: route.fulfill(json={"data": both}))
    user.page.reload()
    expect(user.page.locator("option:disabled")).to_have_text("bert (embeddings only)")
    expect(user.page.get_by_label("Model", exact=True)).to_have_value("tiny")


def test_images_are_picked_pasted_dropped_and_removed(visit, tmp_path):
    with serve(write_qwen(tmp_path)) as server:
        user = visit(server.url)
        with user.page.expect_file_chooser() as asking:
            user.button("Attach images").click()
        asking.value.set_files(PICTURE)
        hand_over(user, "paste", "pasted.png")
        hand_over(user, "drop", "dropped.png")
        expect(user.page.locator("#attachments img")).to_have_count(3)
        hand_over(user, "drop", "notes.txt", "text/plain")
        expect(user.page.get_by_role("alert")).to_contain_text("notes.txt is not a PNG")
        user.page.locator("#files").set_input_files(PICTURE | {"buffer": bytes(10 << 20)})
        expect(user.page.get_by_role("alert")).to_contain_text("gray.png does not fit")
        user.button("Remove pasted.png").click()
        expect(user.ask("What is this?")).to_contain_text("Hello.")
        expect(user.page.locator(".question img")).to_have_count(2)
        assert server.metric("vllm:mm_cache_queries_total") == 2


def test_a_chat_with_images_goes_on_with_a_model_that_takes_none(visit, tiny_folder, tmp_path):
    names = ("--served-model-name", "seeing", "blind")
    with serve(write_qwen(tmp_path), tiny_folder, *names) as server:
        user = visit(server.url)
        expect(user.button("Attach images")).to_be_visible()
        user.page.locator("#files").set_input_files(PICTURE)
        expect(user.page.locator("#attachments img")).to_have_count(1)
        user.ask("What is this?")
        user.page.get_by_label("Model", exact=True).select_option("blind")
        expect(user.ask("And now?")).to_contain_text("Hello.")
        assert user.requests[-1]["messages"][0]["content"] == "What is this?"


def test_a_model_without_eyes_takes_no_images(visit, tiny):
    user = visit(tiny.url)
    expect(user.page.get_by_label("Model", exact=True)).to_be_enabled()
    expect(user.button("Attach images")).to_be_hidden()
    hand_over(user, "paste", "pasted.png")
    expect(user.page.get_by_role("alert")).to_have_text("This model takes no images.")
