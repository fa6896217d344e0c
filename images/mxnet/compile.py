"""Compiles the MXNet checkout in the current folder. docs/reference/mxnet-source.md explains each step.

It runs under the toolchain's Python 3.6, on a checkout that is thrown away afterwards.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any, Dict, List

Flags = Dict[str, str]

SOURCE = Path.cwd()
MKLDNN = SOURCE / "3rdparty" / "mkldnn"
# Where MXNet's own scripts put MKLML and MKL-DNN, so that they find nothing left to do.
INTEL = MKLDNN / "install"
CMAKE_BUILD = SOURCE / "build"
CUDA = Path(sys.prefix, "targets", "x86_64-linux")
# MXNet would ask the machine's card. The last is also kept as PTX, which later cards can compile.
CUDA_GENERATIONS = ("70", "80", "90")


def main(order: Dict[str, Any]) -> None:
    leave_out_cuda_graphs()
    if order["era"].startswith("2."):
        library = with_cmake(order["flags"])
    else:
        library = with_make(order["flags"], order["downloads"])
    package = Path(order["package"]) / "mxnet"
    shutil.copytree(str(SOURCE / "python" / "mxnet"), str(package))
    (package / "COMMIT_HASH").write_text(order["commit"] + "\n")
    bundle(library, package)


def with_cmake(flags: Flags) -> Path:
    options = {
        # With a working nm, MXNet takes the shared OpenBLAS for a static one, and asks for a Fortran compiler.
        "CMAKE_NM": "true",
        "USE_CCACHE": "OFF",
        "RTLIB:STRING": "rt",  # it is in the compiler's sysroot, where CMake does not look
    }
    if flags["USE_BLAS"] == "MKL":
        # With an MKL older than 2021.3, the last commits look for static archives, and go on without any BLAS.
        options["CMAKE_DISABLE_FIND_PACKAGE_BLAS"] = "ON"
        options["BLAS_LIBRARIES"] = str(Path(sys.prefix, "lib", "libmkl_rt.so"))
        options["MKL_INCLUDE_DIR"] = str(Path(sys.prefix, "include"))
    if flags["USE_CUDA"] == "ON":
        # CMake looks for the toolkit around the compiler.
        options["CMAKE_CUDA_COMPILER"] = str(cuda_home() / "bin" / "nvcc")
        options["CUDNN_ROOT"] = sys.prefix
        options["CMAKE_SHARED_LINKER_FLAGS"] = "-L{}".format(CUDA / "lib" / "stubs")
        options["MXNET_CUDA_ARCH"] = " ".join(map(".".join, CUDA_GENERATIONS)) + "+PTX"
    cmake(SOURCE, CMAKE_BUILD, "mxnet", {**options, **flags})
    return CMAKE_BUILD / "libmxnet.so"


def with_make(flags: Flags, wheels: List[str]) -> Path:
    options: List[str] = []
    paths: Flags = {}
    if wheels:
        paths = unpack_mklml(wheels[0])
        if flags.get("USE_MKLDNN") == "1":
            compile_mkldnn(flags)
            options.append("--assume-old=mkldnn")  # this target starts with a download
    if flags["USE_BLAS"] == "mkl":
        paths = redirect_to_mkl_rt()
    if flags["USE_CUDA"] == "1":
        paths["USE_CUDA_PATH"] = str(cuda_home())
        code = ["-gencode arch=compute_{0},code=sm_{0}".format(each) for each in CUDA_GENERATIONS]
        code.append("-gencode arch=compute_{0},code=compute_{0}".format(CUDA_GENERATIONS[-1]))
        flags = {"CUDA_ARCH": " ".join(code), **flags}
    leave_out_tvm_bridge()
    # The prepare_*.sh scripts read the environment, and the Makefile obeys only its command line.
    os.environ.update(paths)
    run("make", *options, "lib/libmxnet.so", *map("=".join, {**flags, **paths}.items()))
    return SOURCE / "lib" / "libmxnet.so"


def cuda_home() -> Path:
    """conda's CUDA, in the layout of NVIDIA's installer. Stubs stand in for the driver's libraries."""
    home = SOURCE / "build" / "cuda"
    (home / "bin").mkdir(parents=True)
    for name, folder in (("include", "include"), ("lib", "lib"), ("lib64", "lib/stubs")):
        (home / name).symlink_to(CUDA / folder)
    # nvcc finds its parts from where it is, so a link will not do.
    (home / "bin" / "nvcc").write_text('#!/bin/sh\nexec {} "$@"\n'.format(shlex.quote(sys.prefix + "/bin/nvcc")))
    (home / "bin" / "nvcc").chmod(0o755)
    return home


