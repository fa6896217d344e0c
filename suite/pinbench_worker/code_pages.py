"""Moving a process's machine code to memory of its own, so that each process tries another placement.

All processes share a library's pages in the file cache, and their physical addresses decide which lines of a CPU's
cache collide. So two installations of one wheel can differ by 15% on a short call, for as long as they stay cached.
"""

import contextlib
import os
import re
from typing import Iterator, Tuple

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Freeing a larger buffer would raise malloc's thresholds for the work.
_PIECE_BYTES = 1 << 16
_ENTRY_BYTES = 8
# The top byte of a pagemap entry: bit 7 says that the page is present, and bit 5 that it is a file's.
_FROM_FILES = re.compile(b"[\xa0-\xbf]+")


def move_code() -> int:
    """Of the code that has run so far. Gives how many bytes were moved, which is 0 where the kernel forbids it."""
    moved = 0
    with contextlib.suppress(OSError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        for start, end in _cached_code():
            for at in range(start, end, _PIECE_BYTES):
                # Writing the same bytes makes the kernel copy the page, and leaves the file as it is.
                moved += os.pwrite(memory.fileno(), os.pread(memory.fileno(), min(_PIECE_BYTES, end - at), at), at)
    return moved


def _cached_code() -> Iterator[Tuple[int, int]]:
    with open("/proc/self/maps", "rb") as maps:
        spans = [words[0] for words in map(bytes.split, maps) if words[1] == b"r-xp" and words[4] != b"0"]
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for span in spans:
            first, last = (int(address, 16) // _PAGE_BYTES for address in span.split(b"-"))
            for page in range(first, last, _PIECE_BYTES // _ENTRY_BYTES):
                size = min(_PIECE_BYTES, (last - page) * _ENTRY_BYTES)
                tops = os.pread(pagemap.fileno(), size, page * _ENTRY_BYTES)[_ENTRY_BYTES - 1 :: _ENTRY_BYTES]
                for found in _FROM_FILES.finditer(tops):
                    yield (page + found.start()) * _PAGE_BYTES, (page + found.end()) * _PAGE_BYTES
