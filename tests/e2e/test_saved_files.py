"""Config, model and request files as editors and other systems save them."""

import codecs
import json

import pytest

from server import refusal, serve
from tiny_model import TinyModel

TEMPLATE = "{% for message in messages %}\n«{{ message.content }}»\n{% endfor %}\n"
CONTEXTS = json.dumps([{"id": "greeting", "prompt": "Grüß dich 😀"}], indent=1, ensure_ascii=False)
MODEL = TinyModel(generation_config={"repetition_penalty": 3.0})
REQUEST = {"messages": [{"role": "user", "content": "é"}], "max_tokens": 8, "temperature": 0}
WAYS_TO_SAVE = {
    "mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE and CR": lambda text: (
        codecs.BOM_UTF16_BE + text.replace("\n", "\r").encode("utf-16-be")
    ),
}


def behaviour(folder, save):
    """Of a server all of whose text files are saved in one way."""
    MODEL.write(folder)
    config = f"model: {folder}\nserved_model_name: [modèle]\ncontexts: {folder}/my contexts.json\n"
    config += f"chat-template: '{folder}/mön.jinja'  # the operator's\n"
    texts = {file.name: file.read_text() for file in folder.glob("*.json")}
    texts |= {"my config.yaml": config, "my contexts.json": CONTEXTS, "mön.jinja": TEMPLATE}
    for name, text in texts.items():
        (folder / name).write_bytes(save(text))
    with serve(f"--config={folder}/my config.yaml") as server:
        reply = server.call("/v1/chat/completions", **REQUEST, return_token_ids=True)
        context = server.http.get("/v1/contexts/greeting").json()["token_ids"]
        return server.model, reply["prompt_token_ids"], reply["choices"], context


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    result = behaviour(tmp_path_factory.mktemp("plain"), str.encode)
    assert result[:2] == ("modèle", list("«é»\n".encode()))
    return result


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_files_mean_the_same_however_they_are_saved(plain, tmp_path, way):
    assert behaviour(tmp_path / "Мои модели (1)", WAYS_TO_SAVE[way]) == plain


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--config", "\nhost: é\n"),
        ("--chat-template", TEMPLATE),
        ("--contexts", CONTEXTS[:50] + "]"),
    ],
)
def test_an_encoding_that_cannot_be_known_is_named(tiny_folder, tmp_path, flag, text):
    file = tmp_path / "saved"
    for content, cause in [
        (text.encode("cp1252", errors="ignore"), "UTF-8"),
        (text.encode("utf-16-le"), "UTF-16 without a byte order mark"),
        (text.encode("utf-16")[:-1], "cannot be read as UTF-16"),
    ]:
        file.write_bytes(content)
        message = refusal(tiny_folder, flag, file)
        assert cause in message and str(file) in message


def test_a_request_body_works_or_is_told_to_be_utf8(tiny):
    text = json.dumps(REQUEST, indent=1, ensure_ascii=False)

    def post(content):
        return tiny.http.post("/v1/chat/completions", content=content)

    expected = post(text.encode()).json()["choices"]
    assert post(WAYS_TO_SAVE["mark and CRLF"](text)).json()["choices"] == expected
    for encoding in ("utf-16", "utf-16-le", "utf-16-be", "cp1252"):
        reply = post(text.encode(encoding))
        assert reply.status_code == 400 and "UTF-8" in reply.json()["error"]["message"]
