"""Wheels for builds that make none themselves."""

import os
import zipfile
from typing import Dict, Iterator

TREE = "pinbench_project"
_LEFT_OUT = (".o", ".pyc")


def pack_wheel(folder: str, name: str, destination: str) -> None:
    """`folder` holds what belongs in site-packages."""
    _write(name, {path: os.path.join(folder, path) for path in _files(folder)}, {}, destination)


def pack_tree(folder: str, destination: str) -> None:
    """A project with no packaging is its whole tree, as the build left it."""
    roots = [os.path.join(TREE, name) for name in ("src", "python", "") if os.path.isdir(os.path.join(folder, name))]
    files = {os.path.join(TREE, path): os.path.join(folder, path) for path in _files(folder)}
    _write(TREE, files, {TREE + ".pth": "\n".join(roots) + "\n"}, destination)


def _files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        for path in (os.path.join(parent, name) for name in sorted(names)):
            if os.path.isfile(path) and not path.endswith(_LEFT_OUT):
                yield os.path.relpath(path, folder)


def _write(name: str, files: Dict[str, str], texts: Dict[str, str], destination: str) -> None:
    info = name + "-0.dist-info/"
    texts, tag = dict(texts), "py3-none-linux_" + os.uname().machine
    texts[info + "METADATA"] = "Metadata-Version: 2.1\nName: {}\nVersion: 0\n".format(name)
    texts[info + "WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {}\n".format(tag)
    texts[info + "RECORD"] = ""
    path = os.path.join(destination, "{}-0-{}.whl".format(name, tag))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for inside, source in files.items():
            os.utime(source)  # a zip file holds no date before 1980
            archive.write(source, inside)
        for inside, text in texts.items():
            archive.writestr(inside, text)
