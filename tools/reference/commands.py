"""The page of commands, from the Typer app."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

import typer

from sendledger import cli
from tools.reference.markdown import described, limits, link, listed, table

INTRODUCTION = """\
This page lists every command and option, as `sendledger COMMAND --help` does.
[The command line](command-line.md) explains exit codes, signals and JSON output."""

HEADS = ("Argument or option", "Default", "Description")


def page() -> Iterator[str]:
    root: Any = typer.main.get_command(cli.app)
    commands = dict(_commands(root))
    shared = {each.name for each in root.params}
    summaries = [(link(f"`{name}`", name), text) for name, text in _summaries(commands)]
    yield from ("# Commands", INTRODUCTION, table(("Command", "What it does"), summaries))
    yield "## Shared options"
    yield "All but `--version` may come before or after the command."
    yield table(HEADS, (_row("sendledger", each) for each in root.params))
    for name, command in commands.items():
        own = [each for each in command.params if each.name not in shared and not each.hidden]
        arguments = [_usage(each) for each in own if _is_argument(each)]
        options = ["[OPTIONS]"] if len(own) > len(arguments) else []
        yield f"## `{name}`"
        yield f"```text\n{' '.join(['sendledger', name, *arguments, *options])}\n```"
        yield _marked_up(described(command.help, name))
        yield table(HEADS, (_row(name, each) for each in own))


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in getattr(group, "commands", {}).items():
        yield prefix + name, command
        yield from _commands(command, f"{prefix}{name} ")


def _summaries(commands: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, command in commands.items():
        yield name, _marked_up(described(command.help, f"The command {name}").partition("\n")[0])


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _placeholder(parameter: Any) -> str:
    return (parameter.metavar or parameter.name.upper()).strip("[].")


def _usage(argument: Any) -> str:
    name = _placeholder(argument) + ("..." if argument.nargs == -1 else "")
    return name if argument.required else f"[{name}]"


def _row(command: str, parameter: Any) -> tuple[str, str, str]:
    placeholder = _placeholder(parameter)
    text = described(parameter.help, f"{parameter.opts[0]} of {command}")
    if _is_argument(parameter):
        name = listed(f"`{each}`" for each in placeholder.split("|"))
    else:
        flags = ", ".join(parameter.opts + parameter.secondary_opts)
        name = f"`{flags}`" if parameter.is_flag else f"`{flags} {placeholder}`"
        kind = parameter.type_descriptor.annotation
        if isinstance(kind, type) and issubclass(kind, Enum) and not parameter.metavar:
            text += f" It is {listed(f'`{each.value}`' for each in kind)}."
    low, high = (None if end is None else f"{end:,}" for end in (parameter.min, parameter.max))
    name += limits(low, high)

    # An option that parses its value states the default in its help.
    text, _, stated = text.removesuffix("]").partition(" [default: ")
    value = stated or parameter.default
    default = "" if value is None or value is False or value == "" else f"`{value}`"
    if parameter.envvar:
        default = f"`${parameter.envvar}`" + (f", or {default}" if default else "")
    return name, "required" if parameter.required else default, _marked_up(text)


def _marked_up(text: str) -> str:
    """Help is plain text, in which a flag or the name of a table has no backticks."""
    return re.sub(
        r"`[^`]*`|(--[a-z][a-z-]*|\[\w+\])", lambda m: f"`{m[1]}`" if m[1] else m[0], text
    )
