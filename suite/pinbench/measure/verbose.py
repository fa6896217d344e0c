"""What numerical libraries print when asked: the only sign of those that are linked statically."""

import re

from pinbench.results.build import Library, Role

VERBOSE_VARIABLES = {"OPENBLAS_VERBOSE": "2", "MKLDNN_VERBOSE": "1", "DNNL_VERBOSE": "1", "MKL_VERBOSE": "1"}
WORKLOAD_MARK = "pinbench: the workload starts here"
_DNN_VERSION = re.compile(r"_verbose,(?:v1,)?info,.*?v(\d+\.\d+\.\d+) \((?:commit|Git Hash) ([0-9a-f]{7,40})?")
_DNN_KERNEL = re.compile(
    r"^(?:mkldnn|dnnl|onednn)_verbose,(?:v1,)?(?:primitive,)?exec,(?:cpu,)?(\w+),([\w:+.]+),", re.MULTILINE
)
_MKL_KERNEL = re.compile(r"^MKL_VERBOSE .*? architecture (.+?) processors", re.MULTILINE)
_OPENBLAS_CORE = re.compile(r"^Core: (\w+)", re.MULTILINE)


def with_printed_facts(mapped: list[Library], log: str) -> list[Library]:
    """The mapped libraries with their kernels, and the static ones that the log reveals."""
    libraries = [*mapped, *_static_openblas(mapped, log)]
    version = _DNN_VERSION.search(log)
    dnn_kernels = sorted(
        {f"{operation}: {kernel}" for operation, kernel in _DNN_KERNEL.findall(log.rpartition(WORKLOAD_MARK)[2])}
    )
    if (version or _DNN_KERNEL.search(log)) and all(library.name != "mkldnn" for library in libraries):
        libraries.append(_static("mkldnn", "dnn", []))
    facts: dict[str, dict[str, object]] = {"mkldnn": {"kernels": dnn_kernels}}
    if version:
        facts["mkldnn"] |= {"version": version[1], "commit": version[2]}
    facts["mklml"] = facts["mkl"] = {"kernels": sorted(set(_MKL_KERNEL.findall(log)))}
    return [library.model_copy(update=facts.get(library.name)) for library in libraries]


def _static_openblas(mapped: list[Library], log: str) -> list[Library]:
    """Each copy of OpenBLAS prints its core once. The lines that no mapped copy accounts for are static."""
    cores = _OPENBLAS_CORE.findall(log)
    for library in mapped:
        if library.name == "openblas" and library.kernels and library.kernels[0] in cores:
            cores.remove(library.kernels[0])
    return [_static("openblas", "blas", [core]) for core in dict.fromkeys(cores)]


def _static(name: str, role: Role, kernels: list[str]) -> Library:
    return Library(
        name=name,
        role=role,
        file=None,
        version=None,
        commit=None,
        sha256=None,
        package=None,
        system=False,
        kernels=kernels,
    )
