"""HTTPS, against Python's client and OpenSSL's."""

import contextlib
import re
import socket
import ssl
import subprocess

import httpx
import pytest

from server import PATIENCE_S, Server, command, eventually, free_port, refusal, stop

NEW_KEY = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """NAME.crt and NAME.key. The server's chain leads through `middle` to `root`."""
    folder = tmp_path_factory.mktemp("certificates")

    def openssl(words):
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)

    signers = {"root": "", "middle": "root", "server": "middle", "client": "root", "stranger": ""}
    for name, signer in signers.items():
        openssl(
            f"req -x509 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.crt"
            " -addext subjectAltName=IP:127.0.0.1 -addext keyUsage=digitalSignature,keyCertSign"
            + (f" -CA {signer}.crt -CAkey {signer}.key" if signer else "")
        )
    openssl("pkey -in server.key -aes128 -passout pass:word -out locked.key")
    chain = (folder / "server.crt").read_text() + (folder / "middle.crt").read_text()
    (folder / "chain.crt").write_bytes(("\ufeff" + chain).replace("\n", "\r\n").encode())
    (folder / "all.pem").write_text((folder / "server.key").read_text() + chain)
    return folder


def trusting(files, identity=None):
    context = ssl.create_default_context(cafile=files / "root.crt")
    if identity:
        context.load_cert_chain(files / f"{identity}.crt", files / f"{identity}.key")
    return context


@contextlib.contextmanager
def serve_securely(folder, log_path, context, *flags):
    port = free_port()
    with log_path.open("wb") as log:
        process = subprocess.Popen(command(folder, flags, port), stdout=log, stderr=log)
    server = Server(process, port, log_path)
    try:
        eventually(lambda: process.poll() is not None or "is ready" in server.log())
        [server.url] = re.findall(r"ready at (https://\S+)/v1", server.log())
        options = {"verify": context, "timeout": PATIENCE_S, "trust_env": False}
        with httpx.Client(base_url=server.url, **options) as server.http:
            yield server
            stop(server)
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def secure(tiny_folder, files):
    flags = ("--ssl-certfile", files / "chain.crt", "--ssl-keyfile", files / "server.key")
    with serve_securely(tiny_folder, files / "log", trusting(files), *flags) as server:
        yield server


def connect(server, context, **options):
    plain = socket.create_connection(("127.0.0.1", server.port), PATIENCE_S)
    return context.wrap_socket(plain, server_hostname="127.0.0.1", **options)


def answers_health(connection):
    connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
    with connection.makefile("rb") as reply:
        return reply.read().endswith(b'{"status":"ok"}')


def test_answers_are_those_of_plain_http(secure, tiny):
    request = {"prompt": "Once", "max_tokens": 300, "ignore_eos": True}
    with secure.stream(**request) as chunks:
        text = "".join(chunk["choices"][0]["text"] for chunk in chunks)
    assert text == tiny.complete(**request)["choices"][0]["text"]


def test_a_body_and_a_reply_of_many_records_pass(secure):
    text = "".join(map(str, range(60_000)))
    tokens = secure.call("/tokenize", prompt=text, add_special_tokens=False)["tokens"]
    assert secure.call("/detokenize", tokens=tokens)["prompt"] == text


def test_a_client_that_leaves_frees_its_request(secure):
    before = secure.log().count("error=disconnected")
    with secure.stream(prompt="Go", n=64, max_tokens=1000, logprobs=20, ignore_eos=True) as chunks:
        next(chunks)
    assert eventually(lambda: secure.log().count("error=disconnected") > before)
    assert eventually(secure.is_idle)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_the_end_of_a_connection_is_announced(secure, files, version):
    context = trusting(files)
    context.minimum_version = context.maximum_version = version
    with connect(secure, context, suppress_ragged_eofs=False) as connection:
        assert answers_health(connection)


def test_tls_1_1_is_refused(secure):
    words = f"openssl s_client -connect 127.0.0.1:{secure.port} -tls1_1 -cipher ALL:@SECLEVEL=0"
    result = subprocess.run(
        words.split(), input="", capture_output=True, text=True, timeout=PATIENCE_S, check=False
    )
    assert "alert protocol version" in result.stderr


def test_a_client_without_tls_is_told_so(secure):
    reply = secure.http.get(f"http://127.0.0.1:{secure.port}/health")
    assert reply.status_code == 400 and "https://" in reply.json()["error"]["message"]


@pytest.mark.parametrize(("rule", "admitted"), [(1, {"client", None}), (2, {"client"})])
def test_clients_are_checked_against_the_authorities(tiny_folder, files, tmp_path, rule, admitted):
    flags = ["--ssl-certfile", files / "all.pem", "--ssl-ca-certs", files / "root.crt"]
    flags += ["--ssl-cert-reqs", rule]
    known = trusting(files, "client")
    with serve_securely(tiny_folder, tmp_path / "log", known, *flags) as server:
        served = set()
        for identity in ["client", "stranger", None]:
            context = trusting(files, identity)
            with contextlib.suppress(ssl.SSLError), connect(server, context) as connection:
                if answers_health(connection):
                    served.add(identity)
        assert served == admitted

        with connect(server, known) as first:
            assert answers_health(first)
            with connect(server, known, session=first.session) as second:
                assert second.session_reused and answers_health(second)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("certfile absent.crt keyfile server.key", "--ssl-certfile: cannot read"),
        ("certfile server.key keyfile server.key", "must hold a certificate"),
        ("certfile server.crt", "without --ssl-keyfile"),
        ("certfile server.crt keyfile locked.key", "without a password"),
        ("certfile server.crt keyfile client.key", "does not belong"),
        ("certfile all.pem ca-certs server.key", "--ssl-ca-certs: "),
        ("certfile all.pem cert-reqs 2", "needs --ssl-ca-certs"),
        ("keyfile server.key", "need --ssl-certfile"),
    ],
)
def test_files_that_will_not_do_are_refused_with_the_cause(tiny_folder, files, flags, cause):
    words = flags.split()
    given = [
        f"--ssl-{flag}={value if value.isdigit() else files / value}"
        for flag, value in zip(words[::2], words[1::2], strict=True)
    ]
    [line] = refusal(tiny_folder, *given).splitlines()
    assert cause in line
