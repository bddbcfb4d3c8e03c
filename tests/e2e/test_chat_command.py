"""`troupe chat`, through pipes and on a terminal."""

import socket

import pytest

from mock_openai import DONE, MODEL, Cut, Hang, Reply, answer, delta, event, finish, refuse, usage
from server import PATIENCE_S, PROGRAM, eventually, serve
from terminal import on_terminal, troupe


def chat(server, *flags, **options):
    return troupe("chat", "--url", server.url, *flags, **options)


def turns(request):
    return [(message["role"], message["content"]) for message in request.body["messages"]]


def test_troupe_answers_as_it_does_over_http(tiny_folder):
    with serve(tiny_folder, "--api-key", "sesame") as server:
        messages = [{"role": "system", "content": "Be brief."}]
        settings = {"max_tokens": 12, "temperature": 0.8, "seed": 7}
        letters = list(range(ord("a"), ord("z")))
        for question in ("Grüß dich", "And then?"):
            messages.append({"role": "user", "content": question})
            reply = server.call(
                "/v1/chat/completions", messages=messages, allowed_token_ids=letters, **settings
            )
            messages.append(
                {"role": "assistant", "content": reply["choices"][0]["message"]["content"]}
            )
        result = chat(
            server,
            *("--system-prompt", "Be brief.", "--max-tokens", 12, "--temperature", "0.8"),
            *("--seed", 7, "--extra-body", f'{{"allowed_token_ids": {letters}}}', "--stats"),
            stdin="Grüß dich\nAnd then?\n".encode(),
            env={"OPENAI_API_KEY": "sesame"},
        )
        assert result.status == 0
        assert result.out.splitlines() == [messages[2]["content"], messages[4]["content"]]
        assert result.err.count("12 tokens in") == result.err.count("cut off") == 2

        assert "wants a valid key" in chat(server, "-q", "Hi").err
        wrong = chat(server, "-q", "Hi", "--api-key", "sesame", "--model-name", "nobody")
        assert wrong.status == 1 and "HTTP 404" in wrong.err and "nobody" in wrong.err


def test_flags_become_fields_and_nothing_else_is_sent(mock):
    flags = ["--top_k", 5, "--extra-body", '{"top_p": null, "a": 1}', "--top-p", "0.5"]
    assert chat(mock, "-q", "Hi", *flags).out == "answer 1\n"
    (request,) = mock.requests
    messages = [{"role": "user", "content": "Hi"}]
    assert request.body == {
        "model": MODEL,
        "messages": messages,
        "stream": True,
        "top_k": 5,
        "a": 1,
    }
    assert request.path == "/v1/chat/completions" and "authorization" not in request.headers


def test_piped_lines_are_turns_or_commands(mock):
    lines = ["one", "", "/usr/bin?", "/clear", '"""', "a", "", "  b", '"""', "/system Rhyme."]
    lines += ["three", "/exit", "never"]
    result = chat(mock, "--system-prompt", "S", stdin="\r\n".join(lines).encode("utf-8-sig"))
    assert [turns(request) for request in mock.requests] == [
        [("system", "S"), ("user", "one")],
        [("system", "S"), ("user", "one"), ("assistant", "answer 1"), ("user", "/usr/bin?")],
        [("system", "S"), ("user", "a\n\n  b")],
        [("system", "Rhyme."), ("user", "three")],
    ]
    assert (result.status, result.err) == (0, "")
    result = chat(mock, stdin=b"/nothing\nnever")
    assert (result.status, result.err) == (1, "troupe: /nothing is no command; see /help\n")


def test_a_dash_asks_all_of_the_input(mock):
    assert chat(mock, "-q", "-", stdin="é\r\n/clear".encode("utf-16")).status == 0
    assert turns(mock.requests[0]) == [("user", "é\n/clear")]
    assert "line 2 of the input" in chat(mock, stdin="a\né\n".encode("latin-1")).err


