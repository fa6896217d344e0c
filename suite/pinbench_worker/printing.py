"""Reading what a compiled library says only on standard error."""

import contextlib
import io
import os
import tempfile
from typing import Iterator


@contextlib.contextmanager
def printed_by_libraries() -> Iterator[io.StringIO]:
    """It is filled when the block ends."""
    printed, kept = io.StringIO(), os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        try:
            yield printed
        finally:
            os.dup2(kept, 2)
            os.close(kept)
            file.seek(0)
            printed.write(file.read().decode(errors="replace"))
