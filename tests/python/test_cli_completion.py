"""Completion: what the program offers, and what Tab makes of it in real shells."""

import os
import re
import shutil

import pexpect
import pytest
from conftest import GPT2

# Each shell's command, and what its user does once: to use an installed copy, or to source the script.
SHELLS = {
    "bash": ("bash --norc --noprofile", "source /usr/share/bash-completion/bash_completion"),
    "zsh": ("zsh -f", 'fpath=("$XDG_DATA_DIRS/zsh/site-functions" $fpath); autoload compinit; compinit -uD'),
    "fish": ("fish", "set fish_autosuggestion_enabled 0"),
}
SOURCING = {
    "bash": 'eval "$(dunnock completion bash)"',
    "zsh": 'autoload compinit; compinit -uD; eval "$(dunnock completion zsh)"',
    "fish": "dunnock completion fish | source",
}
# What is typed before Tab, and the last argument that the program would then get.
TYPED = {
    "perp": "perplexity",
    "run m --temper": "--temperature",
    "run m --quantize q8": "q8_0",
    "run m --quantize=q8": "--quantize=q8_0",
    "run --seed 1 openai-community/gp": GPT2,
    "info my": "my model é.gguf",
    r"info my\ m": "my model é.gguf",
    "run m --json-schema=sch": "--json-schema=schema.json",
    "perplexity owner/name:Q4_0 sch": "schema.json",
    "run m --system sch": "sch",
}


def offered(dunnock, *words):
    kind, *lines = dunnock("__complete", *words).stdout.splitlines()
    return kind, [line.split("\t")[0] for line in lines]


def test_every_command_and_flag_of_the_help_is_offered(dunnock):
    commands = re.findall(r"^  (\w+)  +[A-Z]", dunnock("--help").stdout, re.MULTILINE)
    assert offered(dunnock, "") == offered(dunnock, "help", "") == ("words", commands)
    for command in commands:
        flags = re.findall(r"^  (?:-\w,)?(--[a-z-]+)", dunnock(command, "--help").stdout, re.MULTILINE)
        assert sorted(offered(dunnock, command, "--")[1]) == sorted(flags)


def test_what_is_offered_depends_on_the_place(dunnock):
    assert offered(dunnock, "completion", "") == ("words", ["bash", "zsh", "fish"])
    assert offered(dunnock, "run", "model", "") == ("words", [])
    assert offered(dunnock, "run", "model", "--stop", "--t") == ("words", [])
    assert offered(dunnock, "score", "model", "a", "--", "--t") == ("words", [])
    assert offered(dunnock, "quantize", "--json", "--type", "f16", "model", "") == ("files", [])
    assert offered(dunnock, "unknown", "") == ("words", [])


@pytest.mark.parametrize("way", ["installed", "sourced"])
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_shell(installed, gpt2, tmp_path, shell, way):
    command, setup = SHELLS[shell]
    if shutil.which(shell) is None or not all(map(os.path.exists, re.findall(r"/usr/\S+", setup))):
        pytest.skip(f"{shell} or its completion is missing: on Debian, sudo apt-get install bash-completion zsh fish")
    for name in "my model é.gguf", "schema.json":
        (tmp_path / name).touch()
    # Without this folder, fish starts to read all manual pages in the background.
    (tmp_path / "data/fish/generated_completions").mkdir(parents=True)
    env = os.environ | {
        "PATH": f"{installed / 'bin'}:{os.environ['PATH']}",
        "XDG_DATA_DIRS": str(installed / "share" if way == "installed" else tmp_path),
        "XDG_DATA_HOME": str(tmp_path / "data"),
        "XDG_CONFIG_HOME": str(tmp_path / "config"),
        "HISTFILE": os.devnull,
        "LC_ALL": "C.UTF-8",
        "TERM": "dumb",
    }
    with pexpect.spawn(command, cwd=tmp_path, env=env, encoding="utf-8", timeout=120, dimensions=(24, 500)) as terminal:
        terminal.delaybeforesend = None
        terminal.sendline(f"{setup if way == 'installed' else SOURCING[shell]}; printf '<%s>' ready")
        terminal.expect_exact("<ready>")
        for typed, expected in TYPED.items():
            # Ctrl-A goes to the start of the line, and Ctrl-E to its end.
            terminal.sendline(f"dunnock {typed}\t\x01printf '<%s>' \x05 end")
            terminal.expect("<([^<>]*)><end>")
            assert terminal.match[1] == expected, typed
