"""Models by Hugging Face id, from a mock hub into a fresh cache."""

import contextlib
import fcntl
import json
import os
import pty
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mock_hub import MODEL, content_hash, mock_hub
from server import PATIENCE_S, command, environment, eventually, free_port, refusal, serve
from tiny_adapters import ADAPTERS
from tiny_model import TinyModel
from variants import sanitizing_only

WEIGHTS = "model.safetensors"
TOKEN = "hf_madeUpForThisTest"
PART = 100_000


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home/hub/models--acme--tiny"


def start(*flags, **env):
    """Serves the model until it is ready, and returns the log."""
    with serve(MODEL, *flags, env=env) as server:
        return server.log()


def complaint(*flags, model=MODEL, **env):
    """The line that the program ends with."""
    output = refusal(model, *flags, env=env)
    assert TOKEN not in output
    return output.splitlines()[-1]


@contextlib.contextmanager
def launched(stderr=subprocess.DEVNULL, **env):
    words = command(MODEL, (), free_port())
    with subprocess.Popen(words, stderr=stderr, env=environment(env)) as process:
        try:
            yield process
        finally:
            process.kill()


def snapshot(cache, commit=None):
    folder = cache / "snapshots" / (commit or (cache / "refs/main").read_text())
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def partial_blob(hub, cache, name=WEIGHTS):
    return cache / "blobs" / f"{content_hash(name, hub.files[name])}.incomplete"


def size_of(path):
    return path.stat().st_size if path.exists() else 0


def ranges(hub):
    return [request.headers.get("range") for request in hub.downloads(WEIGHTS)]


def changed(**fields):
    return lambda reply: vars(reply).update(fields)


def with_header(name, value):
    return lambda reply: reply.headers.update({name: value} if name in reply.headers else {})


def flip_a_bit(reply):
    reply.body = reply.body[:-1] + bytes([reply.body[-1] ^ 1])


# The cache


def test_a_download_fills_the_standard_cache_and_the_next_start_asks_nobody(hub, cache):
    log = start()
    commit = hub.refs["main"]
    assert snapshot(cache) == hub.files
    for name, content in hub.files.items():
        target = os.readlink(cache / "snapshots" / commit / name)
        assert target == f"../../blobs/{content_hash(name, content)}"
    assert (cache / ".no_exist" / commit / "chat_template.jinja").exists()
    assert "100%" in log and log.count("weights: ") <= 5 and "\r" not in log

    hub.requests.clear()
    before = {path: path.lstat().st_mtime_ns for path in cache.parent.rglob("*")}
    start()
    start(HF_HUB_OFFLINE="1")
    start("--revision", commit)
    assert hub.requests == []
    assert {path: path.lstat().st_mtime_ns for path in cache.parent.rglob("*")} == before


def test_a_cache_that_says_nothing_of_optional_files_needs_no_hub(hub, cache):
    start()
    shutil.rmtree(cache / ".no_exist")
    hub.requests.clear()
    start(HF_HUB_OFFLINE="1")
    start()
    assert hub.requests == []


def test_a_mirror_serves_but_its_404_is_not_recorded_for_other_programs(hub, cache):
    hub.mirror = True
    start()
    assert snapshot(cache) == hub.files
    assert not (cache / ".no_exist").exists()
    assert "HTTP 403" in complaint(model="acme/other")


def test_only_the_shards_in_the_index_are_fetched(hub, cache, tmp_path):
    hub.publish(TinyModel(shards=3).write(tmp_path / "sharded"))
    wanted = dict(hub.files)
    hub.files.update({"consolidated.safetensors": b"x", "README.md": b"x"})
    start()
    assert snapshot(cache) == wanted


def test_the_additional_chat_templates_are_fetched(hub, cache):
    names = [f"additional_chat_templates/{name}.jinja" for name in ("default", "tool_use")]
    hub.files.update({name: name.encode() for name in names})
    start()
    for name in names:
        assert (cache / "snapshots" / hub.refs["main"] / name).read_text() == name


def test_all_files_come_from_one_commit_while_the_branch_moves(hub, cache, tmp_path):
    first, files = hub.refs["main"], hub.files
    second = hub.publish(TinyModel(seed=1).write(tmp_path / "second"), "next")
    hub.every_reply = lambda reply: hub.refs.update(main=second)
    start()
    assert ((cache / "refs/main").read_text(), snapshot(cache)) == (first, files)


