"""The units that programs print beside a time or a rate."""

import functools
import re
from typing import Match, NamedTuple, Optional, Tuple

_SECONDS_IN = {
    r"days?|d": 86400.0,
    r"hours?|hrs?|h": 3600.0,
    r"minutes?|mins?|m": 60.0,
    r"seconds?|secs?|s": 1.0,
    r"milli(?:sec(?:ond)?)?s?|msecs?|ms": 1e-3,
    r"micro(?:sec(?:ond)?)?s?|[uµμ]secs?|[uµμ]s": 1e-6,
    r"nano(?:sec(?:ond)?)?s?|nsecs?|ns": 1e-9,
    r"picoseconds?|ps": 1e-12,
}
TIME = r"(?:{})(?![^\W\d_])".format("|".join(_SECONDS_IN))
_WORD = r"[^\W\d_]+"
_PER = r"(?: ?/ ?|(?<![a-z])[ _-]?per[ _-]|[ _-]per[ _-])"

_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4, "p": 5, "e": 6}
_SPELLED = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12, "mio": 1e6, "mn": 1e6, "bn": 1e9}
_SPELLED.update(kilo=1e3, mega=1e6, giga=1e9, tera=1e12, peta=1e15)
_DATA = re.compile(r"(?:([kmgtpe])(i)?)?(b|bytes?|bits?)", re.I)
_SHORT_FOR = {"bps": "bit/s", "flops": "flop/s", "fps": "frame/s", "hz": "cycle/s", "iops": "op/s", "rpm": "req/min"}
_SHORT_FOR.update(dict.fromkeys(("ips", "lups", "nps", "ops", "pps", "qps", "rps", "sps", "tps", "ups", "wps"), "/s"))
_SHORT = re.compile(r"(?<![a-z])([kmgtpe]i?)??({})(?![a-z]|{}{})".format("|".join(_SHORT_FOR), _PER, TIME), re.I)
# Mitems has a prefix and Messages has none. Before most consonants, the spelling alone tells.
_NOUNS = re.compile(
    r"(?:it|iter|iteration|item|im|img|image|inf|inference|instr|op|operation|obj|el|elem|element|edge|eval|event|ex"
    r"|example|update|row|req|request|read|rec|record|ray|line|lookup|h|hash|word|write|key|kernel|game|graph|match"
    r"|message|msg|molecule|move|task|test|text|tile|tok|token|transaction|transfer|trial|tuple|tx|txn|total)(?:e?s)?",
    re.I,
)
_NO_WORD_STARTS_SO = re.compile(r"[kK][^aeiouyhlnr]|M[^aeiouy]|G[^aeiouyhlnr]|T[^aeiouyhrw]")

_RATE_AFTER = re.compile(r"((?:{0} )?{0})?{1}({2})".format(_WORD, _PER, TIME), re.I)
_LONG_RATE_AFTER = re.compile(r"((?:{0}[ _-]){{1,3}}{0}){1}({2})".format(_WORD, _PER, TIME), re.I)
_TIME_AFTER = re.compile(r"({0})(?:{1}({2}))?".format(TIME, _PER, _WORD), re.I)
_LABEL_END = r"""[])"']*\s*[:=]?\s*["']?$"""
_RATE_BEFORE = re.compile(r"(?<![a-z])((?:{0}[ _])??{0})?{1}({2}){3}".format(_WORD, _PER, TIME, _LABEL_END), re.I)
_TIME_BEFORE = re.compile(r"(?<![a-z/'])({0})(?:{1}({2}))?{3}".format(TIME, _PER, _WORD, _LABEL_END), re.I)


class Unit(NamedTuple):
    is_rate: bool
    size: float
    """In seconds, or for a rate in things a second."""
    counted: str = ""
    """The thing, as in it/s and s/it. Data is counted in bytes."""


class UnclearUnit(Exception):
    """It says what could be read in two ways, and how to print it instead."""


@functools.lru_cache(maxsize=None)
def seconds_in(word: str) -> float:
    return next(seconds for spelling, seconds in _SECONDS_IN.items() if re.fullmatch(spelling, word, re.I))


@functools.lru_cache(maxsize=1024)
def unit_after(text: str, is_stated: bool) -> Tuple[Optional[Unit], str]:
    """The unit that the text after a number starts with, and the rest. `is_stated` says that the user gave one."""
    text = _written_out(text).lstrip(" \t\xa0\u202f([#")
    rate, time = _RATE_AFTER.match(text), _TIME_AFTER.match(text)
    if time and not rate and time.group(1) != "M":
        return _time(time.group(1), time.group(2)), text[time.end() :]
    rate = rate or _LONG_RATE_AFTER.match(text)
    return (_rate(rate.group(1), rate.group(2), is_stated), text[rate.end() :]) if rate else (None, text)


