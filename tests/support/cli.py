"""Running pinbench as a user does."""

import contextlib
import io
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from pinbench.cli import exit_status

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
COMMAND = [sys.executable, "-m", "pinbench"]
ONE_PROCESS = ("--budget", "1ms")
SMALL_CASE = ("-w", "inference/inception-bn", "--set", "batch=1")


def pinbench(*arguments, status=0, variables=None, stdin=""):
    """In this process, which saves a second, unless the command needs variables or a terminal of its own."""
    words = list(map(str, arguments))
    if variables is None and words[0] != "exec":
        done = _in_this_process(words, stdin)
    else:
        environment = os.environ | (variables or {})
        done = subprocess.run([*COMMAND, *words], input=stdin, capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr
    assert "Traceback" not in done.stderr or "log is" in done.stderr, done.stderr
    return done


def _in_this_process(words, stdin):
    output, errors = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = exit_status(words)
    return subprocess.CompletedProcess(words, status, output.getvalue(), errors.getvalue())


def in_bash(command, variables=(), stdin=None):
    """With this Python's pinbench on the path, and both outputs in one."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | dict(variables)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["bash", "-c", command], stdin=stdin, env=environment, **output)


def typed_at_a_terminal(command, answer):
    """A question gets the answer."""
    ours, theirs = pty.openpty()
    with open(ours, "w") as keyboard, open(theirs) as terminal:
        print(answer, end="", file=keyboard, flush=True)
        return in_bash(command, stdin=terminal)


def document(*arguments, **options):
    return json.loads(pinbench(*arguments, "--json", **options).stdout)


def started(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # Tests that run as a background job inherit an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def read_until(process, text):
    for line in process.stderr:
        if text in line:
            return
    raise AssertionError(f"pinbench ended with {process.wait()} and never said {text!r}")


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


def worker_processes():
    """This test session's supervisors and workers, those in containers too."""
    found = set()
    for process in psutil.process_iter(["cmdline", "cwd"]):
        if any(word.startswith("pinbench_worker.") for word in process.info["cmdline"] or ()):
            with contextlib.suppress(OSError):
                if (
                    os.environ["TMPDIR"]
                    in f"{process.info['cwd']} {Path(f'/proc/{process.pid}/mountinfo').read_text()}"
                ):
                    found.add(process.pid)
    return found


def containers(engine):
    """This test session's containers, running or not."""
    listed = engine.containers.list(all=True, ignore_removed=True)
    return {container for container in listed if os.environ["TMPDIR"] in str(container.attrs["Mounts"])}
