"""Recognising a file, and reading it."""

from typing import BinaryIO

from pinbench.formats.asv_results import read_asv
from pinbench.formats.convnet_logs import read_convnet_log
from pinbench.formats.grids import read_grids
from pinbench.formats.mxnet_logs import read_scores, read_speeds
from pinbench.formats.profiles import read_profiles
from pinbench.formats.sheet import Hints, Sheet
from pinbench.formats.sparse_tables import read_sparse_tables
from pinbench.formats.text import read_lines
from pinbench.system.errors import UsageError

LARGEST_BYTES = 100 * 1024 * 1024
_READERS = (read_scores, read_speeds, read_convnet_log, read_sparse_tables, read_profiles, read_grids)
_FORMATS = (
    "benchmark_score.py logs, training logs with Speed lines, MXNet's profiler tables and sparse benchmarks, "
    "convnet-benchmarks logs, asv results, and tables whose first heading is Batch or Network"
)


def read_bounded(stream: BinaryIO) -> bytes:
    content = stream.read(LARGEST_BYTES + 1)
    if len(content) > LARGEST_BYTES:
        raise UsageError(f"It is over {LARGEST_BYTES >> 20} MB, the limit for an import. Cut out the part that counts.")
    return content


def read_sheet(content: bytes, hints: Hints) -> Sheet:
    if content[:100].lstrip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe").startswith(b"{"):
        return read_asv(content)
    lines = read_lines(content)
    sheets = [sheet for reader in _READERS if (sheet := reader(lines, hints))]
    if not (sheets and sheets[0].entries):
        raise UsageError(f"It holds no figure that pinbench knows. It reads {_FORMATS}.")
    if len(sheets) > 1:
        raise UsageError(f"It holds both a {sheets[0].format} and a {sheets[1].format}. Import each on its own.")
    return sheets[0]
