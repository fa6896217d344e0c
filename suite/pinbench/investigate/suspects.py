"""What differs between two runs and could move a figure, the likely causes first."""

import fnmatch
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from pinbench.investigate.differences import Facts, differing
from pinbench.results.build import Build, Library
from pinbench.results.comparison import Difference
from pinbench.results.run import Definition, GraphDefinition, Run

# No built-in workload spends time in these.
_BYSTANDERS = (
    *("pip", "setuptools", "wheel", "packaging", "six", "typing?extensions", "tzdata", "graphviz", "filelock"),
    *("requests", "urllib3", "idna", "chardet", "charset-normalizer", "certifi", "ca-certificates", "openssl"),
    *("readline", "ncurses", "tk", "*sqlite", "xz*", "*lzma*", "bzip2", "zstd", "*zlib", "libuuid", "libnsl", "libffi"),
    *("libxcrypt", "*expat", "ld_impl*", "python_abi", "python", "_*", "libgcc*", "libgfortran*", "libstdcxx*"),
)
_LOADED_SHARE = 0.1
_KERNELS_SHOWN = 4


def suspects(a: Run, b: Run, matched: Sequence[tuple[str, str]]) -> list[Difference]:
    """`matched` pairs the names of the workloads that are compared."""
    only_stated = bool(a.imported or b.imported)
    work = [each for one, other in dict.fromkeys(matched) for each in _work(a, b, one, other)]
    is_built_in = all(each.kind not in ("callable", "asv", "command") for each in a.definitions.values())
    return [
        *work,
        *differing(_machine(a) | _settings(a), _machine(b) | _settings(b), only_stated),
        *build_differences(a.build, b.build, is_built_in, only_stated),
        *differing(_surroundings(a), _surroundings(b), only_stated),
    ]


def build_differences(a: Build, b: Build, is_built_in: bool, only_stated: bool = False) -> list[Difference]:
    found = differing(_framework(a), _framework(b), only_stated)
    if not (a.flags and b.flags) and not all(each.recipe and each.recipe.compilation for each in (a, b)):
        # A wheel that reports no flags had some too.
        found = [each for each in found if not each.field.startswith("build.flags.")]
    if a.target != b.target and not only_stated:
        return found[:1] + list(library_differences(a, b))  # of two frameworks, all else differs too
    packages = differing(_packages(a, is_built_in), _packages(b, is_built_in), only_stated)
    libraries = [] if only_stated else list(library_differences(a, b))
    return [*found, *libraries, *packages, *differing(_sources(a), _sources(b))]


def library_differences(a: Build, b: Build) -> Iterator[Difference]:
    one, other = _libraries(a), _libraries(b)
    for name in sorted(one.keys() | other.keys()):
        field, versions = f"build.libraries.{name}", [_version(each.get(name)) for each in (one, other)]
        if versions[0] != versions[1]:
            yield Difference(field=field, a=versions[0], b=versions[1])
        elif (hashes := [_hashes(each[name]) for each in (one, other)])[0] != hashes[1]:
            yield Difference(field=f"{field}.sha256", a=", ".join(hashes[0]), b=", ".join(hashes[1]))
        kernels = [{kernel for library in each.get(name, ()) for kernel in library.kernels} for each in (one, other)]
        if all(kernels) and kernels[0] != kernels[1]:
            only = [", ".join(sorted(own - others)[:_KERNELS_SHOWN]) for own, others in (kernels, kernels[::-1])]
            yield Difference(field=f"{field}.kernels", a=only[0] or None, b=only[1] or None)


def _work(a: Run, b: Run, one: str, other: str) -> list[Difference]:
    definitions = a.definitions[one], b.definitions[other]
    if one == other and definitions[0].identity == definitions[1].identity:
        return []
    facts = [
        {f"definitions.{one}.{name}": value for name, value in ({"name": own} | _definition(run, each)).items()}
        for run, own, each in zip((a, b), (one, other), definitions, strict=True)
    ]
    identities = Difference(field=f"definitions.{one}.identity", a=definitions[0].identity, b=definitions[1].identity)
    return differing(facts[0], facts[1]) or [identities]


def _definition(run: Run, definition: Definition) -> Facts:
    if isinstance(definition, GraphDefinition):
        layers = {f"layers.{kind}": count for kind, count in definition.layers.items()}
        sizes = {"flops_a_sample": 2 * definition.macs, "parameters": definition.parameters}
        return {**layers, **sizes, "input_shape": list(definition.input_shape)}
    files = run.sources.get(getattr(definition, "sources", ""), {})
    return definition.model_dump(exclude={"identity", "sources"}) | {path: files[path].sha256[:12] for path in files}


