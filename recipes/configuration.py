"""Reading options from command lines, and recipes and studies from YAML."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Any, NoReturn, get_origin

lazy import yaml

from qe_data.runtime import options
from qe_data.runtime.errors import InputError, build_unknown_name_error


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _format_help(field: Field) -> str:
    """Return the help text of `field`, with its choices and default."""
    kind = options.unwrap_optional(field.type)
    choices = f" One of {', '.join(allowed)}." if (allowed := options.get_choices(field)) else ""
    default = str(field.default).lower() if kind is bool else field.default
    return field.metadata["help"] + choices + ("" if field.default in (None, MISSING) else f" Default: {default}.")


def _add_argument(group: Any, field: Field) -> None:
    kind, details = options.unwrap_optional(field.type), field.metadata
    is_list = get_origin(kind) is list
    settings: dict[str, Any] = {"help": _format_help(field).replace("%", "%%"), "default": argparse.SUPPRESS}
    if details.get("positional"):
        count = "+" if is_list else None if details.get("required") else "?"
        group.add_argument(field.name, metavar=field.name.upper(), nargs=count, **settings)
        return
    if is_list:
        settings |= {"action": "extend", "nargs": "+" if details.get("several") else 1}
    elif kind is bool:
        settings |= {"action": "store_true"} if details.get("switch") else {"nargs": "?", "const": True}
    group.add_argument(*filter(None, [details.get("short"), f"--{field.name}"]), **settings)


def _normalise_flag(argument: str) -> str:
    name, equals, value = argument.partition("=")
    return f"--{name[2:].replace('-', '_')}{equals}{value}" if name.startswith("--") else argument


def _parse_unknown_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the `--key value` pairs in `arguments`, which no dataclass declares. A flag without a value is True."""
    values: dict[str, list[str]] = {}
    for argument in arguments:
        if argument.startswith("--"):
            key, equals, value = argument[2:].partition("=")
            values.pop(key, None)  # the last occurrence wins, and following values go to the last key
            values[key] = [value] if equals else []
        elif values:
            values[next(reversed(values))].append(argument)
        else:
            raise InputError(f"unexpected argument '{argument}'; see --help")
    return {key: items[0] if len(items) == 1 else items or True for key, items in values.items()}


def parse_values(
    name: str, description: str | None, groups: Sequence[type], argv: Sequence[str] | None
) -> dict[str, Any]:
    """Return the options in `argv` as unconverted strings, including those that none of `groups` declares."""
    parser = _ArgumentParser(f"qe {name}", description=description, allow_abbrev=False)
    for group in groups:
        section = parser.add_argument_group((group.__doc__ or "").splitlines()[0].rstrip("."))
        for field in fields(group):
            _add_argument(section, field)
    known, rest = parser.parse_known_args(
        [_normalise_flag(argument) for argument in (sys.argv[1:] if argv is None else argv)]
    )
    return vars(known) | _parse_unknown_flags(rest)


def parse_options(name: str, description: str | None, groups: Sequence[type], argv: Sequence[str] | None) -> list[Any]:
    """Return an instance of each dataclass in `groups`, filled from `argv` for the command `name`."""
    values = parse_values(name, description, groups, argv)
    known = [key for group in groups for key in options.list_option_names(group)]
    if unknown_keys := [key for key in values if key not in known]:
        raise build_unknown_name_error("option", unknown_keys[0], known)
    return [options.build_options(group, values) for group in groups]


_DIRECTORIES = {"recipe": Path(__file__).parent / "configs", "study": Path(__file__).parent / "studies"}


def load_yaml(kind: str, name: str) -> dict[str, Any]:
    """Return the keys of the `kind` (`recipe` or `study`) with the shipped `name`, or at the path `name`."""
    shipped = {path.stem: path for path in sorted(_DIRECTORIES[kind].glob("*.yaml"))}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise (
            InputError(f"{name}: no such file; check the path")
            if path.suffix
            else build_unknown_name_error(kind, name, shipped)
        )
    try:
        values = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path}: a {kind} is a list of `key: value` lines")
    return values


def load_recipe(name: str, ancestors: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the keys of the recipe `name`, merged over those of the recipe that its `recipe` key names."""
    if name in ancestors:
        raise InputError(f"{name} starts from itself; remove its `recipe` key")
    values = load_yaml("recipe", name)
    return load_recipe(str(values.pop("recipe")), (*ancestors, name)) | values if "recipe" in values else values
