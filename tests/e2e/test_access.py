"""Keys from a file, the rules for web pages, and the limit of connections."""

import subprocess

import pytest

from server import PATIENCE_S, command, eventually, refusal, serve

PAGE = "https://app.example"
KEYS = "\ufefffirst-secret\r\n\r\n# retired-secret\r\n  second#secret \t# nightly\r\nlast-secret"


@pytest.fixture(scope="module")
def server(tiny_folder, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "my keys.txt"
    keys.write_bytes(KEYS.encode())
    flags = ["--api-key-file", keys, "--api-key", "flag-secret", "--log-level", "debug"]
    flags += ["--allowed-origins", PAGE, "--allow-credentials", "--enable-log-requests"]
    flags += ["--allowed-methods", '["GET", "POST"]', "--allowed-headers", "Authorization"]
    with serve(tiny_folder, *flags) as running:
        yield running


def test_the_keys_of_a_file_count_beside_the_flags_and_stay_out_of_the_log(server):
    def ask(key):
        headers = {"Authorization": f"Bearer {key}", "X-Request-Id": str(len(key))}
        return server.http.get(f"/v1/models?key={key}", headers=headers)

    for key in ["first-secret", "second#secret", "last-secret", "flag-secret"]:
        assert ask(key).status_code == 200
    for key in ["retired-secret", "# retired-secret", "second", "a secret that is wrong"]:
        assert ask(key).status_code == 401 and "secret" not in ask(key).text
    assert eventually(lambda: "request_id=22 " in server.log())
    assert "secret" not in server.log()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# nothing yet\n", "holds no key"),
        (b"good\nmy secret\n", "line 2 of"),
        ("secret\n".encode("utf-16-le"), "UTF-16"),
        (None, "No such file"),
    ],
)
def test_a_key_file_that_will_not_do_is_named_and_not_quoted(tiny_folder, tmp_path, content, cause):
    path = tmp_path / "keys"
    if content:
        path.write_bytes(content)
    message = refusal(tiny_folder, "--api-key-file", path)
    assert cause in message and str(path) in message
    assert "secret" not in message.replace(str(path), "")


def test_a_misspelt_flag_does_not_print_its_key(tiny_folder):
    message = refusal(tiny_folder, "--apikey=secret")
    assert "'--apikey'" in message and "secret" not in message


def preflight(server, method, headers):
    asks = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": headers}
    return server.http.options("/v1/completions", headers={"Origin": PAGE, **asks})


def test_a_page_may_use_only_the_listed_methods_and_headers(server):
    allowed = preflight(server, "POST", "content-type, authorization")
    assert allowed.status_code == 200
    assert allowed.headers["access-control-allow-methods"] == "GET, POST"
    assert allowed.headers["access-control-allow-headers"] == "content-type, authorization"
    assert "--allowed-methods" in preflight(server, "DELETE", "authorization").text
    assert "--allowed-headers" in preflight(server, "POST", "authorization,x-other").text


def test_credentials_are_allowed_only_with_the_flag_and_to_allowed_pages(server, tiny):
    def answer(asked, origin):
        reply = asked.http.get("/v1/models", headers={"Origin": origin})
        return reply.headers.get("access-control-allow-credentials")

    assert answer(server, PAGE) == "true"
    assert answer(server, "https://other.example") is None
    assert answer(tiny, "http://localhost:3000") is None


def test_the_servers_own_page_may_post_under_any_name(tiny):
    def status(origin, content_type):
        headers = {"Host": "llm.example:8443", "Origin": origin, "Content-Type": content_type}
        return tiny.http.post("/tokenize", content='{"prompt": "a"}', headers=headers).status_code

    assert status("https://llm.example:8443", "application/json") == 200
    assert status("https://llm.example:8443", "text/plain") == 200
    assert status("https://llm.example", "text/plain") == 403


def test_more_connections_than_open_files_are_refused_at_the_start(tiny_folder):
    limited = ["sh", "-c", 'ulimit -n 1000 && exec "$@"', "sh"]
    words = command(tiny_folder, ("--max-connections", 900), 0)
    result = subprocess.run(
        [*limited, *words], capture_output=True, text=True, timeout=PATIENCE_S, check=False
    )
    assert result.returncode == 1 and "1000 open files leaves room for 744" in result.stderr


@pytest.mark.parametrize(
    ("flags", "value", "told"),
    [
        ((), "", "VLLM_API_KEY is set but empty"),
        (("--api-key", "one,two"), None, "holds a comma"),
        (("--api-key", "$KEY", "other"), None, "a variable that was not filled in"),
        (("--api-key", __file__), None, "give --api-key-file"),
    ],
)
def test_keys_that_look_like_mistakes_are_warned_of(tiny_folder, flags, value, told):
    with serve(tiny_folder, *flags, env={"VLLM_API_KEY": value}) as server:
        assert told in server.log()
