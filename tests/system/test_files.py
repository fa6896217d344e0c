import pytest

from pinbench.system.cache import cache_entry
from pinbench.system.errors import UsageError
from pinbench.system.privacy import scrub
from pinbench.system.units import format_elapsed, format_seconds, parse_duration


def test_an_interrupted_cache_entry_leaves_nothing(empty_cache):
    def interrupted():
        with cache_entry(empty_cache / "entry") as staged:
            (staged / "half").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert list(empty_cache.rglob("*")) == [empty_cache / "staging"]


def test_the_home_folder_is_scrubbed_and_its_lookalikes_are_not(monkeypatch):
    monkeypatch.setenv("HOME", "/home/al")
    assert scrub("/home/al/x:/home/al /home/alpha") == "~/x:~ /home/alpha"


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h30m", 5400), (" 1.5 MIN", 90), ("20ms", 0.02), (2.5, 2.5)]
)
def test_durations(text, seconds):
    assert parse_duration(text, "--budget") == seconds


@pytest.mark.parametrize("text", ["", "0", "-5m", "1,5m", "ten", "5x", "nan", "9" * 400])
def test_bad_durations(text):
    with pytest.raises(UsageError, match="--budget"):
        parse_duration(text, "--budget")


def test_time_spent_is_not_rounded_up():
    assert [format_elapsed(seconds) for seconds in (59.4, 59.6, 181, 7260)] == ["59s", "1m0s", "3m1s", "2h1m"]


def test_times_keep_three_digits():
    assert [format_seconds(seconds) for seconds in (1234, 0.1, 0.0123456, 2e-8)] == [
        "1,234 s",
        "100 ms",
        "12.3 ms",
        "20.0 ns",
    ]