def unpack_mklml(wheel: str) -> Flags:
    """Rebuild Intel's archive from a published wheel. Headers that it lacks come from the toolchain."""
    for folder in ("include", "lib"):
        (INTEL / folder).mkdir(parents=True, exist_ok=True)
    for header in Path(sys.prefix, "include").glob("mkl*.h"):
        shutil.copy(str(header), str(INTEL / "include"))
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            name = member.rpartition("/")[2]
            if name in ("libmklml_intel.so", "libiomp5.so"):
                (INTEL / "lib" / name).write_bytes(archive.read(member))
            elif re.fullmatch(r"mxnet/include/mkldnn/mkl(_\w+)?\.h", member):
                (INTEL / "include" / name).write_bytes(archive.read(member))
    # mshadow names this one too, after the other, which leaves it unused.
    (INTEL / "lib" / "libmklml_gnu.so").write_text("INPUT(-lmklml_intel)\n")
    roots = dict.fromkeys(("MKLROOT", "MKLML_ROOT", "MKLDNNROOT"), str(INTEL))
    return dict(roots, MKLDNN_ROOT="", USE_MKLML="1")


def compile_mkldnn(flags: Flags) -> None:
    """MKL-DNN 0.x, for any x86-64. It still generates its kernels for the processor that it runs on."""
    for file in [MKLDNN / "CMakeLists.txt", *MKLDNN.glob("cmake/*.cmake")]:
        file.write_bytes(re.sub(rb"-m(arch|tune)=native", b"", file.read_bytes()))  # early ones have no option
    options = {
        "CMAKE_BUILD_TYPE": "Debug" if flags.get("DEBUG") == "1" else "Release",
        "CMAKE_PREFIX_PATH": str(INTEL),
        "CMAKE_INSTALL_PREFIX": str(INTEL),
        "CMAKE_INSTALL_LIBDIR": "lib",
        # It makes errors of warnings, and a later MKLML deprecates functions that it calls.
        "CMAKE_CXX_FLAGS": "-w",
        # Early ones link only MKLML, which would leave GNU's OpenMP beside Intel's.
        "CMAKE_CXX_STANDARD_LIBRARIES": str(INTEL / "lib" / "libiomp5.so"),
        "CMAKE_SHARED_LINKER_FLAGS": "-Wl,--as-needed",
        "ARCH_OPT_FLAGS": "-mtune=generic",
        "WITH_TEST": "OFF",
        "WITH_EXAMPLE": "OFF",
    }
    cmake(MKLDNN, MKLDNN / "build", "mkldnn", options)
    run("cmake", "--install", str(MKLDNN / "build"))


def redirect_to_mkl_rt() -> Flags:
    """mshadow links MKL's three layers, whose kernels fail to load in a library that Python opens privately."""
    root = SOURCE / "build" / "intel"
    folder = root / "mkl" / "lib" / "intel64"
    folder.mkdir(parents=True)
    for layer in ("intel_lp64", "intel_thread", "core"):
        (folder / "libmkl_{}.so".format(layer)).write_text("INPUT(-lmkl_rt)\n")
    return {"USE_INTEL_PATH": str(root)}


def leave_out_tvm_bridge() -> None:
    """In spring 2018 this one file needs a commit of TVM that its repository has lost. Only TVM calls it."""
    bridge = SOURCE / "src" / "nnvm" / "tvm_bridge.cc"
    if bridge.exists() and not (SOURCE / "3rdparty" / "tvm" / "include").is_dir():
        print("Leaving out src/nnvm/tvm_bridge.cc", flush=True)
        bridge.write_text("")


def leave_out_cuda_graphs() -> None:
    """From 1.8 on it updates graphs in a way that CUDA 12 offers only to nvcc. They are off unless a variable asks."""
    for header in SOURCE.glob("src/*/cuda_graphs.h"):
        header.write_bytes(re.sub(rb"(#define CUDA_GRAPHS_AVAILABLE) .*", rb"\1 (0)", header.read_bytes()))


def cmake(source: Path, build: Path, target: str, options: Flags) -> None:
    # Never the machine's own libraries, nor its gmake.
    make = str(Path(sys.prefix, "bin", "make"))
    options = {"CMAKE_FIND_USE_CMAKE_SYSTEM_PATH": "OFF", "CMAKE_MAKE_PROGRAM": make, **options}
    run("cmake", "-S", str(source), "-B", str(build), *("-D{}={}".format(*pair) for pair in options.items()))
    run("cmake", "--build", str(build), "--target", target)


def bundle(library: Path, package: Path) -> None:
    """Copy a library, and those that it needs from this build. The runtime lock has the others."""
    copy = package / library.name
    shutil.copy(str(library), str(copy))
    if not library.name.startswith(("libmklml", "libiomp")):
        # Unlike RUNPATH, RPATH also serves Intel's binaries, which so stay as they were published.
        run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", str(copy))
    for name in subprocess.check_output(["patchelf", "--print-needed", str(copy)]).decode().split():
        if "/" in name:  # CMake links by path, and MKLML has no name of its own to record instead
            run("patchelf", "--replace-needed", name, Path(name).name, str(copy))
        built = [path for folder in (INTEL / "lib", SOURCE / "lib") for path in folder.glob(Path(name).name)]
        if built and not (package / built[0].name).exists():
            bundle(built[0], package)


def run(*command: str) -> None:
    print("+", *map(shlex.quote, command), flush=True)
    status = subprocess.call(command)
    if status:
        sys.exit(status if status > 0 else 128 - status)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
