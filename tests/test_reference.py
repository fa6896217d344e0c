import click
import pytest

from generate.reference import FOLDER, PAGES, page_text
from pinbench.cli.commands import pinbench
from pinbench.system.platforms import PLATFORM, X86_64


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    if name == "targets.md" and PLATFORM != X86_64:
        pytest.skip("The page lists the builds for x86-64.")
    assert (FOLDER / name).read_text() == page_text(name), "Run `nox -s reference`."


def test_a_new_command_is_listed_with_its_options(monkeypatch):
    option = click.Option(["--loud"], is_flag=True, help="Takes a|b, or *.py.")
    monkeypatch.setitem(pinbench.commands, "greet", click.Command("greet", params=[option], help="Say hello."))

    section = page_text("commands.md").partition("## `pinbench greet`")[2]

    assert "Say hello." in section
    assert r"| `--loud` | Takes a\|b, or \*.py. |" in section
