"""`cmake --install` makes a tree that works wherever it is put."""

import shutil
import subprocess
from pathlib import Path

import pytest

import server
from asking import ask, random_prompt
from gpus import EMULATED_MODULE, ON_GPU, REAL_MODULE, needs_emulator
from server import PROGRAM, environment, refusal, serve

pytestmark = pytest.mark.skipif(
    not PROGRAM.with_name("cmake_install.cmake").exists(), reason="$TROUPE is in no build folder"
)
PREFIX = "opt/a prefix"


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """An installation in another place than its prefix, whose program the test then runs."""
    words = ["cmake", "--install", PROGRAM.parent, "--prefix", f"/{PREFIX}"]
    subprocess.run(
        words, env=environment({"DESTDIR": str(tmp_path)}), check=True, stdout=subprocess.DEVNULL
    )
    monkeypatch.setattr(server, "PROGRAM", tmp_path / PREFIX / "bin/troupe")
    return tmp_path / PREFIX


@pytest.fixture
def with_driver(tmp_path):
    """An environment in which a library loads under the driver's name."""
    loaded = Path("/proc/self/maps").read_text().split()
    (tmp_path / "libcuda.so.1").symlink_to(next(word for word in loaded if "/libc.so" in word))
    return {"LD_LIBRARY_PATH": str(tmp_path), "TROUPE_GPU_MODULE": None}


def test_the_tree_has_all_parts_and_no_emulator(tree):
    files = {file.name: file for file in tree.rglob("*") if file.is_file()}
    assert {"serving.md", "troupe.yaml", "troupe.conf", "NOTICE"} <= files.keys()
    modules = {name for name in files if name.endswith(".so")}
    assert modules == ({REAL_MODULE.name} if REAL_MODULE.exists() else set())
    assert f'ExecStart="/{PREFIX}/bin/troupe" serve' in files["troupe.service"].read_text()
    assert "Redistributions in binary form" in files["picojson"].read_text()
    for script in ("bash-completion/*/troupe", "zsh/*/_troupe", "fish/*/troupe.fish"):
        [file] = (tree / "share").glob(script)
        assert "max-model-len" in file.read_text()


def test_the_example_config_serves(tree, tiny_folder, tiny):
    with serve(tiny_folder, "--config", tree / "share/doc/troupe/examples/troupe.yaml") as served:
        assert ask(served, random_prompt(5)) == ask(tiny, random_prompt(5))


def test_a_missing_module_is_named_with_its_folders(tree, tiny_folder, with_driver):
    for module in tree.rglob("*.so"):
        module.unlink()
    message = refusal(tiny_folder, "--device", "cuda", env=with_driver)
    assert f"no GPU module libtroupe_gpu.so in {tree}/bin or {tree}/lib" in message


@needs_emulator
def test_the_module_is_found_in_the_library_folder(tree, tiny_folder, with_driver):
    installed = next(tree.rglob(REAL_MODULE.name), tree / "lib/troupe" / REAL_MODULE.name)
    installed.parent.mkdir(exist_ok=True)
    shutil.copy(EMULATED_MODULE, installed)
    with serve(tiny_folder, *ON_GPU, env=with_driver) as served:
        assert ask(served, random_prompt(5), 2).token_ids
