"""Finding the published wheel that is exactly a given release or commit."""

import re

from packaging.version import InvalidVersion, Version

from pinbench.builds.targets import Release, Target
from pinbench.system.errors import UsageError, nearest

_COMMIT_PREFIX = re.compile(r"[0-9a-f]{4,40}")


def find_release(target: Target, variant: str | None, ref: str | None) -> Release:
    """With no ref, the newest release of the variant; with no variant, the release's default."""
    of_variant = [release for release in target.releases if variant in (None, release.variant)]
    if not of_variant:
        raise UsageError(f"{target.name} was never published as {variant}. Leave out --from wheel to compile it.")
    ref = ref or of_variant[-1].version
    named = named_releases(target, ref)
    if not named:
        raise UsageError(_unknown_ref(target, ref, of_variant))
    for release in named:
        if release in of_variant:
            return release
    raise UsageError(
        f"{target.name}@{ref} was not published as {variant}, only as "
        f"{' and '.join(release.variant for release in named)}. "
        f"The {variant} releases are {', '.join(release.version for release in of_variant)}. "
        "--from source compiles others."
    )


def named_releases(target: Target, ref: str) -> list[Release]:
    """The variants of the one release that a ref names, if there is one."""
    named = [each for each in target.releases if names(ref, (each.wheel or each).version, each.commit)]
    if len({release.version for release in named}) > 1:
        commits = ", ".join(dict.fromkeys(f"{release.commit} ({release.version})" for release in named))
        raise UsageError(f"{ref!r} is ambiguous: {commits}. Give more of the hash.")
    return named


def published_builds(target: Target) -> str:
    builds = {release.version: release.commit for release in reversed(target.releases)}
    listed = (f"{version} ({commit[:7]})" if commit else version for version, commit in reversed(builds.items()))
    return f"These published builds need no source: {', '.join(listed)}."


def is_release_number(ref: str | None) -> bool:
    version = as_version(ref)
    return version is not None and len(version.release) > 1 and not version.is_prerelease


def names(ref: str, version: str | None, commit: str | None) -> bool:
    """Whether a ref is this version (with or without its .postN), or a prefix of this commit."""
    if looks_like_commit(ref) and commit and commit.startswith(ref.lower()):
        return True
    wanted, found = as_version(ref), as_version(version)
    return wanted is not None and found is not None and wanted in (found, without_post(found))


def looks_like_commit(ref: str) -> bool:
    return bool(_COMMIT_PREFIX.fullmatch(ref.lower()))


def as_version(text: str | None) -> Version | None:
    try:
        return Version(text or "")
    except InvalidVersion:
        return None


def without_post(version: Version) -> Version:
    return Version(re.sub(r"\.post\d+", "", str(version)))


def _unknown_ref(target: Target, ref: str, releases: list[Release]) -> str:
    if looks_like_commit(ref):
        return f"No published {target.name} wheel was built from commit {ref}. {published_builds(target)}"
    advice = nearest(ref, (release.version for release in releases))
    other = (
        "--from source compiles a tag." if target.file.source else f"pypi:{target.name}@{ref} runs your own workloads."
    )
    return f"{target.name} has no published release {ref!r}. {advice} {other}"
