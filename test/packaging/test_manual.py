"""The man page as `man` renders it, and tab completion in each interactive shell."""

import os
import pty
import re
import select
import subprocess

import pytest
from packaging_support import get_output, run_command

from harness.relay import PROGRAM
from harness.wait import DEFAULT_TIMEOUT_SECONDS


def list_help_flags(*command):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", get_output(PROGRAM, *command, "--help"), re.M)) - {"--version"}


def test_man_page_has_every_command_flag_and_variable():
    result = run_command(
        "man", "--warnings=w", "-l", "-", input=get_output(PROGRAM, "help", "man"), env={"MANWIDTH": "80"}
    )
    assert (result.returncode, result.stderr) == (0, "")
    markdown = get_output(PROGRAM, "help", "markdown")
    expected = [*re.findall(r"^\| `(?:walrelay )?(.*?)`", markdown, re.M), *re.findall(r"WALRELAY_\w+", markdown)]
    assert {"dead-letters retry [ID]", "--brokers HOSTS", "WALRELAY_BROKERS"} < set(expected)
    assert [text for text in expected if text.replace("\\|", "|") not in result.stdout] == []


class InteractiveShell:
    """An interactive shell on a terminal, whose `walrelay` prints its arguments."""

    def __init__(self, name, directory):
        (directory / "_walrelay").write_text(get_output(PROGRAM, "help", name))
        (directory / "connector.json").touch()
        (directory / "walrelay").write_text('#!/bin/sh\necho "<<$*>>"\n')
        (directory / "walrelay").chmod(0o755)
        command, setup = {
            "bash": (["bash", "--norc"], "source _walrelay"),
            "zsh": (["zsh", "-f"], "fpath=($PWD $fpath); autoload compinit; compinit -u -D"),
            "fish": (["fish", "--no-config", "--private"], "source _walrelay"),
        }[name]
        self.terminal, shell_terminal = pty.openpty()
        env = {"PATH": f"{directory}:{os.environ['PATH']}", "HOME": str(directory), "TERM": "dumb"}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], shell_terminal)
        self.process = subprocess.Popen(["setsid", "--ctty", *command], cwd=directory, env=env, **streams)
        os.close(shell_terminal)
        self.enter_line(f"{setup}; walrelay")

    def enter_line(self, keys):
        os.write(self.terminal, f"{keys}\n".encode())
        terminal_output = b""
        while not (arguments := re.search(rb"<<(.*)>>", terminal_output)):
            assert select.select([self.terminal], [], [], DEFAULT_TIMEOUT_SECONDS)[0], (
                f"the shell printed only {terminal_output!r}"
            )
            terminal_output += os.read(self.terminal, 4096)
        return arguments[1].decode()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(scope="module", params=["bash", "zsh", "fish"])
def shell(request, tmp_path_factory):
    interactive_shell = InteractiveShell(request.param, tmp_path_factory.mktemp(request.param))
    yield interactive_shell
    interactive_shell.close()


COMPLETIONS = {
    "command": ("ru\t", "run"),
    "two words": ("dead\tdis\t", "dead-letters discard"),
    "flag": ("slot create --backf\t", "slot create --backfill"),
    "choice of a two-word command": ("slot rec\t--resend g\t", "slot recover --resend gap"),
    "flag after others": ("run --slot a --exactly-once --unt\t", "run --slot a --exactly-once --until-caught-up"),
    "flag after an operand": ("dead-letters show 7 --worker\t", "dead-letters show 7 --worker-config"),
    "another command's flag": ("run --backf\t", "run --backf"),
    "repeated flag": ("run --header a --head\t", "run --header a --header"),
    "choice": ("run --log-format j\t", "run --log-format json"),
    "choice after =": ("slot create --backfill=n\t", "slot create --backfill=none"),
    "format": ("run --key-format json-\t", "run --key-format json-schema"),
    "file": ("run --config conn\t", "run --config connector.json"),
    "no file for an option that takes none": ("run --slot conn\t", "run --slot conn"),
}


@pytest.mark.parametrize(("keys", "expected"), COMPLETIONS.values(), ids=COMPLETIONS)
def test_tab_completes(shell, keys, expected):
    assert shell.enter_line(f"walrelay {keys}").removesuffix("=") == expected


@pytest.mark.parametrize("command", ["run", "sql", "slot drop"])
def test_fish_offers_the_flags_that_help_lists(command):
    script = f"{get_output(PROGRAM, 'help', 'fish')}\ncomplete -C 'walrelay {command} --'"
    completions = get_output("fish", "--no-config", "-c", script)
    assert set(re.findall(r"^--[\w-]+", completions, re.M)) == list_help_flags(*command.split())