def _machine(run: Run) -> Facts:
    hardware, on_gpu = run.hardware, run.settings.is_gpu
    cpu = hardware.cpu.model_dump(mode="json", exclude={"caches", "logical_cpus"})
    cpu["caches"] = ", ".join(f"L{each.level} {each.size_bytes >> 10} kB" for each in hardware.cpu.caches) or None
    is_loaded = hardware.load and hardware.load.busy_cpus > max(0.5, _LOADED_SHARE * (hardware.cpu.logical_cpus or 0))
    facts: dict[str, JsonValue] = {
        **{
            f"gpus[{number}].{name}": value
            for number, gpu in enumerate(hardware.gpus if on_gpu else ())
            for name, value in gpu.model_dump(exclude={"memory_bytes"}).items()
        },
        **{f"cpu.{name}": value for name, value in cpu.items()},
        "numa_nodes": len(hardware.numa),
        "virtualization": hardware.virtualization,
        "limits.cpus": hardware.limits.cpus if hardware.limits else None,
        "load": "busy with other work" if is_loaded else "quiet" if hardware.load else None,
    }
    return {f"hardware.{name}": value for name, value in facts.items()}


def _settings(run: Run) -> Facts:
    settings = run.settings
    facts: Facts = {"device": settings.device, "threads": settings.threads, "cpus": list(settings.cpus)}
    # Those that only repeat the number of threads would name one difference several times.
    variables = {name: value for name, value in settings.variables.items() if not is_thread_count(name, run)}
    facts |= {f"variables.{name}": value for name, value in variables.items()}
    facts |= {f"modes.{name}": value for name, value in settings.modes.items()}
    return {f"settings.{name}": value for name, value in facts.items()}


def is_thread_count(variable: str, run: Run) -> bool:
    return variable.endswith(("_THREADS", "_CU_COUNT")) and run.settings.variables[variable] == str(
        run.settings.threads
    )


def _framework(build: Build) -> Facts:
    compilation = build.recipe.compilation if build.recipe else None
    patches = [patch.name for patch in compilation.patches if patch.applied] if compilation else []
    facts: Facts = {
        **build.model_dump(include={"target", "variant", "version", "commit"}),
        "uncommitted_changes": compilation.diff_sha256 if compilation else None,
        "built_from": None if not build.recipe else "source" if compilation else "a published package",
        "patches": ", ".join(patches) or None,
        **{f"flags.{name}": value for name, value in build.flags.items()},
    }
    return {f"build.{name}": value for name, value in facts.items()}


def _libraries(build: Build) -> dict[str, list[Library]]:
    found: dict[str, list[Library]] = {}
    for library in build.libraries:
        if build.is_used(library) and library.role != "framework":
            found.setdefault(library.name, []).append(library)
    return found


def _version(libraries: Sequence[Library] | None) -> str | None:
    if not libraries:
        return None
    return ", ".join(sorted({library.version for library in libraries if library.version})) or "loaded"


def _hashes(libraries: Sequence[Library]) -> list[str]:
    return sorted(library.sha256[:12] for library in libraries if library.sha256)


def _packages(build: Build, is_built_in: bool) -> Facts:
    wheel = build.recipe.wheel.name if build.recipe and build.recipe.wheel else None
    ignored = (*_BYSTANDERS, wheel, build.target) if is_built_in else ("pip", "wheel", "python", "_*", wheel)
    packages = {
        f"build.packages.{name}": version
        for name, version in build.packages.items()
        if not any(fnmatch.fnmatchcase(name.removeprefix("conda:"), glob) for glob in filter(None, ignored))
    }
    return {"build.python": build.python, **packages}


def _sources(build: Build) -> Facts:
    compilation = build.recipe.compilation if build.recipe else None
    if not compilation:
        return {}
    compilers = (pin for pin in compilation.toolchain.conda if pin.name.startswith(("gcc", "gxx", "cuda-nvcc")))
    return {
        **{f"build.submodules.{path}": commit for path, commit in compilation.submodules.items()},
        **{f"build.toolchain.{pin.name}": pin.version for pin in compilers},
    }


def _surroundings(run: Run) -> Facts:
    return {"runtime.kind": run.runtime.kind, "hardware.kernel": run.hardware.kernel}