def test_control_characters_are_spelled_out_and_a_pipe_gets_no_reasoning(mock):
    text = "a\x1b[2Jb\x9bc\x07\x7f\r\n\té"
    mock.script = lambda _: Reply([delta(reasoning="hm"), delta(content=text), finish(), DONE])
    assert chat(mock, stdin=b"1\n2\n").out == "a\\x1b[2Jb\\x9bc\\x07\\x7f\n\té\n" * 2
    assert turns(mock.requests[1])[1] == ("assistant", text)
    mock.script = lambda _: refuse(500, "no\x1b]0;x\x9c")
    assert chat(mock, "-q", "Hi").err == "troupe: HTTP 500: no\\x1b]0;x\\x9c\n"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply([b"<h1>Bad Gateway</h1>\n"], 502), "HTTP 502: <h1>Bad Gateway</h1>"),
        (Reply([delta(content="a"), event(error={"message": "oh"})]), "error in the stream: oh"),
        (Reply([delta(content="a"), usage(1, 1)]), "stream ended early"),
        (Reply([delta(content="a"), Cut()]), "connection lost"),
        (Reply([b"data: {oh\n\n"]), "malformed stream: an event is not valid JSON"),
        (Reply([b'{"choices": []}']), "malformed stream: the reply has no event"),
    ],
)
def test_a_failure_ends_a_piped_chat(mock, reply, cause):
    mock.script = lambda _: reply
    result = chat(mock, stdin=b"one\ntwo\n")
    assert result.status == 1 and cause in result.err and len(mock.requests) == 1


def test_a_missing_server_or_a_wrong_address_is_named(mock):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        result = troupe("chat", "--url", address)
        assert result.status == 1
        assert f"no server answers at http://{address}/v1" in result.err and "refused" in result.err
        # Nor does a proxy, which is not asked about this host.
        assert chat(mock, "-q", "Hi", env={"http_proxy": address, "no_proxy": None}).status == 0
        refused = troupe("chat", "--url", f"http://me:hush@{address}").err
        assert "takes no user" in refused and "hush" not in refused
    mock.models = refuse(404, "nothing here")
    assert "lists no model (HTTP 404: nothing here)" in chat(mock, "-q", "Hi").err
    assert chat(mock, "-q", "Hi", "--model-name", "m").status == 0
    assert "control character" in chat(mock, "--api-key", "a\r\nX: y").err


def test_on_a_terminal_ctrl_c_stops_the_answer_and_ctrl_d_the_chat(mock):
    replies = [
        Reply([delta(reasoning_content="hm\x1b"), delta(content="\n\nso far"), Hang()]),
        refuse(429, "busy"),
        answer("fine"),
    ]
    mock.script = lambda _: replies.pop(0)
    with on_terminal(PROGRAM, "chat", "--url", mock.url) as terminal:
        assert MODEL in terminal.read_until("> ")
        terminal.type("one\n")
        assert terminal.read_until("so far").endswith("\x1b[2mhm\\x1b\x1b[22m\r\n\r\nso far")
        terminal.type("\x03")
        terminal.read_until("> ")
        assert eventually(lambda: mock.hung_up == 1)
        terminal.type("two\n")
        assert "HTTP 429: busy" in terminal.read_until("> ")
        terminal.type("three\n")
        assert "fine" in terminal.read_until("> ")
        terminal.type("\x04")
        assert terminal.process.wait(PATIENCE_S) == 0
    assert turns(mock.requests[2]) == [
        ("user", "one"),
        ("assistant", "\n\nso far"),
        ("user", "three"),
    ]


def test_lines_are_edited_recalled_and_dropped(mock):
    home, up = "\x01", "\x1b[A"
    with on_terminal(PROGRAM, "chat", "--url", mock.url, env={"LC_ALL": "C"}) as terminal:
        replies = {f"llö{home}he": "answer 1", f"{up}!": "answer 2", "/help": "stops an answer."}
        for keys, reply in replies.items():
            terminal.read_until("> ")
            terminal.type(f"{keys}\n")
            # Moving the cursor may write the prompt again, so only one after the reply is new.
            terminal.read_until(reply)
        terminal.read_until("> ")
        terminal.type("dropped")
        terminal.read_until("dropped")
        terminal.wait_until_asleep()
        terminal.type("\x03")
        terminal.read_until("> ")
        terminal.type("kept\n")
        terminal.read_until("answer 3")
    assert [turns(request)[-1][1] for request in mock.requests] == ["hellö", "hellö!", "kept"]
