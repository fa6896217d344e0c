"""Keeping the user's folders and credentials out of what pinbench writes."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from pinbench.system.cache import cache_root

HIDDEN = "hidden"
SEARCHED_BYTES = 10**5
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_URL_TOKEN = re.compile(
    r"(?<=[?&])([\w-]*(?:token|key|secret|password|credential|sig|signature)=)[^&\s'\"]+", re.IGNORECASE
)
# As anaconda.org's private indexes have it.
_TOKEN_IN_PATH = re.compile(r"(https?://[^/\s]+/t/)[\w-]{16,}")
_ABSOLUTE_PATH = re.compile(r"(?:(?<=file://)|(?<![\w/.~-]))(?!//|/usr/|/opt/pinbench/)/[^\s'\",:]+")
# Shorter values, such as 1 or true, would be found in any text.
_SHORTEST_SECRET = 8
_ASSIGNMENT = re.compile(r"""\b([A-Z][A-Z0-9_]*)=("[^"]*"|'[^']*'|[^\s'"]*)""")
_SECRET = re.compile(r"(TOKEN|SECRET|PASSW(OR)?D|(^|_|API)KEY|(^|_)PASS|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SETTING = re.compile(r"""(?<![\w-])([\w-]+)["']?]?[ \t]*[=:][ \t]*("[^"\n]*"|'[^'\n]*'|[^\s{\[]+)""")
_PRIVATE_FILE = re.compile(
    r"^\.|\.(env|pem|key)$|(^|[_.-])(secret|token|passw(or)?d|(api)?key|credential)s?([_.-]|$)", re.IGNORECASE
)
_LITERAL = re.compile(r"""(?<![\w-])(\w+)["']?]?[ \t]*[=:][ \t]*(["']?)([\w+/=.:@-]{8,})\2(?=[\s,;)}'"]|$)""")
_ISSUED_TOKEN = re.compile(r"(?<![\w-])(?:hf_[A-Za-z]{30,}|gh[opsu]_\w{30,}|sk-[\w-]{30,})")
_OPTION = re.compile(
    r"""--(?:[\w-]*?[-_])??(?:(secret|passw(?:or)?d|api[-_]?key)|token|key|pass)[= ]+("[^"]*"|'[^']*'|[^\s'"]+)""",
    re.IGNORECASE,
)
_given_to_workers: set[str] = set()


def remember_secrets(variables: Mapping[str, str]) -> None:
    """Those of a setup, which a worker may print."""
    _given_to_workers.update(_secrets(variables))


def remember_secret_options(command: str) -> None:
    """As in --api-key abcd1234, and not in --sort-key throughput."""
    for is_plainly_one, typed in _OPTION.findall(command):
        if len(value := typed.strip("'\"")) >= _SHORTEST_SECRET and (is_plainly_one or re.search(r"\d", value)):
            _given_to_workers.update([] if value[0] in "$-" else [value])
    _given_to_workers.update(_ISSUED_TOKEN.findall(command))


def _secrets(variables: Mapping[str, str]) -> set[str]:
    return {value for name, value in variables.items() if len(value) >= _SHORTEST_SECRET and is_secret(name)}


def secrets_in(content: bytes, is_private: bool) -> set[str]:
    """The values in a file whose names mark them as secrets. In a private file, all values and all lines."""
    text = content[:SEARCHED_BYTES].decode(errors="replace")
    found = {value.strip(" \t\r\"',)") for name, value in _SETTING.findall(text) if is_private or is_secret(name)}
    found |= set(map(str.strip, text.splitlines())) if is_private else set()
    return {each for each in (*found, *_ISSUED_TOKEN.findall(text)) if len(each) >= _SHORTEST_SECRET}


def has_private_name(path: str | Path) -> bool:
    return bool(_PRIVATE_FILE.search(os.path.basename(path)))


def spells_a_secret(code: str, is_shell: bool) -> bool:
    """As in API_KEY = "abcd1234", and not in key=operator.neg or pad_token="endoftext"."""
    return bool(_ISSUED_TOKEN.search(code)) or any(
        is_secret(name) and (quote or is_shell) and (name.isupper() or re.search(r"\d", value))
        for name, quote, value in _LITERAL.findall(code)
    )


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def without_credentials(text: str) -> str:
    secrets = _given_to_workers | _secrets(os.environ)
    text = _URL_TOKEN.sub(rf"\1{HIDDEN}", _URL_CREDENTIALS.sub("", text))
    text = _TOKEN_IN_PATH.sub(rf"\1{HIDDEN}", text)
    # A variable such as SSH_KEY_FILE holds a path, which is no secret.
    return hide(text, (each for each in secrets if not os.path.exists(each)))


def scrub(text: str) -> str:
    """Text that is fit for a result, which is passed around."""
    for folder, stand_in in ((cache_root(), "$PINBENCH_CACHE"), (Path.home(), "~")):
        if folder != Path("/"):
            text = re.sub(rf"(?<![\w.-]){re.escape(str(folder))}(?![\w.-])", stand_in, text)
    if user := _user():
        folder_of_user = re.compile(rf"(?<=[/_-]){re.escape(user)}(?![^\W_])")
        text = _ABSOLUTE_PATH.sub(lambda path: folder_of_user.sub("$USER", path[0]), text)
    return _ASSIGNMENT.sub(
        lambda match: f"{match[1]}={HIDDEN}" if is_secret(match[1]) else match[0], without_credentials(text)
    )


def unscrub(text: str) -> str:
    """The paths of a result, as they would be for this user."""
    text = text.replace("$PINBENCH_CACHE", str(cache_root()))
    text = re.sub(r"(?<=[/_-])\$USER\b", lambda match: _user() or match[0], text)
    return re.sub(r"(?<![^\s:='\"])~(?=/)", lambda _: str(Path.home()), text)


def _user() -> str | None:
    return os.environ.get("USER") or os.environ.get("LOGNAME")


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def scrub_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: HIDDEN if is_secret(name) else scrub(value) for name, value in variables.items()}
