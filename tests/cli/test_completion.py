"""Tab is pressed in real shells, on a terminal, since they decide where words break and what is replaced."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import sys
import termios

import pytest

from pinbench.cli import completion
from pinbench.request.values import parse_verdicts
from pinbench.runtimes.runtime import KINDS
from pinbench.workloads.catalog import SUITES
from tests.support.cli import COMMAND, ROOT, eventually
from tests.support.history import History

# Each shell's command and start-up file. Ctrl-T shows the line as it stands, and clears it.
SHELLS = {
    "bash": (
        ["bash", "--rcfile", "../startup", "-i"],
        "startup",
        r"""eval "$(_PINBENCH_COMPLETE=bash_source pinbench)"
        bind -x '"\C-t": printf "<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='""",
    ),
    "zsh": (
        ["zsh", "--no-globalrcs", "-i"],
        ".zshrc",
        r"""eval "$(_PINBENCH_COMPLETE=zsh_source pinbench)"
        show() { print -r "<<$BUFFER>>"; BUFFER= }; zle -N show; bindkey '^T' show""",
    ),
    "fish": (
        ["fish", "-i"],
        ".config/fish/config.fish",
        r"""_PINBENCH_COMPLETE=fish_source pinbench | source
        bind \ct 'printf "<<%s>>\n" (commandline); commandline ""'""",
    ),
}


@pytest.fixture(
    scope="module", params=["bash", *(pytest.param(each, marks=pytest.mark.matrix) for each in ("zsh", "fish"))]
)
def after_tab(request, tmp_path_factory):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    (shell, startup, text), home = SHELLS[request.param], tmp_path_factory.mktemp("home")
    project = History(home / "project")
    project.commit("files", dict.fromkeys(["my bench.py", "old.txt", "results/run.json", "quirks.py", "mx file"], ""))
    project.git("tag", "v1.0")
    (home / startup).parent.mkdir(parents=True, exist_ok=True)
    (home / startup).write_text(text)
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)  # or fish reads every manual page
    (home / "pinbench").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (home / "pinbench").chmod(0o755)
    variables = {"PATH": f"{home}:{os.environ['PATH']}", "HOME": home, "TERM": "dumb", "PYTHONPATH": ROOT / "suite"}
    ours, theirs = pty.openpty()

    def shown_line():
        shown = ""
        while not (found := re.search(r"<<(.*)>>", shown)):
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096).decode()
        assert "Traceback" not in shown
        return found[1]

    def press(typed):
        os.write(ours, f"pinbench {typed}\t\x14".encode())
        return shown_line().removeprefix("pinbench ")

    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(["setsid", "--ctty", *shell], cwd=project.path, env=variables, **terminal) as process:
        try:
            assert eventually(lambda: not termios.tcgetattr(theirs)[3] & termios.ICANON)
            yield press
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("comp", "are "),
        ("run --runt", "ime "),
        ("run --runtime lo", "cal "),
        ("run --runtime=pod", "man "),
        ("run --from so", "urce "),
        ("compare a b --measure time,me", "mory "),
        ("compare mxnet:mkl@1.5.0 mxnet@1.6.0 --fail-on und", "ecided "),
        ("run pyt", "orch "),
        ("run pyp", "i:"),
        ("run mxnet:open", "blas "),
        ("run mxnet:openblas@1.6", ".0 "),
        ("run 'A=1 mxnet:open", "blas' "),
        ("run project@v1.0..ma", "in "),
        ("bisect env:ol", "d.txt "),
        ("bisect env:my", "\\ bench.py "),
        ("compare project@main proj", "ect "),
        ("compare res", "ults/"),
        ("run -w infe", "rence "),
        ("run -w inference/alex", "net "),
        ("run -w qu", "i"),
        ("run -w my", "\\ bench.py "),
        ("report results/r", "un.json "),
        ("run --repo res", "ults/"),
        ("run --repo=res", "ults/"),
        ("report ~/project/ol", "d.txt "),
        ("report my\\ b", "ench.py "),
        ("run --targets nowhere mx", ""),
    ],
)
def test_tab_completes_the_word(after_tab, typed, added):
    assert after_tab(typed) == typed + added


def test_completing_a_suite_loads_no_slow_library():
    asked = {"_PINBENCH_COMPLETE": "bash_complete", "COMP_TYPED": "pinbench run -w spa", "COMP_PIECE": "spa"}
    command = [sys.executable, "-X", "importtime", "-m", "pinbench"]
    done = subprocess.run(command, env=os.environ | asked, capture_output=True, text=True)
    assert done.stdout == "plain,sparse\n"
    assert not {"pydantic", "numpy", "rich"}.intersection(done.stderr.split())


def test_the_offered_words_are_those_that_commands_take():
    assert (tuple(SUITES), KINDS) == (completion.SUITES, completion.RUNTIMES)
    assert parse_verdicts(",".join(completion.VERDICTS)) == set(completion.VERDICTS)