@functools.lru_cache(maxsize=1024)
def unit_before(text: str, is_stated: bool) -> Optional[Unit]:
    """The unit in a label, such as `images/sec:` or `time_ms=`."""
    text = _written_out(text)
    rate, time = _RATE_BEFORE.search(text), _TIME_BEFORE.search(text)
    if rate:
        # In a label, a lone B or T is more likely a name.
        return _rate(re.sub(r"^[BTPEmgtpe][ _]", "", rate.group(1) or ""), rate.group(2), is_stated)
    if not time or (re.search(r"\d ?$", text[: time.start()]) and not re.search("[:=]", time.group())):
        return None
    # A bare `min` is the least, and h, m and d are variables.
    if re.fullmatch("min|[hmd]", time.group(1), re.I) and not text[: time.start()].endswith(("(", "[", "in ")):
        return None
    return _time(time.group(1), time.group(2))


def multiplier_after(text: str, unit: Unit) -> float:
    """For a number whose unit stands elsewhere, as in `Requests/sec: 1.2k` and `Transfer/sec: 3MB`."""
    found = re.match(r"\s?({})(?!\s?[:=]|\w)".format(_WORD), text)
    word = found.group(1) if found else ""
    if word == "B" and unit.is_rate:
        raise UnclearUnit("B may be bytes or billions. Print the whole unit after the number")
    is_amount = unit.is_rate and (_DATA.fullmatch(word) or _NOUNS.fullmatch(word[1:]))
    return _amount(word, True)[0] if is_amount else _prefix(word) or 1.0


def _written_out(text: str) -> str:
    def long_form(short: Match[str]) -> str:
        prefix, unit = (short.group(1) or "").capitalize(), short.group(2)
        if unit.lower() == "ops" and not prefix:
            return short.group()
        return prefix + ("B/s" if unit == "Bps" else _SHORT_FOR[unit.lower()])

    return _SHORT.sub(long_form, text)


def _time(word: str, per: Optional[str]) -> Unit:
    size, counted = _amount(per or "", True)
    return Unit(False, seconds_in(word) / size, counted)


def _rate(what: Optional[str], per: str, is_stated: bool) -> Unit:
    size, counted = _amount(what or "", is_stated)
    return Unit(True, size / seconds_in(per), counted)


@functools.lru_cache(maxsize=1024)
def _amount(text: str, is_stated: bool) -> Tuple[float, str]:
    """How many of what: `M samples`, `GiB`, `kit`."""
    size, words = 1.0, re.findall(_WORD, text)
    if words[:1] == ["m"]:
        raise UnclearUnit("m may be a thousandth or a million. Print the number without it")
    prefix = words and (1e9 if words[0] == "B" and words[1:] else _prefix(words[0]))
    if prefix:
        size, words = prefix, words[1:]
    if not words:
        return size, ""
    noun = next((word for word in words if _DATA.fullmatch(word)), words[-1])
    prefix, noun = _split_prefix(noun, is_stated)
    return size * prefix, re.sub(r"(?<=.)s$", "", noun.lower())


def _prefix(word: str) -> Optional[float]:
    if re.fullmatch(r"[kKMGTPE]i?", word):
        return float((1024 if word[1:] else 1000) ** _POWERS[word[0].lower()])
    return _SPELLED.get(word.lower().rstrip("s"))


def _split_prefix(word: str, is_stated: bool) -> Tuple[float, str]:
    for spelled in ("kilo", "mega", "giga", "tera", "peta"):
        if word.lower().startswith(spelled):
            size, noun = _split_prefix(word[4:], True)
            return size * _SPELLED[spelled], noun
    data = _DATA.fullmatch(word)
    if data:
        prefix, binary, noun = data.groups("")
        if word == "kb":
            raise UnclearUnit("kb may be bits or bytes. Print kB or kbit")
        is_bits = noun.lower().startswith("bit") or (noun == "b" and not (prefix and word.islower()))
        return (_prefix(prefix.upper() + binary.lower()) or 1.0) / (8 if is_bits else 1), "byte"
    if re.fullmatch(r"[kmgtpe](flops?|ops)", word, re.I):
        return 1000.0 ** _POWERS[word[0].lower()], word[1:]
    if _NOUNS.fullmatch(word) or len(word) < 2 or word[0] not in "kKMGT":
        return 1.0, word
    if _NOUNS.fullmatch(word[1:]) or _NO_WORD_STARTS_SO.match(word[0] + word[1].lower()):
        return 1000.0 ** _POWERS[word[0].lower()], word[1:]
    if is_stated:
        return 1.0, word
    raise UnclearUnit(
        "the {} of {} may be a prefix. If it is, print a space after it. If not, give --metric-unit /s".format(
            word[0], word
        )
    )