def test_another_revision_reuses_the_blobs_that_it_shares(hub, cache, tmp_path):
    start()
    commit = hub.publish(TinyModel(context=512).write(tmp_path / "short"), "refs/pr/1")
    start("--revision", "refs/pr/1")
    assert (cache / "refs/refs/pr/1").read_text() == commit
    assert snapshot(cache, commit) == hub.commits[commit]
    assert len(hub.downloads(WEIGHTS)) == 1


@pytest.mark.parametrize("missing", ["config.json", "tokenizer.json", WEIGHTS])
def test_a_partly_filled_cache_never_looks_complete_too_early(hub, cache, missing):
    start()
    for name in (missing, "generation_config.json"):
        (cache / "blobs" / content_hash(name, hub.files[name])).unlink()
    hub.faults["generation_config.json"] = [changed(status=400)]
    assert "HTTP 400" in complaint()
    assert "not fully cached" in complaint(HF_HUB_OFFLINE="1")
    start()
    assert snapshot(cache) == hub.files


def test_deleting_the_file_that_an_error_names_repairs_the_cache(hub, cache):
    start()
    link = cache / "snapshots" / hub.refs["main"] / WEIGHTS
    os.truncate(link, PART)
    assert f"{link} is truncated" in complaint()
    link.unlink()
    start()
    assert snapshot(cache) == hub.files


def run_huggingface_hub(hub, code):
    # It knows a storage host by its name, and not by its port.
    hub.storage_url = hub.storage_url.replace("127.0.0.1", "localhost")
    program = f"import huggingface_hub as hf; MODEL = {MODEL!r}; {code}"
    words = [sys.executable, "-c", program]
    env = environment({"HF_HUB_DISABLE_TELEMETRY": "1"})
    return subprocess.check_output(words, env=env, text=True, timeout=PATIENCE_S).strip()


def test_huggingface_hub_reads_our_cache(hub, cache):
    start()
    found = run_huggingface_hub(
        hub,
        "report = hf.scan_cache_dir(); (repo,) = report.repos;"
        "assert not report.warnings and list(repo.refs) == ['main'];"
        "assert hf.try_to_load_from_cache(MODEL, 'chat_template.jinja') is hf._CACHED_NO_EXIST;"
        f"print(hf.hf_hub_download(MODEL, {WEIGHTS!r}))",
    )
    assert found == str(cache / "snapshots" / hub.refs["main"] / WEIGHTS)
    assert len(hub.downloads(WEIGHTS)) == 1


def test_a_cache_that_huggingface_hub_filled_starts_with_no_request(hub):
    run_huggingface_hub(hub, f"[hf.hf_hub_download(MODEL, name) for name in {list(hub.files)}]")
    hub.requests.clear()
    start()
    assert hub.requests == []


# Interruptions


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_dropped_connection_resumes(hub, cache, honours_ranges):
    hub.honours_ranges = honours_ranges
    hub.faults[WEIGHTS] = [changed(stop_after=PART), changed(status=503)]
    start()
    assert ranges(hub) == [None, f"bytes={PART}-", f"bytes={PART}-"]
    assert snapshot(cache) == hub.files


@pytest.mark.parametrize("fault", [changed(status=416), with_header("Content-Range", "bytes 1-")])
def test_a_refused_or_wrong_range_starts_the_file_again(hub, fault):
    hub.faults[WEIGHTS] = [changed(stop_after=PART), fault]
    start()
    assert ranges(hub) == [None, f"bytes={PART}-", None]


def test_attempts_that_make_progress_do_not_use_up_the_retries(hub):
    hub.faults[WEIGHTS] = [changed(stop_after=1000)] * 6
    start()
    assert ranges(hub)[-1] == "bytes=6000-"


def test_a_silent_connection_times_out_and_resumes(hub):
    def fall_silent(reply):
        # On a busy machine, the time may be up even before these bytes.
        if reply.status == 200:
            reply.stop_after, reply.hold = 10, hub.release
            hub.faults[WEIGHTS].append(fall_silent)

    hub.faults[WEIGHTS] = [fall_silent]
    start(HF_HUB_DOWNLOAD_TIMEOUT="1")
    assert "bytes=10-" in ranges(hub)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_download_resumes_at_the_next_start(hub, cache, how):
    hub.faults[WEIGHTS] = [changed(stop_after=PART, hold=hub.release)]
    with launched(HF_HUB_DOWNLOAD_TIMEOUT="600") as process:
        assert eventually(lambda: size_of(partial_blob(hub, cache)) == PART)
        process.send_signal(how)
        process.wait(PATIENCE_S)
    start()
    assert ranges(hub) == [None, f"bytes={PART}-"]
    assert snapshot(cache) == hub.files


