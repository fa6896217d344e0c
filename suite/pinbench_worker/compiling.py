"""Turns source/ into one wheel under wheel/, inside the pinned toolchain and with no network.

order.json says how: with a target's script, with the user's command, or with pip.
"""

import fcntl
import glob
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from typing import Any, Dict, List

from pinbench_worker.packing import pack_tree, pack_wheel

Order = Dict[str, Any]

_TOOL_PREFIXES = [os.uname().machine + "-conda{}-linux-gnu-".format(system) for system in ("", "_cos6", "_cos7")]
_COMPILERS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++", "gfortran": "gfortran"}
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")


def main() -> None:
    work = os.getcwd()
    threading.Thread(target=_end_with_host, args=(os.open("alive", os.O_RDWR),), daemon=True).start()
    if os.stat(work).st_uid != os.getuid() or os.getuid() == 0:
        os.umask(0)  # root's cache is shared between root and a container's user
    with open("order.json", encoding="utf-8") as file:
        order = json.load(file)
    try:
        _build(work, order)
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else 1
        if not isinstance(ending.code, int):
            print(ending.code)
    with open(os.path.join(work, "status"), "w") as file:
        file.write(str(status))


def _end_with_host(alive: int) -> None:
    fcntl.flock(alive, fcntl.LOCK_SH)
    os.killpg(0, signal.SIGKILL)


def _build(work: str, order: Order) -> None:
    for folder in ("tools", "tmp", "wheel", "package"):
        os.mkdir(folder)
    _name_tools(os.path.join(work, "tools"))
    os.environ.update(_variables(work, order))
    os.chdir("source")
    if order["script"]:
        _run([sys.executable, os.path.join(work, "compile.py"), json.dumps(_script_order(work, order))])
        pack_wheel(os.path.join(work, "package"), order["name"], os.path.join(work, "wheel"))
    else:
        os.environ.update(order["flags"])
        _build_project(order, os.path.join(work, "wheel"))
    if os.path.exists(os.environ["CCACHE_STATSLOG"]):
        subprocess.call(["ccache", "--show-log-stats"])


def _name_tools(folder: str) -> None:
    """Give conda's tools their usual names, so that no Makefile finds the machine's own."""
    for name, tool in dict(_COMPILERS, **{tool: tool for tool in _BINUTILS}).items():
        paths = [os.path.join(sys.prefix, "bin", prefix + tool) for prefix in _TOOL_PREFIXES]
        found = [os.path.basename(path) for path in paths if os.path.exists(path)]
        if not found:
            line = 'echo "{} is not in the pinned toolchain: add it with --with conda:NAME" >&2; exit 127'.format(name)
        elif name in _COMPILERS:
            line = _compiler_line(found[0])
        else:
            line = 'exec {} "$@"'.format(found[0])
        with open(os.path.join(folder, name), "w") as file:
            file.write("#!/bin/sh\n" + line + "\n")
        os.chmod(file.name, 0o755)
    os.symlink(os.path.join(sys.prefix, "bin", "make"), os.path.join(folder, "gmake"))  # CMake looks for this first


def _compiler_line(compiler: str) -> str:
    # RUNPATH, unlike RPATH, yields to the libraries of the layer that the build later runs on.
    linking = '-Wl,--enable-new-dtags -Wl,-rpath-link,"$PINBENCH_TOOLCHAIN/lib" -L"$PINBENCH_TOOLCHAIN/lib"'
    # conda's Python asks for the machine's own C library, and the last such option counts.
    linking += ' -Wl,--sysroot="$({} -print-sysroot)"'.format(compiler)
    return (
        'for word; do case $word in -c|-S|-E|-M|-MM) exec ccache {0} "$@";; esac; done\n'
        'case "$*" in -v|--version|-dump*|-print*|--print*) exec {0} "$@";; esac\n'
        'exec {0} "$@" {1}'
    ).format(compiler, linking)


def _variables(work: str, order: Order) -> Dict[str, str]:
    jobs = str(order["jobs"])
    return dict(
        order["variables"],
        PATH=os.path.join(work, "tools") + ":" + os.environ["PATH"],
        TMPDIR=os.path.join(work, "tmp"),
        PINBENCH_TOOLCHAIN=sys.prefix,
        CPATH=os.path.join(sys.prefix, "include"),
        CMAKE_PREFIX_PATH=sys.prefix,
        PKG_CONFIG_LIBDIR=os.path.join(sys.prefix, "lib", "pkgconfig"),
        CCACHE_DIR=os.path.join(work, "ccache"),
        CCACHE_TEMPDIR=os.path.join(work, "tmp"),
        CCACHE_STATSLOG=os.path.join(work, "tmp", "ccache.log"),
        CCACHE_BASEDIR=work,
        CCACHE_NOHASHDIR="1",
        CCACHE_COMPILERCHECK="string:" + order["toolchain"],
        # A fresh checkout's files are always new, and nothing edits them while they compile.
        CCACHE_SLOPPINESS="include_file_ctime,include_file_mtime",
        MAKEFLAGS="-j" + jobs,
        CMAKE_BUILD_PARALLEL_LEVEL=jobs,
        MAX_JOBS=jobs,
        NPY_NUM_BUILD_JOBS=jobs,
        PIP_NO_INDEX="1",
        PIP_CACHE_DIR=os.path.join(work, "tmp", "pip"),
        PIP_NO_BUILD_ISOLATION="0",  # pip reads this one inverted
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        PIP_CONFIG_FILE=os.devnull,
    )


def _script_order(work: str, order: Order) -> Order:
    told = {name: order[name] for name in ("era", "variant", "commit", "flags", "jobs")}
    downloads = [os.path.join(work, "downloads", name) for name in order["downloads"]]
    return dict(told, downloads=downloads, package=os.path.join(work, "package"))


def _build_project(order: Order, wheels: str) -> None:
    if order["command"]:
        before = set(_wheels_here())
        _run(["sh", "-c", order["command"]])
        made = sorted(set(_wheels_here()) - before)
        if len(made) > 1:
            sys.exit("The build command left several wheels, and one is measured: " + ", ".join(made))
        if made:
            shutil.copy(made[0], wheels)
            return
    elif order["packaged"]:
        _run([sys.executable, "-m", "pip", "wheel", "--verbose", "--no-deps", "--wheel-dir", wheels, "."])
        return
    pack_tree(".", wheels)


def _wheels_here() -> List[str]:
    return glob.glob("**/*.whl", recursive=True)


def _run(command: List[str]) -> None:
    status = subprocess.call(command)
    if status:
        sys.exit(status if status > 0 else 128 - status)


if __name__ == "__main__":
    main()
