"""Taking the names of whoever measured out of a sheet. That may be somebody else, whom `scrub` does not know."""

import re

from pydantic import JsonValue

from pinbench.importers.sheet import Sheet
from pinbench.system.privacy import scrub

# Only in an absolute path: site/home/a and site/home/b are different work.
_HOME = re.compile(
    r"(?:(?<![\w./~])|(?<=file://)|(?<=-[A-Z]))(?:(?:/[\w.-]+){0,3}?/(?:home|Users)/([\w.@-]+)|/root(?![\w.-]))"
    r"|(?i:\b[a-z]:[\\/]+users[\\/]+)([\w.@-]+)"
)
_HOST = re.compile(r'"(?:node|hostname|host_name)"\s*:\s*"([\w.-]+)"')
_MOST_NAMES = 100


def without_homes(text: str) -> str:
    return scrub(_HOME.sub("~", _printable(text)))


def _printable(text: str) -> str:
    """JSON can spell a terminal's commands, and half characters that no result could hold."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def anonymise(sheet: Sheet, source: str) -> None:
    """The source's home folders give away its users, and its metadata the hosts."""
    users = {user for found in _HOME.findall(source) for user in found if user}
    hosts = {each for host in _HOST.findall(source) for each in (host, host.partition(".")[0]) if each}
    user, host = (
        "|".join(map(re.escape, sorted(names, key=len, reverse=True)[:_MOST_NAMES])) or "(?!)"
        for names in (users, hosts - {"localhost"})
    )
    named = re.compile(
        rf"((?:(?<=[/\\])|(?<=-of-))(?:{user})(?![\w.-])|\b(?:{user})(?=@))|(?<![\w-])(?:{host})(?![\w-])"
    )

    def text(original: str) -> str:
        return named.sub(lambda found: "$USER" if found[1] else "$HOST", without_homes(original))

    def value(original: JsonValue) -> JsonValue:
        if isinstance(original, dict):
            return {text(name): value(each) for name, each in original.items()}
        if isinstance(original, list):
            return list(map(value, original))
        return text(original) if isinstance(original, str) else original

    for entry in sheet.entries:
        harness, slash, name = entry.workload.partition("/")
        entry.workload = harness + slash + text(name) if slash else _printable(entry.workload)
        entry.params = {text(name): value(each) for name, each in entry.params.items()}
        entry.settings = {text(name): value(each) for name, each in entry.settings.items()}
        entry.series = entry.series and text(entry.series)
        entry.problem = entry.problem and (entry.problem[0], text(entry.problem[1]))
        entry.facts = {name: _printable(each) for name, each in entry.facts.items()}
    sheet.facts = {name: _printable(each) for name, each in sheet.facts.items()}
    sheet.warnings = list(dict.fromkeys(map(text, sheet.warnings)))
    sheet.variables = {name: text(each) for name, each in sheet.variables.items()}
