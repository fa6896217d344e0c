"""The command that starts a repository off: init."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from pinbench.build.sources.working_tree import default_branch, top_of, tracked_files, unignored_files
from pinbench.cluster.gate_action import PLACEHOLDER, checked_action, installed_action, is_pinned
from pinbench.cluster.gate_files import THRESHOLD, WORKFLOW, gate_files, with_action
from pinbench.cluster.plan_file import DEFAULT_PLAN
from pinbench.report import Panel, Row, terminal
from pinbench.system.errors import UsageError
from pinbench.system.files import write_atomically
from pinbench.workloads.discovery import ASV, BENCH_FILE, Discovery, discover

_MOST_ROWS = 30


def init(*, action: str | None, force: bool, dry_run: bool) -> int:
    given = None if action is None else checked_action(action)
    top = top_of(Path.cwd())
    if given and not (force or dry_run) and _fills_placeholder(top, given):
        return 0
    discovery = discover(top, unignored_files(top))
    if not discovery.found:
        raise UsageError(_nothing_found(discovery))
    action, branch = given or installed_action() or PLACEHOLDER, default_branch(top)
    files = {_from_here(top / path): text for path, text in gate_files(discovery.workloads, branch, action).items()}
    changed = {path: text for path, text in files.items() if not _holds(path, text)}
    _check_writable(changed, force)
    for path, text in () if dry_run else changed.items():
        write_atomically(path, text)

    _print_findings(discovery)
    plan, workflow = files
    purposes = {
        plan: f"a slowdown of over {THRESHOLD} fails",
        workflow: f"it gates pull requests, and builds {branch}",
    }
    for path, purpose in purposes.items():
        verb = "Kept" if path not in changed else "Would write" if dry_run else "Wrote"
        terminal.line(f"{verb} {path}: {purpose}.")
        if dry_run and path in changed:
            print(f"\n{changed[path]}")
    for warning in _warnings(top, discovery, action):
        terminal.line(f"warning: {warning}")
    terminal.line(f"\nhint: {_next_command(plan, given, action, force, dry_run)}")
    return 0


def _fills_placeholder(top: Path, action: str) -> bool:
    """Both files may have been edited since they were written, so nothing else changes."""
    path = _from_here(top / WORKFLOW)
    if not (path.is_file() and PLACEHOLDER in (text := path.read_text(encoding="utf-8", errors="replace"))):
        return False
    write_atomically(path, with_action(text, action))
    terminal.line(f"{path} now uses {action}. Nothing else was changed.", "bold")
    terminal.line(f"\nhint: {shlex.join(['pinbench', 'run', '--plan', str(_from_here(top / DEFAULT_PLAN))])}")
    return True


def _from_here(path: Path) -> Path:
    return Path(os.path.relpath(path))


def _nothing_found(discovery: Discovery) -> str:
    left_out = "".join(f"\n  {path} is left out. {why}" for path, why in discovery.left_out.items())
    return (
        f"Found no benchmarks to run among the files that git does not ignore.{left_out}\n"
        "Add a test that takes pytest-benchmark's `benchmark` fixture, an asv folder with its asv.conf.json, "
        "or a bench.py such as this, and run `pinbench init` again:\n"
        "  def bench_sum():\n      return lambda: sum(range(1000))"
    )


def _holds(path: Path, text: str) -> bool:
    """Whichever line ends git gave it."""
    return path.is_file() and path.read_text(encoding="utf-8", errors="replace") == text


def _check_writable(changed: Mapping[Path, str], force: bool) -> None:
    """Before either is written, so that a refusal leaves nothing behind."""
    for path in changed:
        blocking = [each for each in path.parents if os.path.lexists(each) and not each.is_dir()]
        for each in [path] if path.is_dir() else blocking:
            raise UsageError(f"{each} is in the way, so nothing was written. Move it.")
    if not force and (taken := [str(path) for path in changed if os.path.lexists(path)]):
        raise UsageError(
            f"{' and '.join(taken)} {'has' if len(taken) == 1 else 'have'} other content, so nothing was written. "
            "--force overwrites that, and with --dry-run only shows the new text."
        )


def _print_findings(discovery: Discovery) -> None:
    counts = Counter(each.kind for each in discovery.found)
    *others, last = (_counted(kind, count) for kind, count in counts.items())
    terminal.line(f"Found {', '.join(others)}{' and ' * bool(others)}{last}.\n", "bold")
    rows = [Row([f"{each.path}{'/' * (each.kind == ASV)}", each.kind]) for each in discovery.found]
    terminal.table(Panel(["benchmarks", "kind"], rows[:_MOST_ROWS], 2))
    if more := rows[_MOST_ROWS:]:
        terminal.line(f"and {len(more)} more in {DEFAULT_PLAN}")
    terminal.line()


def _counted(kind: str, count: int) -> str:
    plural = "s" * (count > 1)
    if kind == ASV:
        return f"{count} asv folder{plural}"
    return f"{count} file{plural} of {kind} {'functions' if kind == BENCH_FILE else 'tests'}"


def _warnings(top: Path, discovery: Discovery, action: str) -> Iterator[str]:
    for path, why in discovery.left_out.items():
        yield f"{path} is left out. {why}"
    tracked = {each for path in tracked_files(top) for each in (path, *path.parents)}
    if untracked := [str(each.path) for each in discovery.found if each.path not in tracked]:
        yield f"A runner has only what is committed, so add these to git: {', '.join(untracked)}."
    if action == PLACEHOLDER:
        yield (
            f"The workflow cannot run yet: {WORKFLOW.name} has a placeholder for pinbench's action. "
            "Name a copy of pinbench on GitHub, and its commit."
        )
    elif not is_pinned(action):
        yield f"{action} can change under you. A full commit hash cannot."


def _next_command(plan: Path, given: str | None, action: str, force: bool, dry_run: bool) -> str:
    if action == PLACEHOLDER:
        return "pinbench init --action OWNER/REPO@COMMIT" + " --force" * (force and dry_run)
    if dry_run:
        return shlex.join(["pinbench", "init", *(["--action", given] if given else []), *["--force"] * force])
    return shlex.join(["pinbench", "run", "--plan", str(plan)])
