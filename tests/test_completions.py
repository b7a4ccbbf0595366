"""Shell completions."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from driver import BINARY


def completed(folder, lines):
    """What an interactive bash makes of each line when Tab is pressed at its end."""
    terminal, inside = pty.openpty()
    env = {"PATH": os.environ["PATH"], "TERM": "dumb", "INPUTRC": os.devnull, "HISTFILE": "", "BINARY": str(BINARY)}
    streams = {"stdin": inside, "stdout": inside, "stderr": inside}
    with subprocess.Popen(["bash", "--norc", "-i"], cwd=folder, env=env, start_new_session=True, **streams) as shell:

        def answer(keys):
            os.write(terminal, keys.encode() + b"\n")
            shown = b""
            while not (found := re.search(rb"@@(.*)\|@@", shown)):
                assert select.select([terminal], [], [], 60)[0], shown
                shown += os.read(terminal, 4096)
            return found[1].decode().split("|")

        try:
            show = 'tensorcell() { printf @""@; printf "%s|" "$@"; echo @""@; }'
            answer(f'source <("$BINARY" completions bash); {show}; tensorcell ready')
            return [answer(f"tensorcell {line}\t") for line in lines]
        finally:
            shell.kill()
            os.close(terminal)
            os.close(inside)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_flags_values_and_paths(tc):
    for name in ("my model.onnx", "fuse.wasm", "data/x.npz", "data.txt", "recipe.toml"):
        tc.write(name, "")
    cases = {
        "opt": ["optimize"],
        "optimize a --ext": ["optimize", "a", "--external-data"],
        "completions bash --js": ["completions", "bash", "--json"],
        "ana": ["analyze"],
        "analyze a --pip": ["analyze", "a", "--pipeline"],
        "run a --pipeline rec": ["run", "a", "--pipeline", "recipe.toml"],
        "completions z": ["completions", "zsh"],
        "new p --lang py": ["new", "p", "--lang", "python"],
        "inspect my": ["inspect", "my model.onnx"],
        "optimize a -o my": ["optimize", "a", "-o", "my model.onnx"],
        "run a --plugin f": ["run", "a", "--plugin", "fuse.wasm"],
        "run a --inputs data/": ["run", "a", "--inputs", "data/x.npz"],
        "run a --allow-read d": ["run", "a", "--allow-read", "data/"],
        "run a --pass f": ["run", "a", "--pass", "f"],
    }
    assert completed(tc.folder, cases) == list(cases.values())


@pytest.mark.parametrize("shell", ["bash", "elvish", "fish", "powershell", "zsh"])
def test_each_shell_has_a_script_which_json_carries_too(tc, shell):
    script = tc.ok("completions", shell.upper())
    assert all(word in script for word in ("optimize", "allow-read", "json"))
    report = tc.json("completions", shell)
    assert report["shell"] == shell and report["script"].split() == script.split()


def test_an_unknown_shell_is_wrong_usage(tc):
    done = tc("completions", "csh")
    assert done.returncode == 2 and "zsh" in done.stderr
