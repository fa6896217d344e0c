"""Whether the work writes where a process beside it could be disturbed."""

import contextlib
import os
import time
from typing import List, Optional

# More would compete for the disk.
_FEW_BYTES = 1 << 16
# Files are stamped by a clock that lags.
_TICK_SECONDS = 0.011


class Writing:
    def __init__(self, own_folder: str) -> None:
        self._folder, self._before, self._since = own_folder, _counts(), time.time() - _TICK_SECONDS

    def may_disturb(self, is_import: bool = False) -> bool:
        """Since this object was made. A few bytes do not, if they are all found in its own folder."""
        now = _counts()
        if not (now and self._before):
            return True
        by_this_thread, by_all, to_disk = (one - other for one, other in zip(now, self._before))
        # At import, packages ask children such as `lscpu`, which answer through a pipe.
        in_files = by_this_thread if is_import and not to_disk else by_all
        return by_all > _FEW_BYTES or (in_files > 0 and in_files != self._bytes_in_own_folder())

    def _bytes_in_own_folder(self) -> int:
        total = 0
        for folder, folders, files in os.walk(self._folder):
            # --data is mounted read-only, and may be vast.
            folders[:] = [name for name in folders if os.access(os.path.join(folder, name), os.W_OK)]
            for name in files:
                with contextlib.suppress(OSError):
                    found = os.lstat(os.path.join(folder, name))
                    total += found.st_size if found.st_mtime >= self._since else 0
        return total


def _counts() -> Optional[List[int]]:
    """Replies to the host do not count, since they are sent and not written."""
    with contextlib.suppress(OSError), open("/proc/thread-self/io") as thread, open("/proc/self/io") as process:
        own, whole = (dict(line.split(":") for line in each) for each in (thread, process))
        return [int(own["wchar"]), int(whole["wchar"]), int(whole["write_bytes"])]
    return None
