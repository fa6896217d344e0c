"""Nightly wheels of a small project, and an index of them."""

import hashlib
import zipfile

from tests.support.planted import kernel

PACKAGE = "pinbench-test-kernel"


def commit_of(version):
    return hashlib.sha1(version.encode()).hexdigest()


def wheel(folder, version, rounds=100, package=PACKAGE, requires=(), tag="py3-none-any"):
    name = package.replace("-", "_")
    files = {f"{name}/__init__.py": "", f"{name}/version.py": f"git_version = {commit_of(version)!r}\n"}
    return write_wheel(folder, package, version, (kernel(rounds) if package == PACKAGE else {}) | files, requires, tag)


def write_wheel(folder, package, version, files, requires=(), tag="py3-none-any"):
    name = package.replace("-", "_")
    metadata = [
        f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}",
        *(f"Requires-Dist: {x}" for x in requires),
    ]
    files = files | {
        f"{name}-{version}.dist-info/METADATA": "\n".join(metadata) + "\n",
        f"{name}-{version}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = f"{name}-{version}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in (*files, record))
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-{tag}.whl", "w") as archive:
        for inside, text in files.items():
            archive.writestr(zipfile.ZipInfo(inside), text)
    return path


def write_page(folder, with_hashes=True):
    links = (
        f'<a href="{path.name.replace("+", "%2B")}'
        + f"#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}" * with_hashes
        + f'">{path.name}</a>'
        for path in sorted(folder.glob("*.whl"))
    )
    (folder / "index.html").write_text("\n".join(links))
