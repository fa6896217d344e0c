"""The process of a script's whole run. It leaves a report for the worker that started it."""

import json
import os
import sys
from typing import Any, Dict, NoReturn

from pinbench_worker.errors import describe
from pinbench_worker.stopwatch import Stopwatch
from pinbench_worker.user.scripts.running import run_script
from pinbench_worker.user.scripts.timer_names import TimerNames
from pinbench_worker.user.scripts.timers import watch_timers


def main() -> None:
    work_folder, purpose, report_path, text = sys.argv[1:]
    spec, names, pid, leave = json.loads(text), TimerNames(), os.getpid(), os._exit
    report: Dict[str, Any] = {}
    os.chdir(work_folder)
    copy = os.path.join(os.getcwd(), spec["copy"], "")
    watch_timers(copy, names.add if purpose == "list" else None)
    stopwatch = Stopwatch([copy]) if purpose == "cold" else None

    def write_report() -> None:
        if os.getpid() == pid:
            with open(report_path, "w") as stream:
                json.dump(dict(report, timers=names.all(), first_use=stopwatch and stopwatch.stop()), stream)

    def leave_at_once(status: int) -> NoReturn:
        write_report()
        leave(status)

    os._exit = leave_at_once
    try:
        run_script(spec)
    except Exception as error:
        report["error"] = describe(error, os.path.dirname(os.path.dirname(copy)))
        sys.exit(1)
    finally:
        write_report()
