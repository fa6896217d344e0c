import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.request.setup import SetupOptions, parse_setup, swept
from pinbench.system.errors import UsageError


def test_every_part_of_a_setup():
    setup = parse_setup("A=1 B='x y' MXNet:OpenBLAS@1.6.0 --threads 2", SetupOptions())
    assert setup.variables == {"A": "1", "B": "x y"}
    assert (setup.target, setup.variant, setup.ref, setup.options.threads) == ("mxnet", "openblas", "1.6.0", (2,))


def test_a_setups_own_option_beats_the_commands():
    shared = SetupOptions.parse(threads="4", device="cpu", image="mine", set=("batch=1",))
    options = parse_setup("mxnet --threads 2 --interpreter python --set batch=8", shared).options
    assert options == SetupOptions(threads=(2,), device="cpu", interpreter="python", set={"batch": [8]})


def test_secrets_are_not_recorded():
    setup = parse_setup("HF_TOKEN=abc123 MIRROR=https://me:abc123@example.org mxnet", SetupOptions())
    assert setup.recorded() == "HF_TOKEN=hidden MIRROR=https://example.org mxnet"


@given(st.lists(st.sampled_from([*"=:@'\"\\ $é\n", "mxnet", "A", "--threads", "--set", "1", " "])).map("".join))
def test_any_text_is_a_usage_error_or_a_setup_that_prints_as_itself(text):
    with contextlib.suppress(UsageError):
        setup = parse_setup(text, SetupOptions())
        try:
            assert parse_setup(str(setup), SetupOptions()) == setup
        except UsageError as error:
            raise AssertionError(text) from error


@pytest.mark.parametrize(
    ("text", "shared"), [("mxnet", "1, 2,1"), ("mxnet --threads 1,2", "4"), ("mxnet --threads=1,2", None)]
)
def test_a_list_of_threads_is_a_setup_for_each(text, shared):
    setups = swept(parse_setup(text, SetupOptions.parse(threads=shared)))
    assert [(str(setup), setup.options.threads) for setup in setups] == [(f"mxnet --threads {n}", (n,)) for n in (1, 2)]