@pytest.mark.parametrize("size", [PART, 100 * PART])
def test_a_wrong_partial_file_is_replaced(hub, cache, size):
    (cache / "blobs").mkdir(parents=True)
    partial_blob(hub, cache).write_bytes(bytes(size))
    start()
    assert snapshot(cache) == hub.files


def test_two_processes_share_one_download(hub, cache, tmp_path):
    locks = cache.parent / ".locks" / cache.name
    locks.mkdir(parents=True)
    lock = locks / f"{content_hash(WEIGHTS, hub.files[WEIGHTS])}.lock"
    log = tmp_path / "log"
    with lock.open("w") as held, log.open("w") as stderr:
        fcntl.flock(held, fcntl.LOCK_EX)
        with launched(stderr), launched(stderr):
            assert eventually(lambda: log.read_text().count(f"holds {lock}") == 2)
            assert hub.downloads(WEIGHTS) == []
            fcntl.flock(held, fcntl.LOCK_UN)
            assert eventually(lambda: log.read_text().count(" ready") == 2)
    assert len(hub.downloads(WEIGHTS)) == 1
    assert snapshot(cache) == hub.files


def test_a_terminal_gets_a_live_line(hub):
    screen, terminal = pty.openpty()
    with launched(terminal, TERM="xterm"):
        os.close(terminal)
        shown = b""
        while b"ready" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"\x1b[Kweights: 100%" in shown


# Access


@pytest.mark.parametrize("in_file", [False, True])
def test_the_token_opens_a_gated_model_and_never_reaches_the_storage_host(hub, tmp_path, in_file):
    hub.gate_token = TOKEN
    assert "gated" in complaint() and "HF_TOKEN" in complaint()
    assert "your token" in complaint(HF_TOKEN=TOKEN + "x")
    if in_file:
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home/token").write_text(TOKEN + "\n")
    assert TOKEN not in start(HF_TOKEN=None if in_file else TOKEN)
    assert [request.headers.get("authorization") for request in hub.downloads(WEIGHTS)] == [None]


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_requests_go_through_the_proxy_unless_no_proxy_names_the_host(hub, variable):
    hub.mirror = True
    with mock_hub() as empty:
        env = {"HF_ENDPOINT": empty.url, variable: hub.url}
        assert "no revision" in complaint(**env, NO_PROXY="127.0.0.1")
        assert hub.requests == []
        start(**env)
        assert [request.method for request in empty.requests] == ["HEAD", "GET"]  # The file list.


