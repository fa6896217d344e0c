"""Where a repository keeps its packages, and what one of them needs of its siblings, its extras and its groups."""

import dataclasses
import fnmatch
import functools
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator
from typing import Any

from packaging.utils import canonicalize_name

from pinbench.build.lock_formats import poetry_requirements
from pinbench.build.project_locks import Choice, Entry, ProjectLock
from pinbench.build.requirement_files import Read, named_entry
from pinbench.build.requirements import requirement_name
from pinbench.system.errors import UsageError, nearest

_PACKAGING = ("pyproject.toml", "setup.py")
_NAME = re.compile(r"""\bname\s*[=:]\s*["']?([\w.-]+)""", re.I)


class Layout:
    """A folder is given from the top of the tree, which is the empty one."""

    def __init__(self, paths: Collection[str], read: Read) -> None:
        self._read = read
        self.folders = sorted({posixpath.dirname(each) for each in paths if posixpath.basename(each) in _PACKAGING})
        """Those with packaging."""
        self.pyproject = functools.cache(self._pyproject)

    def names(self, folder: str) -> list[str]:
        """Those that its package may have. Where none is declared, any `name =` of its packaging could be it."""
        declared = self._table(folder, "project").get("name") or self._table(folder, "tool", "poetry").get("name")
        texts = (self._read(posixpath.join(folder, name)) or "" for name in (*_PACKAGING, "setup.cfg", "PKG-INFO"))
        return list(map(canonicalize_name, [str(declared)] if declared else _NAME.findall("\n".join(texts))))

    def folder_of(self, typed: str) -> str:
        """Of the package that --package names."""
        if (folder := _inside("", typed)) in self.folders:
            return folder
        named = [each for each in self.folders if canonicalize_name(typed) in self.names(each)]
        named = named or [each for each in self.folders if posixpath.basename(each) == typed]
        if len(named) == 1:
            return named[0]
        if named:
            raise UsageError(f"--package {typed} is ambiguous. Write {' or '.join(each or '.' for each in named)}.")
        advice = nearest(typed, [each or "." for each in self.folders]) if self.folders else "It has no packaging."
        raise UsageError(f"The source has no package {typed!r}, by name or by folder. {advice}")

    def root_of(self, folder: str) -> str:
        """That of its workspace, where the lock is, or else itself."""
        above = (each for each in reversed(self.folders) if not each or folder.startswith(f"{each}/"))
        return next((each for each in above if folder in self.members(each)), folder)

    def members(self, root: str) -> list[str]:
        workspace = self._table(root, "tool", "uv", "workspace")

        def is_among(folder: str, key: str) -> bool:
            patterns = (_inside(root, each) for each in workspace.get(key, []))
            return any(
                fnmatch.fnmatchcase(folder, x) and ("**" in x or x.count("/") == folder.count("/")) for x in patterns
            )

        return [
            each
            for each in self.folders
            if each != root and is_among(each, "members") and not is_among(each, "exclude")
        ]

    def own_folders(self, folder: str) -> list[str]:
        """A workspace whose root is no package stands for all its members, as it does for uv."""
        return [folder, *(() if self._table(folder, "project") else self.members(folder))]

    def completed(self, lock: ProjectLock, folder: str, choice: Choice) -> ProjectLock:
        """With the siblings that it needs, its extras and its groups. Raises ValueError."""
        own, root = self.own_folders(folder), self.root_of(folder)
        holders = list(dict.fromkeys([*own, root]))
        choice.check(
            (x for each in own for x in self._extras(each)), (x for each in holders for x in self._groups(each))
        )
        groups = [(each, text) for each in holders for name in choice.groups for text in self._group(each, name, ())]
        extras = {each: {*choice.extras, *lock.own_extras} for each in own}
        count = -1
        while count < (count := sum(1 + len(each) for each in extras.values())):
            for holder, text in [*groups, *((each, x) for each in extras for x in self._asked(each, extras[each]))]:
                if (sibling := self._sibling(holder, root, text)) is not None:
                    extras.setdefault(sibling, set()).update(map(canonicalize_name, named_entry(text, []).extras))
        siblings = [
            Entry(self.names(each)[0] + f"[{','.join(sorted(asked))}]" * bool(asked), elsewhere=each or ".")
            for each, asked in extras.items()
            if each != folder
        ]
        # An application has no wheel to state its extras.
        texts = [
            *(text for _, text in groups),
            *(x for name in extras[folder] for x in self._extras(folder).get(name, ())),
        ]
        names = {*(each.name for each in siblings), *self.names(folder)[:1]}
        lock = dataclasses.replace(lock, installed=_rebased(lock.installed, root), offered=_rebased(lock.offered, root))
        added = [entry for text in texts if (entry := named_entry(text, [])).name not in names]
        lock = lock.without(names) if siblings else lock
        installed = [*lock.installed, *added, *siblings]
        return dataclasses.replace(lock, installed=installed, own_extras=sorted(extras[folder]))

    def _asked(self, folder: str, extras: Collection[str]) -> Iterator[str]:
        yield from self._table(folder, "project").get("dependencies", [])
        yield from (text for name in extras for text in self._extras(folder).get(name, ()))

    def _sibling(self, holder: str, root: str, text: str) -> str | None:
        """Its folder. The index's package of the same name would be other code."""
        name = requirement_name(text)
        for folder in (holder, root):
            sources = {
                requirement_name(key): each for key, each in self._table(folder, "tool", "uv", "sources").items()
            }
            source = sources.get(name)
            for each in source if isinstance(source, list) else [source or {}]:
                if "path" in each and (found := _inside(folder, each["path"])) in self.folders:
                    return found
        return next((each for each in (holder, root, *self.members(root)) if self.names(each)[:1] == [name]), None)

    def _extras(self, folder: str) -> dict[str, list[str]]:
        """Those that only its wheel states are known by their names alone."""
        declared = self._table(folder, "project", "optional-dependencies")
        names = list(self._table(folder, "tool", "poetry", "extras"))
        for file, section in (("setup.py", "extras_require"), ("setup.cfg", "options.extras_require")):
            text = (self._read(posixpath.join(folder, file)) or "").partition(section)[2]
            names += re.findall(r"""([\w.-]+)["']?]?\s*[:=]""", text)
        extras = {
            **dict.fromkeys(names, ()),
            **self._table(folder, "tool", "setuptools", "dynamic", "optional-dependencies"),
        }
        return {canonicalize_name(name): list(declared.get(name, ())) for name in (*extras, *declared)}

    def _groups(self, folder: str) -> dict[str, list[Any]]:
        poetry = self._table(folder, "tool", "poetry", "group")
        groups = {name: list(poetry_requirements(each.get("dependencies", {}))) for name, each in poetry.items()}
        groups |= self._table(folder, "dependency-groups")
        if older := self._table(folder, "tool", "uv").get("dev-dependencies"):
            groups["dev"] = [*groups.get("dev", []), *older]
        return {canonicalize_name(name): each for name, each in groups.items()}

    def _group(self, folder: str, name: str, including: tuple[str, ...]) -> Iterator[str]:
        for item in self._groups(folder).get(name, []) if name not in including else ():
            if isinstance(item, str):
                yield item
            else:
                yield from self._group(folder, canonicalize_name(item["include-group"]), (*including, name))

    def _table(self, folder: str, *keys: str) -> dict[str, Any]:
        return functools.reduce(lambda table, key: table.get(key, {}), keys, self.pyproject(folder))

    def _pyproject(self, folder: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self._read(posixpath.join(folder, "pyproject.toml")) or "")
        except tomllib.TOMLDecodeError:
            return {"build-system": {}}  # the build then fails, and its log says why


def _inside(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined


def _rebased(entries: Collection[Entry], root: str) -> list[Entry]:
    """A lock's paths start at its own folder."""
    return [
        dataclasses.replace(each, elsewhere=_inside(root, each.elsewhere.removeprefix("file:")) or ".")
        if root and each.elsewhere and ":" not in each.elsewhere.removeprefix("file:")
        else each
        for each in entries
    ]
