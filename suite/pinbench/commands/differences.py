"""How two runs differ: in their cases, and in whatever could move a figure, the likely causes first."""

import fnmatch
import json
from collections.abc import Callable, Iterator, Sequence

from pydantic import JsonValue

from pinbench.measure.audit import is_busy
from pinbench.request.values import Key, case_label
from pinbench.results.comparison import Difference
from pinbench.results.environment import Build, Library
from pinbench.results.run import (
    CodeDefinition,
    Definition,
    DescribedDefinition,
    GraphDefinition,
    ModelDefinition,
    Run,
    SourceFile,
)

Facts = dict[str, JsonValue]

# No built-in workload spends time in these.
_BYSTANDERS = (
    *("pip", "setuptools", "wheel", "packaging", "six", "typing?extensions", "tzdata", "graphviz", "filelock"),
    *("requests", "urllib3", "idna", "chardet", "charset-normalizer", "certifi", "ca-certificates", "openssl"),
    *("readline", "ncurses", "tk", "*sqlite", "xz*", "*lzma*", "bzip2", "zstd", "*zlib", "libuuid", "libnsl", "libffi"),
    *("libxcrypt", "*expat", "ld_impl*", "python_abi", "python", "_*", "libgcc*", "libgfortran*", "libstdcxx*"),
)
_KERNELS_SHOWN = 4

MORE_DEVICES_MORE_WORK = (
    "`batch` is for each device, so the side with more devices trains on more samples in an iteration. "
    "Give both the same work with --set epoch_size=N."
)
Sources = dict[str, dict[str, SourceFile]]


def _differing(one: Facts, other: Facts, only_stated: bool = False) -> list[Difference]:
    """With `only_stated`, what a side lacks is unknown, and not absent."""
    return [
        Difference(field=name, a=one.get(name), b=other.get(name))
        for name in one | other
        if one.get(name) != other.get(name) and not (only_stated and not (one.get(name) and other.get(name)))
    ]


def circumstance_differences(a: Run, b: Run) -> list[Difference]:
    """All but the build and the work, which are what a comparison is about."""
    return _differences(a, b, _circumstances)


def ranked_differences(a: Run, b: Run, matched: Sequence[tuple[str, str]]) -> list[Difference]:
    """What could move a figure. `matched` pairs the names of the workloads that are compared."""
    is_built_in = not any(isinstance(each, CodeDefinition | ModelDefinition) for each in a.definitions.values())
    return [
        *(each for one, other in dict.fromkeys(matched) for each in _work(a, b, one, other)),
        *(each for each in _differences(a, b, _machine, _load, _settings) if not _repeats_threads(each, a, b)),
        *build_differences(a.build, b.build, is_built_in, bool(a.imported or b.imported)),
        *_differences(a, b, _surroundings),
    ]


def software_differences(a: Run, b: Run) -> tuple[list[Difference], list[Difference]]:
    """Every one, however unlikely to matter: in what is pinned, and in the libraries of the system."""
    return _differences(a, b, _pinned_software), _differences(a, b, lambda run: _library_hashes(run.build, True))


def _differences(a: Run, b: Run, *parts: Callable[[Run], Facts]) -> list[Difference]:
    return [each for part in parts for each in _differing(part(a), part(b), bool(a.imported or b.imported))]


def build_differences(a: Build, b: Build, is_built_in: bool, only_stated: bool = False) -> list[Difference]:
    found = _differing(_framework(a), _framework(b), only_stated)
    if not (a.flags and b.flags) and not all(each.recipe and each.recipe.compilation for each in (a, b)):
        # A wheel that reports no flags had some too.
        found = [each for each in found if not each.field.startswith("build.flags.")]
    if a.target != b.target and not only_stated:
        return found[:1] + list(library_differences(a, b))  # of two frameworks, all else differs too
    packages = _differing(_packages(a, is_built_in), _packages(b, is_built_in), only_stated)
    libraries = [] if only_stated else list(library_differences(a, b))
    return [*found, *libraries, *packages, *_differing(_sources(a), _sources(b))]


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
    return _differing(facts[0], facts[1]) or [identities]


def _definition(run: Run, definition: Definition) -> Facts:
    if isinstance(definition, GraphDefinition):
        layers = {f"layers.{kind}": count for kind, count in definition.layers.items()}
        sizes = {"flops_a_sample": 2 * definition.macs, "parameters": definition.parameters}
        return {**layers, **sizes, "input_shape": list(definition.input_shape)}
    files = run.sources.get(getattr(definition, "sources", ""), {})
    return definition.model_dump(exclude={"identity", "sources"}) | {path: files[path].sha256[:12] for path in files}


def _circumstances(run: Run) -> Facts:
    hardware = run.hardware.model_dump(mode="json", exclude={"load", "cpu", "limits", "memory_bytes", "gpus"})
    hardware["gpus"] = [gpu.model_dump(exclude={"other_processes"}) for gpu in run.hardware.gpus]
    # To the gigabyte, since the kernel's share varies from boot to boot.
    hardware["memory_gigabytes"] = run.hardware.memory_bytes and round(run.hardware.memory_bytes / 1e9)
    parts = {
        "hardware.cpu": run.hardware.cpu.model_dump(mode="json"),
        "hardware": hardware,
        "hardware.limits": run.hardware.limits.model_dump() if run.hardware.limits else {},
        "runtime": run.runtime.model_dump(include={"kind", "base_image_id"}),
        "settings": run.settings.model_dump(exclude={"variables", "modes"}),
        "settings.modes": run.settings.modes,
        "settings.variables": run.settings.variables,
    }
    return {f"{prefix}.{name}": value for prefix, fields in parts.items() for name, value in fields.items()}


