"""`pinbench lock`."""

from collections.abc import Sequence

from pinbench.builds.relock import relock
from pinbench.builds.targets import all_targets, outside_targets
from pinbench.system import progress
from pinbench.system.errors import UsageError, nearest


def main(*, names: Sequence[str], targets: str | None) -> int:
    if not (names or targets):
        raise UsageError("Name a folder with --targets, or the targets or locks to solve again.")
    chosen = outside_targets(targets) if targets else all_targets()
    known = [*chosen, *(name for target in chosen.values() for name in target.file.locks)]
    for name in set(names).difference(known):
        raise UsageError(f"There is no target or lock {name!r}. {nearest(name, known)}")
    for target in chosen.values():
        relock(target, [name for name in target.file.locks if not names or {name, target.name} & set(names)])
    progress.clear()
    return 0