@pytest.mark.parametrize(
    "variable",
    sanitizing_only(
        ["SSL_CERT_FILE"], ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"]
    ),
)
def test_https_needs_a_certificate_that_a_ca_variable_vouches_for(hub, tmp_path, variable):
    key, certificate = tmp_path / "key", tmp_path / "trusted/hub.pem"
    certificate.parent.mkdir()
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=hub"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *more], check=True, capture_output=True)
    subprocess.run(["openssl", "rehash", certificate.parent], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with mock_hub(tls) as secure:
        secure.publish(tmp_path / "published")
        env = dict.fromkeys(["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
        env["HF_ENDPOINT"] = secure.url
        assert "SSL_CERT_FILE" in complaint(**env)
        env[variable] = str(certificate.parent if variable == "SSL_CERT_DIR" else certificate)
        storage_url, secure.storage_url = secure.storage_url, hub.storage_url
        assert "not https" in complaint(**env)
        secure.storage_url = storage_url
        start(**env)


# Failures


def test_a_wrong_name_or_revision_gets_one_line(hub, cache):
    (line,) = refusal("acme/other").splitlines()
    assert "acme/other" in line and "no such model" in line and "HF_TOKEN" in line
    assert "has no revision 'v9'" in complaint("--revision", "v9")
    assert not cache.parent.exists()


@pytest.mark.parametrize("name", ["./absent", "/absent/model", "a/b/c", "a/b/", "a/b.gguf"])
def test_a_missing_path_is_not_sent_to_the_hub(hub, name):
    assert f"cannot open '{name}'" in complaint(model=name)
    assert hub.requests == []


def test_offline_mode_asks_nobody(hub):
    assert "HF_HUB_OFFLINE" in complaint(HF_HUB_OFFLINE="true")
    assert hub.requests == []


def test_an_unreachable_or_failing_hub_is_given_up_on(hub):
    hub.every_reply = changed(status=429)
    with socket.socket() as closed, ThreadPoolExecutor() as pool:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        unreachable = pool.submit(complaint, HF_ENDPOINT=f"http://me:{TOKEN}@{address}")
        assert "HTTP 429" in complaint()
        assert f"cannot download from http://{address}" in unreachable.result()
    assert len(hub.requests) == 5


@pytest.mark.parametrize("has_tokenizer", [True, False])
def test_an_unsupported_family_is_named_and_costs_no_weights(hub, tmp_path, has_tokenizer):
    config = {"model_type": "unheard_of", "architectures": ["UnheardOfForCausalLM"]}
    hub.publish(TinyModel(config=config).write(tmp_path / "odd"))
    if not has_tokenizer:
        del hub.files["tokenizer.json"]
    assert "unheard" in complaint().lower()
    assert WEIGHTS not in {request.name for request in hub.requests}


def test_an_impossible_layout_costs_no_weights(hub):
    assert "--tensor-parallel-size 6 would work, if the memory" in complaint("-tp", 7)
    assert WEIGHTS not in {request.name for request in hub.requests}


def test_an_unsupported_tokenizer_costs_no_weights(hub):
    tokenizer = json.loads(hub.files["tokenizer.json"]) | {"normalizer": {"type": "UnheardOf"}}
    hub.files["tokenizer.json"] = json.dumps(tokenizer).encode()
    assert "'UnheardOf' is not supported" in complaint()
    assert WEIGHTS not in {request.name for request in hub.requests}


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", WEIGHTS])
def test_a_file_that_the_model_lacks_is_named(hub, name):
    del hub.files[name]
    assert f"has no {name}" in complaint()


def test_a_model_with_only_pytorch_weights_is_told_so(hub):
    hub.files["pytorch_model.bin"] = hub.files.pop(WEIGHTS)
    assert "only pytorch_model.bin" in complaint()


@pytest.mark.parametrize("name", ["tokenizer.json", WEIGHTS])
def test_a_corrupt_file_never_enters_the_cache(hub, cache, name):
    hub.faults[name] = [flip_a_bit]
    assert f"{name} of {MODEL} arrived corrupt" in complaint()
    assert not list(cache.glob(f"blobs/{content_hash(name, hub.files[name])}*"))


def test_a_file_cannot_outgrow_its_stated_size(hub):
    hub.faults[WEIGHTS] = [changed(body=hub.files[WEIGHTS] * 2)]
    assert "sends more than" in complaint()


def test_a_model_larger_than_the_free_space_is_refused_at_once(hub):
    hub.every_reply = with_header("X-Linked-Size", str(9 * 10**12))
    assert "needs 8.2 TiB more on disk" in complaint()
    assert hub.downloads(WEIGHTS) == []


def test_a_cache_that_cannot_be_written_names_the_way_out(hub, tmp_path):
    (tmp_path / "file").touch()
    assert "set HF_HUB_CACHE" in complaint(HF_HUB_CACHE=str(tmp_path / "file/cache"))


@pytest.mark.parametrize(
    ("header", "value", "cause"),
    [
        ("X-Repo-Commit", "../../../escaped", "no valid commit"),
        ("X-Linked-Etag", '"../../../escaped"', "no valid checksum"),
        ("X-Linked-Size", "-1", "no valid size"),
        ("Location", f"/{MODEL}/resolve/main/config.json", "redirects more than 10 times"),
        ("Location", "file:///escaped", "not https"),
    ],
)
def test_a_wrong_header_is_refused_and_never_becomes_a_path(hub, tmp_path, header, value, cause):
    hub.every_reply = with_header(header, value)
    assert cause in complaint()
    assert not list(tmp_path.rglob("escaped*"))


def test_an_index_cannot_name_a_file_outside_the_snapshot(hub):
    del hub.files[WEIGHTS]
    hub.files[f"{WEIGHTS}.index.json"] = b'{"weight_map": {"w": "../escaped.safetensors"}}'
    assert "names no file inside its folder" in complaint()
    assert not any("escaped" in request.name for request in hub.requests)


def test_an_adapter_is_downloaded_once(hub, tiny_folder, tmp_path):
    hub.publish(ADAPTERS["llama"]["all"].write(TinyModel(), tmp_path / "adapter"))
    for env in [{}, {"HF_HUB_OFFLINE": "1"}]:
        with serve(tiny_folder, "--lora-modules", f"it={MODEL}", env=env) as server:
            assert server.complete("Hello", model="it", max_tokens=1)["model"] == "it"
    assert len(hub.downloads("adapter_model.safetensors")) == 1
