"""What IPython's reader turns magics and `!` lines into. The host has refused the others, and taken out installs."""

import builtins
import os
import re
import subprocess
import sys
import time
import timeit
import types
from typing import Any, Dict, List

from pinbench_worker.user.scripts.timers import UNCOUNTED_CALLS

_OPTION = re.compile(r"\s*-(?:([nrpv])\s*(\w+)|([tcqo]+)(?=\s|$)|([tcqo]+)(?=[nrpv]))")
_VARIABLE = re.compile(r"\{([^{}]+)\}|\$(\w+)")
_REPEATS = 7


class Shell:
    def __init__(self, namespace: Dict[str, Any]) -> None:
        self._namespace = namespace
        # Not for libraries, which would take it for the real one.
        namespace["get_ipython"] = lambda: self
        vars(builtins).setdefault("display", lambda *shown, **_: None)

    def run_line_magic(self, name: str, line: str) -> Any:
        return self._run(name, line, "", sys._getframe(1))

    def run_cell_magic(self, name: str, line: str, cell: str) -> Any:
        return self._run(name, line, cell, sys._getframe(1))

    def system(self, command: str) -> None:
        subprocess.call(self._expanded(command), shell=True)

    def getoutput(self, command: str) -> List[str]:
        return subprocess.getoutput(self._expanded(command)).splitlines()

    def _run(self, name: str, line: str, cell: str, caller: types.FrameType) -> Any:
        if name == "timeit":
            is_top = caller.f_locals is self._namespace
            return _timeit(line, cell, self._namespace if is_top else {**self._namespace, **caller.f_locals})
        if name == "time":
            return self._time(cell or line, caller)
        if name in ("bash", "sh"):
            subprocess.run([name, "-c", cell], check=True)
        elif name == "writefile":
            with open(line.split()[-1], "a" if "-a" in line.split() else "w", encoding="utf-8") as stream:
                stream.write(cell)
        elif name == "cd":
            os.chdir(self._expanded(line).strip("'\" "))
        elif name in ("env", "set_env") and re.search(r"[=\s]", line.strip()):
            variable, value = re.split(r"\s*=\s*|\s+", self._expanded(line).strip(), maxsplit=1)
            os.environ[variable] = value
        return None

    def _time(self, source: str, caller: types.FrameType) -> Any:
        source, file = source.strip("\n"), caller.f_code.co_filename
        try:
            code = compile(source.strip(), file, "eval")
        except SyntaxError:
            code = compile("\n" * (caller.f_lineno - 1) + source, file, "exec")
        from pinbench_worker.user.waiting import awaited

        began = time.perf_counter()
        result = eval(code, self._namespace, caller.f_locals)
        awaited(lambda: result)()
        seconds = time.perf_counter() - began
        print("\n{}: {:.9f} s".format(" ".join(re.findall(r"[^\W\d]\w*", source.splitlines()[-1])[:8]), seconds))
        return result

    def _expanded(self, text: str) -> str:
        def value(found: Any) -> str:
            try:
                return str(eval(found.group(1) or found.group(2), self._namespace))
            except Exception:  # it is the shell's own
                return str(found.group())

        return _VARIABLE.sub(value, text)


def _timeit(line: str, cell: str, namespace: Dict[str, Any]) -> Any:
    options: Dict[str, str] = {}
    found = _OPTION.match(line)
    while found:
        options[found.group(1)] = found.group(2)
        line = ("-" if found.group(4) else "") + line[found.end() :]
        found = _OPTION.match(line)
    statement, setup = (cell, line.strip()) if cell else (line.strip(), "")
    loops = int(options.get("n", UNCOUNTED_CALLS))
    repeats = int(options.get("r", _REPEATS)) if "n" in options else 1
    runs = timeit.Timer(statement, setup or "pass", globals=namespace).repeat(repeats, loops)
    each = [seconds / loops for seconds in runs]
    figures = {"average": sum(each) / repeats, "best": min(each), "worst": max(each), "stdev": 0.0}
    result = types.SimpleNamespace(loops=loops, repeat=repeats, all_runs=runs, timings=each, **figures)
    if "v" in options:
        namespace[options["v"]] = result
    return result