def _machine(run: Run) -> Facts:
    hardware, on_gpu = run.hardware, run.settings.is_gpu
    cpu = hardware.cpu.model_dump(mode="json", exclude={"caches", "logical_cpus"})
    cpu["caches"] = ", ".join(f"L{each.level} {each.size_bytes >> 10} kB" for each in hardware.cpu.caches) or None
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
    }
    return {f"hardware.{name}": value for name, value in facts.items()}


def _load(run: Run) -> Facts:
    return {"hardware.load": "busy with other work" if is_busy(run.hardware) else "quiet"} if run.hardware.load else {}


def _pinned_software(run: Run) -> Facts:
    build = run.build
    compilation = build.recipe.compilation if build.recipe else None
    return {
        **build.model_dump(include={"version", "commit", "python"}),
        **_library_hashes(build, is_system=False),
        **{f"packages.{name}": version for name, version in build.packages.items()},
        **{f"flags.{name}": value for name, value in build.flags.items()},
        **{f"submodules.{path}": commit for path, commit in (compilation.submodules if compilation else {}).items()},
    }


def _library_hashes(build: Build, is_system: bool) -> Facts:
    own = (each for each in build.libraries if each.system == is_system)
    return {
        f"libraries.{'/'.join(filter(None, (each.package, each.file or each.name)))}": each.sha256 or each.version
        for each in own
    }


def _settings(run: Run) -> Facts:
    settings = run.settings
    facts: Facts = {"device": settings.device, "threads": settings.threads, "cpus": list(settings.cpus)}
    facts |= {f"variables.{name}": value for name, value in settings.variables.items()}
    facts |= {f"modes.{name}": value for name, value in settings.modes.items()}
    return {f"settings.{name}": value for name, value in facts.items()}


def _repeats_threads(difference: Difference, a: Run, b: Run) -> bool:
    """Such variables would name one difference several times."""
    sides = ((difference.a, a), (difference.b, b))
    is_count = difference.field.endswith(("_THREADS", "_CU_COUNT"))
    return is_count and all(value in (None, str(run.settings.threads)) for value, run in sides)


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


def match_cases(a: Sequence[Key], b: Sequence[Key]) -> list[tuple[int, int]]:
    """Positions in the two lists. A param with no value in common is the experiment, and its values go in order."""
    values = [_values(a), _values(b)]
    experiment = {name for name in values[0].keys() & values[1].keys() if values[0][name].isdisjoint(values[1][name])}
    groups: dict[str, tuple[list[int], list[int]]] = {}
    for side, keys in enumerate((a, b)):
        for position, (workload, params) in enumerate(keys):
            shared = {name: value for name, value in params.items() if (workload, name) not in experiment}
            groups.setdefault(json.dumps([workload, shared], sort_keys=True), ([], []))[side].append(position)
    matches: list[tuple[int, int]] = []
    for left, right in groups.values():
        if 1 in (len(left), len(right)):
            matches += [(one, other) for one in left for other in right]
        else:
            matches += zip(left, right, strict=False)
    return matches


def unmatched_notes(a: Sequence[Key], b: Sequence[Key], matches: Sequence[tuple[int, int]]) -> Iterator[str]:
    for side, (name, keys) in enumerate((("A", a), ("B", b))):
        matched = {match[side] for match in matches}
        labels = [case_label(*key) for position, key in enumerate(keys) if position not in matched]
        if labels:
            more = f" and {len(labels) - 3} more" if len(labels) > 3 else ""
            yield f"Only {name} has {', '.join(labels[:3])}{more}, so there is nothing to compare that with."


def work_difference(
    a: Definition, b: Definition, a_sources: Sources, b_sources: Sources, names: Sequence[str] = ()
) -> str:
    """For two definitions that are known to differ."""
    found = []
    if isinstance(a, GraphDefinition) and isinstance(b, GraphDefinition):
        counts = [{"parameters": each.parameters, "multiply-adds": each.macs} for each in (a, b)]
        for count, each in zip(counts, (a, b), strict=True):
            count |= {f"{kind} layers": each.layers.get(kind, 0) for kind in sorted(a.layers.keys() | b.layers.keys())}
        found = [
            f"{name} {one:,} against {counts[1][name]:,}" for name, one in counts[0].items() if one != counts[1][name]
        ]
    elif isinstance(a, CodeDefinition) and isinstance(b, CodeDefinition):
        files = [a_sources.get(a.sources, {}), b_sources.get(b.sources, {})]
        found = [path for path in sorted(files[0].keys() | files[1].keys()) if files[0].get(path) != files[1].get(path)]
        found += [name for name in ("entry", "data", "metric", "metric_unit") if getattr(a, name) != getattr(b, name)]
    elif isinstance(a, DescribedDefinition) and isinstance(b, DescribedDefinition):
        found = [name for name in ("description", "data") if getattr(a, name) != getattr(b, name)]
    elif isinstance(a, ModelDefinition) and isinstance(b, ModelDefinition):
        found = [f"revision {a.revision} against {b.revision}"] * (a.revision != b.revision)
        found += [name for name in sorted(a.files | b.files) if a.files.get(name) != b.files.get(name)]
    elif "imported" in (a.kind, b.kind):
        found = ["an imported log names its work, and does not show it to be the same"]
    if len(set(names)) > 1:
        found.insert(0, " against ".join(name.partition("/")[2].upper() for name in names))
    return f"The two sides did different work: {'; '.join(found[:6]) or 'its fingerprint changed'}."


def _values(keys: Sequence[Key]) -> dict[tuple[str, str], set[str]]:
    values: dict[tuple[str, str], set[str]] = {}
    for workload, params in keys:
        for name, value in params.items():
            values.setdefault((workload, name), set()).add(json.dumps(value))
    return values
