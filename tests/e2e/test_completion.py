"""The scripts of `troupe completion`, in the shells that they are for."""

import re
import shutil
import subprocess

import pytest

from terminal import on_terminal, troupe

# What is typed before Tab, and the arguments that the program then gets.
COMPLETIONS = {
    "ser": ["serve"],
    "--vers": ["--version"],
    "serve --max-model-l": ["serve", "--max-model-len"],
    "serve --no-enable-pre": ["serve", "--no-enable-prefix-caching"],
    "serve --device cu": ["serve", "--device", "cuda"],
    "serve --dtype=bf": ["serve", "--dtype=bfloat16"],
    "serve --config my": ["serve", "--config", "my cönfig.yaml"],
    "serve --kv-disk kv": ["serve", "--kv-disk", "kv-folder"],
    "serve kv-f": ["serve", "kv-folder"],
    "serve --threads my": ["serve", "--threads", "my"],
    "serve --enforce-e": ["serve", "--enforce-e"],
    "chat --system-p": ["chat", "--system-prompt"],
    "chat --max-model-l": ["chat", "--max-model-l"],
    "bench serve --num-p": ["bench", "serve", "--num-prompts"],
    "completion z": ["completion", "zsh"],
}


def needing(shell):
    return pytest.mark.skipif(not shutil.which(shell), reason=f"{shell} is not installed")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "my cönfig.yaml").touch()
    (tmp_path / "kv-folder").mkdir()
    (tmp_path / "kv.txt").touch()
    for shell, name in {"bash": "bash", "zsh": "_troupe", "fish": "fish"}.items():
        (tmp_path / name).write_text(troupe("completion", shell).out)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        (["bash", "--norc"], "source ./bash"),
        *(
            pytest.param(["zsh", "-f"], f"autoload compinit; {setup}", marks=needing("zsh"))
            for setup in ("compinit -uD; source ./_troupe", "fpath+=($PWD); compinit -uD")
        ),
    ],
)
def test_tab_completes_commands_flags_and_values(folder, shell, setup):
    env = {"HOME": str(folder), "LC_ALL": "C.UTF-8", "INPUTRC": "/dev/null", "PS1": "ready: "}
    with on_terminal(*shell, env=env) as terminal:
        terminal.read_until("ready: ")
        terminal.type(f"{setup}; troupe() {{ printf '<%s>' \"$@\"; echo E''ND; }}; troupe\n")
        terminal.read_until("END")
        for typed, expected in COMPLETIONS.items():
            terminal.read_until("ready: ")
            terminal.type(f"troupe {typed}\t\n")
            words = re.findall(r"<(.*?)[/=]?>", terminal.read_until("END"))
            assert words == expected


@needing("fish")
def test_fish_offers_the_same(folder):
    script = "source ./fish; function troupe; end\n"
    script += "".join(f"complete -C 'troupe {typed}'; echo END\n" for typed in COMPLETIONS)
    env = {"HOME": str(folder), "LC_ALL": "C.UTF-8"}
    output = subprocess.check_output([shutil.which("fish"), "-c", script], env=env, text=True)
    for (typed, expected), lines in zip(COMPLETIONS.items(), output.split("END\n"), strict=False):
        offers = [line.partition("\t")[0].rstrip("/") for line in lines.splitlines()]
        assert (offers or typed.split()[-1:]) == expected[-1:]


def test_every_flag_of_the_help_is_offered(folder):
    for command in ("serve", "selftest", "chat", "bench"):
        call = f"source ./bash; COMP_WORDS=(troupe {command} --); COMP_CWORD=2; "
        call += f'_troupe troupe -- {command}; echo "${{COMPREPLY[@]}}"'
        offered = subprocess.check_output(["bash", "-c", call], text=True).split()
        names = re.findall(
            r"^ +(-[^ ]+(?: +--[^ ]+)?)", troupe(command, "--help").out, re.MULTILINE
        )
        assert set(offered) == set(re.findall(r"--[\w-]+", " ".join(names))) > {"--help"}


def test_another_shell_is_refused():
    assert "must be bash, zsh or fish" in troupe("completion", "tcsh").err
