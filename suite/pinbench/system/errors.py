"""The errors that a user sees, each with its exit status."""

import difflib
import re
import sys
from collections.abc import Collection, Iterable

INTERRUPTED = 130
NO_ROOM = r"No space left on device|Disk quota exceeded"
NO_NETWORK = r"Network is unreachable|Could not resolve|name resolution|Name or service not known|resolve host"
FULL_DISK = "The disk is full. `pinbench prune` frees some of it."
_PACKAGE_OF = {
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "yaml": "pyyaml",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "attr": "attrs",
    "git": "gitpython",
    "jwt": "pyjwt",
    "zmq": "pyzmq",
    "Crypto": "pycryptodome",
    "pkg_resources": "'setuptools<81'",
    "mpl_toolkits": "matplotlib",
    "pylab": "matplotlib",
    "faiss": "faiss-cpu",
    "llama_cpp": "llama-cpp-python",
    "pynvml": "nvidia-ml-py",
    "absl": "absl-py",
    "cpuinfo": "py-cpuinfo",
    "google": "protobuf",
    "grpc": "grpcio",
    "haiku": "dm-haiku",
    "tree": "dm-tree",
    "rapidjson": "python-rapidjson",
}


class PinbenchError(Exception):
    """A failure whose message names the cause and the next step."""

    exit_status = 3


class UsageError(PinbenchError, ValueError):
    exit_status = 2


class InvalidDocumentError(UsageError):
    """A file that is not a result of pinbench."""


class BuildError(PinbenchError):
    pass


class TransientBuildError(BuildError):
    """The network, the disk or the memory failed, which says nothing about what was being built."""


class EngineError(PinbenchError):
    """The container engine is missing, or refused."""


def is_transient(error: Exception) -> bool:
    """Whether the machine was at fault, so that the same work may succeed later."""
    return isinstance(error, TransientBuildError) or not isinstance(error, BuildError | UsageError)


def nearest(typed: str, valid: Iterable[str]) -> str:
    """A sentence that offers the closest of the valid names, or all of them if there are few."""
    names = list(dict.fromkeys(valid))
    lowered = {name.lower(): name for name in names}
    close = [lowered[name] for name in difflib.get_close_matches(typed.lower(), lowered, n=3, cutoff=0.5)]
    if close:
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."


def import_advice(message: str, under_test: Collection[str] = (), is_pinned: bool = True) -> str:
    """A sentence that names the package to add, if the message is about one that is missing."""
    missing = re.search(r"No module named '([\w.]+)'", message)
    module, _, inner = missing[1].partition(".") if missing else ("", "", "")
    if not module or module in under_test or module in sys.stdlib_module_names:
        return "This build does not have that module." * bool(module)
    if inner and module != "google":
        return f"This version of {module} does not have that module. --with can choose another."
    package = _PACKAGE_OF.get(module, module.lower().replace("_", "-"))
    return f"Add it with --with {package}." if is_pinned else f"Install {package} in the Python that is measured."
