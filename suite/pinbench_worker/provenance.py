"""What this process really has: its mapped libraries, its packages and its CPUs."""

import ctypes
import hashlib
import mmap
import os
import platform
import re
import site
import sys
from typing import Any, Dict, List, Optional

from pinbench_worker.protocol import Observed

# The libraries that can move a number: a pattern for the file's name, the family, and its role.
_FAMILIES = (
    (r"libmxnet", "mxnet", "framework"),
    (r"lib(scipy_)?openblas", "openblas", "blas"),
    (r"libmklml", "mklml", "blas"),
    (r"libmkl_", "mkl", "blas"),
    (r"libblis", "blis", "blas"),
    (r"lib[st]?atlas", "atlas", "blas"),
    (r"lib(c?blas|lapack)\b", "blas", "blas"),
    (r"lib(mkldnn|dnnl)", "mkldnn", "dnn"),
    (r"libcudnn", "cudnn", "dnn"),
    (r"libcudart", "cudart", "gpu"),
    (r"libcublas", "cublas", "gpu"),
    (r"libcusparse\b", "cusparse", "gpu"),
    (r"libnccl", "nccl", "gpu"),
    (r"libOpenCL", "opencl", "gpu"),
    (r"libpocl\.", "pocl", "gpu"),
    (r"libcuda\.", "cuda-driver", "runtime"),
    (r"libgomp", "libgomp", "openmp"),
    (r"libiomp", "libiomp", "openmp"),
    (r"libomp", "libomp", "openmp"),
    (r"libtcmalloc", "tcmalloc", "allocator"),
    (r"libjemalloc", "jemalloc", "allocator"),
    (r"libc[.-]", "libc", "runtime"),
    (r"libstdc\+\+", "libstdc++", "runtime"),
)
_DISTRIBUTION = re.compile(r"([^-]+)-([^-]+?)(-py[\d.]+)?\.(dist|egg)-info")


def observe(modules: List[str], cores: Dict[str, str]) -> Observed:
    ctypes.CDLL(None).fflush(None)  # the host reads what the libraries printed about their kernels
    return {
        "python": platform.python_version(),
        "libraries": _libraries(cores),
        "packages": installed_packages(),
        "shadowed": [name for name in modules if not _is_from_the_build(name)],
        "cpus": _cpus(),
        "thread_limit": _thread_limit(),
        "variables": dict(os.environ),
    }


def _is_from_the_build(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    roots = (site.getuserbase(), os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)) + "/adapter")
    return file is None or os.path.abspath(file).startswith(roots)


def _mapped_files() -> List[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return sorted(filter(os.path.isfile, {line.rstrip("\n").split(None, 5)[-1] for line in maps}))


def _thread_limit() -> Optional[int]:
    """The most threads that OpenMP will start, whatever it is asked for."""
    paths = [path for path in _mapped_files() if re.match(r"lib[gi]?omp\d?[.-]", os.path.basename(path))]
    return min((int(ctypes.CDLL(path, os.RTLD_NOLOAD).omp_get_thread_limit()) for path in paths), default=None)


def _libraries(cores: Dict[str, str]) -> List[Dict[str, Any]]:
    families = [(re.escape(start), name, "framework") for start, name in cores.items()] + list(_FAMILIES)
    found = []
    for path in _mapped_files():
        file = os.path.basename(path)
        for pattern, name, role in families:
            # An extension module named like a library, such as libblas.cpython-36m.so, is not one.
            if re.match(pattern, file) and ".so" in file and ".cpython" not in file:
                found.append(_describe(path, name, role))
                break
    return found


def _describe(path: str, name: str, role: str) -> Dict[str, Any]:
    package = re.search(r"/(?:site|dist)-packages/([^/.]+)", path)
    roots = (sys.prefix, sys.base_prefix, site.getuserbase())
    library: Dict[str, Any] = {
        "name": name,
        "role": role,
        "file": os.path.basename(path),
        "version": None,
        "commit": None,
        "package": package.group(1) if package else None,
        "system": not any(path.startswith(os.path.realpath(root) + "/") for root in roots if root != "/usr"),
        "kernels": [],
    }
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        library["sha256"] = hashlib.sha256(content).hexdigest()
        if name in ("libiomp", "libomp"):
            banner = re.search(rb"OMP version: ([\d.]+)", content)
            library["version"] = banner.group(1).decode() if banner else None
            del banner  # a match keeps the map open
    if name in _QUESTIONS:
        library.update(_QUESTIONS[name](ctypes.CDLL(path, os.RTLD_NOLOAD)))
    if role == "gpu" and not library["version"]:
        numbered = re.search(r"\.so\.(\d+\.[\d.]+)$", path)
        library["version"] = numbered.group(1) if numbered and name.startswith(("cu", "nccl")) else None
    return library


def _text_from(library: ctypes.CDLL, *symbols: str) -> Optional[str]:
    for symbol in symbols:
        if hasattr(library, symbol):
            function = getattr(library, symbol)
            function.restype = ctypes.c_char_p
            return str(function().decode())
    return None


def _ask_openblas(library: ctypes.CDLL) -> Dict[str, Any]:
    # NumPy's and SciPy's wheels rename the symbols of their copies.
    names = [prefix + "openblas_get_{}" + suffix for prefix in ("", "scipy_") for suffix in ("", "64_")]
    config = _text_from(library, *(name.format("config") for name in names))
    core = _text_from(library, *(name.format("corename") for name in names))
    version = re.match(r"OpenBLAS (\S+)", config or "")
    return {"version": version.group(1) if version else None, "kernels": [core] if core else []}


def _ask_mkl(library: ctypes.CDLL) -> Dict[str, Any]:
    if not hasattr(library, "MKL_Get_Version_String"):
        return {}
    text = ctypes.create_string_buffer(256)
    library.MKL_Get_Version_String(text, len(text))
    version = re.search(r"Version ([\d.]+)[ -]\w+ Build (\d+)", text.value.decode())
    return {"version": "{} build {}".format(*version.groups())} if version else {}


def _ask_libc(library: ctypes.CDLL) -> Dict[str, Any]:
    return {"version": _text_from(library, "gnu_get_libc_version")}


def _ask_cudnn(library: ctypes.CDLL) -> Dict[str, Any]:
    if not hasattr(library, "cudnnGetVersion"):
        return {}
    number = library.cudnnGetVersion()
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return {"version": "{}.{}.{}".format(major, *divmod(rest, 100))}


def _ask_cudart(library: ctypes.CDLL) -> Dict[str, Any]:
    number = ctypes.c_int()
    failed = library.cudaRuntimeGetVersion(ctypes.byref(number))
    return {} if failed else {"version": "{}.{}".format(number.value // 1000, number.value % 1000 // 10)}


_QUESTIONS = {
    "openblas": _ask_openblas,
    "mklml": _ask_mkl,
    "mkl": _ask_mkl,
    "libc": _ask_libc,
    "cudnn": _ask_cudnn,
    "cudart": _ask_cudart,
}


def installed_packages() -> Dict[str, str]:
    """From the names of the metadata folders, since Python 3.6 has no importlib.metadata."""
    packages: Dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for match in filter(None, map(_DISTRIBUTION.fullmatch, sorted(os.listdir(folder)))):
            packages.setdefault(re.sub(r"[_.]+", "-", match.group(1)).lower(), match.group(2))
    return packages


def _cpus() -> List[int]:
    """Of all threads together, because OpenMP may bind each to one."""
    return sorted({cpu for thread in os.listdir("/proc/self/task") for cpu in os.sched_getaffinity(int(thread))})
