"""An error in a few words, with the place in the user's own code."""

import re

from pinbench_worker.work import Failure

CELL_MARK = "# pinbench: "
"""In the Python that the host makes of a notebook or a session, a line that starts so names the cell below it."""


def describe(error: BaseException, work_folder: str) -> str:
    """The log gets the whole trace."""
    if type(error) is Failure:
        return str(error)
    import traceback

    traceback.print_exception(type(error), error, error.__traceback__)
    text = str(error) if isinstance(error, Failure) else "{}: {}".format(type(error).__name__, error)
    own = re.compile(re.escape(work_folder) + "/[0-9a-f]{16}/(.+)")
    frames = [(own.match(frame.filename), frame) for frame in traceback.extract_tb(error.__traceback__)]
    places = [(file.group(1), frame.filename, frame.lineno or 0) for file, frame in frames if file]
    if not places:
        return text
    # In a notebook it is the cell that ran, and elsewhere the last line that the error passed through.
    name, path, line = places[0 if _cell(*places[0][1:]) else -1]
    return "{}, {}: {}".format(name, _cell(path, line) or "line {}".format(line), text)


def _cell(path: str, line: int) -> str:
    import linecache

    for above, text in enumerate(reversed(linecache.getlines(path)[:line])):
        if text.startswith(CELL_MARK):
            return "{}, line {}".format(text[len(CELL_MARK) :].strip(), above)
    return ""
