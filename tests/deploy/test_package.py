"""The Debian package, and a build from a git URL, serve a model away from the checkout."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from programs import MODEL, attempt, run, running, wait_for
from server import PATIENCE_S, POLLER, ROOT, free_port

CONFIG = Path("/etc/troupe/troupe.yaml")
CACHE = Path("/var/cache/troupe")


def check_serving(process, port):
    url = f"http://127.0.0.1:{port}"
    wait_for(f"{url}/health", process)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    body = {"messages": question, "max_tokens": 16, "temperature": 0}
    reply = POLLER.post(f"{url}/v1/chat/completions", json=body, timeout=PATIENCE_S)
    assert "Paris" in reply.json()["choices"][0]["message"]["content"]
    process.terminate()
    assert process.wait(PATIENCE_S) == 0


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run(ROOT / "scripts/package", env={"TROUPE_PACKAGES": str(folder)})
    return {file.name.partition("_")[0]: file for file in folder.iterdir()}


@pytest.fixture(scope="module")
def unit(packages):
    """The unit's file, while the package is installed."""
    if os.geteuid() != 0:
        pytest.skip("only root can install the package")
    if CONFIG.parent.exists() or CACHE.exists() or attempt("id", "troupe").returncode == 0:
        pytest.skip("this machine has had Troupe installed, and the test would purge that")
    try:
        run("dpkg", "--install", *packages.values())
        files = run("dpkg", "--listfiles", "troupe").split()
        yield next(Path(file) for file in files if file.endswith("/troupe.service"))
    finally:
        run("dpkg", "--purge", *packages)
        attempt("userdel", "troupe")
    assert not CONFIG.parent.exists() and not CACHE.exists()


def test_lintian_has_no_complaint(packages):
    run("lintian", "--fail-on", "error,warning", *packages.values())


def test_the_main_package_needs_nothing_of_cuda(packages):
    depends = run("dpkg-deb", "--field", packages["troupe"], "Depends")
    assert "libcaf-core" in depends and not re.search("cuda|cublas|nvidia", depends)
    assert "libtroupe_gpu" not in run("dpkg-deb", "--contents", packages["troupe"])
    if "troupe-cuda" in packages:
        contents = run("dpkg-deb", "--contents", packages["troupe-cuda"])
        assert re.findall(r"\S+\.so", contents) == ["./usr/lib/troupe/libtroupe_gpu.so"]


def test_systemd_accepts_the_unit_and_finds_it_confined(unit):
    result = attempt("systemd-analyze", "verify", unit)
    assert (result.returncode, result.stderr) == (0, "")
    # In tenths of its scale from 0 to 10.
    rating = run("systemd-analyze", "security", "--offline=yes", "--threshold=20", unit)
    print(f"measured: {rating.splitlines()[-1]}")
    assert not list(Path("/etc/systemd/system").glob("*/troupe.service"))


def test_the_units_command_downloads_and_serves_as_its_user(packages, unit):
    port = free_port()
    edited = re.sub("(?m)^model: .*", f"model: {MODEL}", CONFIG.read_text())
    CONFIG.write_text(edited := edited.replace("port: 8000", f"port: {port}"))
    run("dpkg", "--install", packages["troupe"])
    assert CONFIG.read_text() == edited

    settings = dict(re.findall(r"(?m)^(\w+)=(.*)", unit.read_text()))
    user, group = settings["User"], settings["Group"]
    run("install", "-d", "-o", user, "-g", group, CACHE.with_name(settings["CacheDirectory"]))
    env = dict([settings["Environment"].split("=")]) | {"HF_HUB_CACHE": None}
    account = {
        "user": user,
        "group": group,
        "extra_groups": settings["SupplementaryGroups"].split(),
    }
    with running(*shlex.split(settings["ExecStart"]), env=env, cwd="/", **account) as process:
        check_serving(process, port)
    assert list(CACHE.rglob("model.safetensors"))


def test_a_build_from_a_git_url_serves_once_its_clone_is_gone(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "a prefix"
    run("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    run(clone / "scripts/build")
    run("cmake", "--install", clone / "build/release", "--prefix", prefix)
    shutil.rmtree(clone)

    # The image's command, on this machine's loopback address.
    entrypoint = re.search("(?m)^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text())[1]
    program, *words = json.loads(entrypoint.replace("0.0.0.0", "127.0.0.1"))
    flags = ("--host", "127.0.0.1", "--port", port := free_port())
    with running(prefix / "bin" / program, *words, MODEL, *flags, cwd="/") as process:
        check_serving(process, port)
