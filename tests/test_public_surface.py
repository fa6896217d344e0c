"""What programs may rely on. A line may be added to the fixture, and none may be changed or removed."""

import inspect

import click
import pytest

import pinbench
from pinbench.cli.commands import pinbench as group
from tests.support.cli import FIXTURES


def surface():
    for name, command in group.commands.items():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        yield " ".join(["pinbench", name, *(each.name.upper() + "..." * (each.nargs < 0) for each in arguments)])
        for option in (each for each in command.params if each not in arguments):
            for word in option.opts:
                yield f"pinbench {name} {word}{'' if option.is_flag else ' VALUE'}{'...' * option.multiple}"
    for name in pinbench.__all__:
        for place, parameter in enumerate(inspect.signature(getattr(pinbench, name)).parameters.values(), 1):
            where = "" if parameter.kind >= parameter.KEYWORD_ONLY else f" at {place}"
            yield f"pinbench.{name}({parameter.replace(annotation=parameter.empty)}){where}"


def test_the_commands_options_and_python_names_are_the_pinned_ones():
    assert sorted(surface()) == (FIXTURES / "public_surface.txt").read_text().splitlines()


@pytest.mark.parametrize("name", group.commands)
def test_every_commands_help_has_an_example_of_it(name):
    command = group.commands[name]
    assert f"Example:\n    pinbench {name}" in command.get_help(click.Context(command))
