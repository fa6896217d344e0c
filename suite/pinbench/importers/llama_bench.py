"""llama-bench's JSON and its Markdown table, which give one test the same name and params."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, TypeAdapter

from pinbench.importers.sheet import REMARKS, Entry, Hints, Sheet, count_row, has_repeats, stated
from pinbench.importers.text import Line, Numbers, is_rule, plain, split_cells
from pinbench.importers.timings import Count, Time, sampled, summarised
from pinbench.results.run import Params, Reading
from pinbench.system.errors import UsageError

# The table's headings for the JSON's keys, where they differ.
_HEADINGS = {
    "backends": "backend",
    "n_threads": "threads",
    "n_gpu_layers": "ngl",
    "split_mode": "sm",
    "no_kv_offload": "nkvo",
    "flash_attn": "fa",
    "devices": "dev",
    "tensor_split": "ts",
    "tensor_buft_overrides": "ot",
    "use_mmap": "mmap",
    "use_direct_io": "dio",
    "load_mode": "lm",
    "embeddings": "embd",
    "no_op_offload": "nopo",
    "no_host": "noh",
    "fit_target": "fitt",
    "fit_min_ctx": "fitc",
}
# A result states the main settings always, and the others unless they have these values, or are 0, auto or none.
_MAIN_SETTINGS = ("ngl", "fa")
_DEFAULTS: Params = {"sm": "layer", "ts": "0.00", "cpu_mask": "0x0", "poll": 50, "mmap": 1, "repack": 1}
_NO_SETTING = re.compile(r"(model|build|avg|stddev|samples|rpc)(_.*)?|test(_time)?|size|params|speed-?up|t/s.*|")
_GPU_BACKEND = re.compile(r"cuda|rocm|hip|metal|mtl|vulkan|sycl|opencl|musa", re.IGNORECASE)

_SIZE = r"([1-9]\d{0,8})"
_TEST = re.compile(rf"(?=[pt])(?:pp{_SIZE})?(?:(?(1)\+)tg{_SIZE})?(?:@d{_SIZE})?")
# A console with another code page makes up to three other characters of the ±.
_RATE = re.compile(r"([\d.,]+)(?: *(?:\+/?-|\?{1,2}|[^\x00-\x7f]{1,3}) *([\d.,]+))?")
_NO_RATE = re.compile(r"[-–—]*|n/?a|oom|failed|error", re.IGNORECASE)
_BUILD = re.compile(r"\W*build: ([0-9a-f]{7,40}) \(\d+\)", re.IGNORECASE)
_GPU = re.compile(r"\s*Device (\d+): ([^,]{1,80}), |ggml_vulkan: (\d+) = ([^|]{1,80}?)(?: \([^()]*\))? \|")
_TITLE = re.compile(r"#+ ([\w .,()+=-]{1,60})|([\w .,()+=-]{1,60}):")
_SLOW_BUILD = re.compile(r"warning: (asserts enabled|debug build|sanitizer enabled), performance")
_WIDE_SCATTER = 0.1


class _Test(BaseModel, extra="allow", protected_namespaces=()):
    build_commit: str = ""
    cpu_info: str = ""
    gpu_info: str = ""
    model_type: str
    model_size: Count | None = None
    n_prompt: Count
    n_gen: Count
    n_depth: Count = 0
    avg_ns: Time
    samples_ns: list[Time] = []


def read_llama_json(documents: list[dict[str, Any]]) -> Sheet:
    sheet = Sheet("result file of llama-bench", facts={"target": "llama.cpp"})
    for test in TypeAdapter(list[_Test]).validate_python(documents):
        if not (tokens := test.n_prompt + test.n_gen):
            raise UsageError("A test of llama-bench has no tokens: n_prompt and n_gen are both 0. Take it out.")
        name = _workload(test.n_prompt, test.n_gen, test.n_depth)
        if test.samples_ns:
            entry = sampled(name, {}, [each / 1e9 for each in test.samples_ns])
        else:
            entry = summarised(name, {}, test.avg_ns / 1e9, None, None)
        size = test.model_size or 0
        printed = f"{size / 2**20:.2f} MiB" if size < 2**30 else f"{size / 2**30:.2f} GiB"
        commit = test.build_commit if test.build_commit != "unknown" else None
        entry.items, entry.facts = tokens, stated({"commit": commit, "cpu": test.cpu_info, "gpu": test.gpu_info})
        columns = {"model": test.model_type, "size": printed if size else "", **(test.model_extra or {})}
        sheet.entries.append(_described(entry, columns))
    _name_by_facts(sheet.entries)
    return sheet


def _workload(prompt: int, generated: int, depth: int) -> str:
    parts = [f"{name}{count}" for name, count in (("pp", prompt), ("tg", generated)) if count]
    return f"llama-bench/{'+'.join(parts)}{f'@d{depth}' * bool(depth)}"


def _described(entry: Entry, columns: dict[str, Any]) -> Entry:
    """The model is part of the work, and two quantisations may differ only in size. The rest is how it was done."""
    size = re.sub(r"([MG])IB", r"\1iB", columns.get("size", "").upper().replace(" ", "").replace(",", "."))
    entry.params |= stated({"model": columns["model"].replace(" mostly ", " "), "size": size})
    for key, value in columns.items():
        name, text = _HEADINGS.get(key, key), str(int(value) if isinstance(value, bool) else value)
        if isinstance(value, str | int) and text and not (_NO_SETTING.fullmatch(name) or REMARKS.fullmatch(name)):
            text = re.sub(r"(RPC\d*)\[[^\]]*\]", r"\1", text)  # the server's address
            entry.settings[name] = setting = int(text) if re.fullmatch(r"-?\d{1,9}", text) else text
            if name not in _MAIN_SETTINGS and setting in (
                [_DEFAULTS[name]] if name in _DEFAULTS else [0, "auto", "none"]
            ):
                entry.defaults.add(name)
    if entry.settings.pop("embd", 0):
        entry.params["embd"] = 1
    backend = str(entry.settings.get("backend", ""))
    if backend.upper() in ("CPU", "BLAS"):
        entry.facts["device"] = "cpu"
        entry.defaults.add("ngl")
    elif _GPU_BACKEND.search(backend) and entry.settings.get("ngl") != 0 and entry.settings.get("dev") != "none":
        entry.facts["device"] = "gpu"
    return entry


def _name_by_facts(entries: Sequence[Entry]) -> None:
    """The figures of several builds or machines are a series each."""
    names = [name for name in ("commit", "gpu", "cpu") if len({each.facts.get(name) for each in entries} - {None}) > 1]
    for entry in entries if names else ():
        _add_to_series(entry, ", ".join(entry.facts.get(name, f"unknown {name}") for name in names))


def _add_to_series(entry: Entry, name: str) -> None:
    entry.series = f"{name}, {entry.series}" if entry.series else name


@dataclass
class _Table:
    headings: list[str]
    separator: str
    title: str | None
    facts: dict[str, str]
    entries: list[Entry] = field(default_factory=list)


def read_llama_tables(lines: Sequence[Line], hints: Hints) -> Sheet | None:
    if not any(map(llama_header, lines)):
        return None
    sheet = Sheet("table of llama-bench", facts={"target": "llama.cpp"})
    if hints.unit not in (None, "/s"):
        raise UsageError(f"llama-bench's table holds tokens a second, and --unit says {hints.unit}. Leave it out.")
    tables: list[_Table] = []
    gpus: dict[str, str] = {}
    title, rows = None, 0
    for line in (line for line in lines if not is_rule(line)):
        if header := llama_header(line):
            tables.append(_Table(*header, title, stated({"gpu": ", ".join(gpus.values())})))
            title, gpus, rows = None, {}, count_row(rows)
        elif build := _BUILD.match(line.text):
            for table in tables[-1:]:
                table.facts.setdefault("commit", build[1].lower())
        elif gpu := _GPU.match(line.text):
            gpus[gpu[1] or gpu[3]] = gpu[2] or gpu[4]
        elif slow := _SLOW_BUILD.search(line.text):
            sheet.warnings.append(f"llama-bench warned of its own build ({slow[1]}). Build it for release.")
        elif named := _TITLE.fullmatch(plain(line.text)):
            title = named[1] or named[2]
        elif _is_row(line, tables[-1] if tables else None):
            if not tables:
                raise line.error("No header stands above this row. Paste from the line with `model` on.")
            rows = count_row(rows)
            _read_row(sheet, tables[-1], line)
    _name_tables([table for table in tables if table.entries], sheet.entries, hints)
    return sheet


def llama_header(line: Line) -> tuple[list[str], str] | None:
    """A table that was copied from a web page has tabs."""
    for separator in "|\t;," if "t/s" in line.text.lower() else ():
        cells = split_cells(line, separator)
        names = [cell.lower() for cell in cells]
        if {"model", "test"} <= set(names) and any(name.startswith("t/s") for name in names):
            pairs = zip(names, cells, strict=True)
            return ["t/s" + cell[3:] if name.startswith("t/s") else name for name, cell in pairs], separator
    return None


def _is_row(line: Line, table: _Table | None) -> bool:
    """A log line may have bars too, and so may another table."""
    cells = split_cells(line, table.separator if table else "|")
    if len(cells) > 1 and any(re.match(r"(pp|tg) ?\d", cell, re.IGNORECASE) for cell in cells):
        return True
    is_framed = line.text.lstrip().startswith("|")
    return bool(table and ((is_framed and line.is_unfinished) or (len(cells) > 1 and "±" in line.text)))


def _read_row(sheet: Sheet, table: _Table, line: Line) -> None:
    cells, width = split_cells(line, table.separator), len(table.headings)
    is_closed = line.text.rstrip().endswith("|")
    columns = dict(zip(table.headings, [*cells, *[""] * width], strict=False))
    rates = [(name, cell) for name, cell in zip(table.headings, cells + [""] * width, strict=False) if "t/s" in name]
    test = _TEST.fullmatch(re.sub(r"\s", "", columns["test"].lower()))
    if line.is_unfinished and not is_closed and not re.search(r"[.,]\d\d$", line.text.rstrip()):
        sheet.leave_out(line)
    elif not test or len(cells) > width or not any(cell for _, cell in rates):
        sheet.refuse(line, f"A row has {width} cells, with a test such as pp512 or tg128 @ d512, and its t/s. Mend it.")
    else:
        prompt, generated, depth = (int(each or 0) for each in test.groups())
        for position, (heading, cell) in enumerate(rates, 1):
            entry = Entry(_workload(prompt, generated, depth), {}, _reading(line, cell), items=prompt + generated)
            entry.series = (heading[3:].strip(" ()") or f"column {position}") if len(rates) > 1 else None
            if not entry.reading:
                entry.problem = "unsupported", f"The table gives no figure{f' ({cell})' * bool(cell)}."
            elif float(str(entry.reading.details.get("stddev", 0))) > _WIDE_SCATTER * entry.reading.value:
                sheet.warnings.append(
                    f"Line {line.number} gives {cell}. The mean of rates so far apart understates the mean time. "
                    "Import the JSON, from -o json."
                )
            sheet.add(line, _described(entry, columns))
            table.entries.append(entry)


def _reading(line: Line, cell: str) -> Reading | None:
    if _NO_RATE.fullmatch(cell):
        return None
    texts = [text for text in match.groups() if text] if (match := _RATE.fullmatch(cell)) else [""]
    numbers = Numbers(texts)
    rate, *deviation = (numbers.read(line, text) for text in texts)
    if rate is None or None in deviation:
        raise line.error(f"{cell!r}, under t/s, should read like 132.19 ± 0.55. Mend it, or take the row out.")
    return Reading(value=rate, unit="tokens/s", details={"stddev": deviation[0]} if deviation else {})


def _name_tables(tables: Sequence[_Table], entries: Sequence[Entry], hints: Hints) -> None:
    """Tables of one build that give different cases need no names."""
    for table in tables:
        for entry in table.entries:
            entry.facts |= table.facts
    if hints.labels and len(set(hints.labels)) != len(tables):
        raise UsageError(f"--labels names each table once, and it holds {len(tables)}.")
    names: Sequence[str | None] = hints.labels
    titles = [table.title for table in tables]
    if not names and len(tables) > 1 and all(titles) and len(set(titles)) == len(tables) and has_repeats(entries):
        names = titles
    if not names:
        _name_by_facts(entries)
        names = [f"table {at + 1}" for at in range(len(tables))] if len(tables) > 1 and has_repeats(entries) else []
    for table, name in zip(tables, names, strict=False):
        for entry in table.entries:
            _add_to_series(entry, str(name))
