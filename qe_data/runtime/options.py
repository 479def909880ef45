"""Options are dataclass fields. Each is at once a YAML key, a flag and a line of the reference."""

import json
import math
from collections.abc import Mapping
from dataclasses import Field, field, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from qe_data.runtime.errors import InputError, build_unknown_name_error

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def option(default: Any, help: str, **details: Any) -> Any:
    """Return a dataclass field with its `default` and `help` text.

    `details` may hold the bounds `least` and `most`, a list of choices, a `short` flag, `positional`, `required`,
    `several` for a flag that takes many values, `switch` for one that takes none, and `reads` or `writes` for a path.
    """
    metadata = {"help": help, **details}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def list_option_names(options: type) -> list[str]:
    return [option.name for option in fields(options)]


def unwrap_optional(annotation: Any) -> Any:
    """Return `X` for the `annotation` `X | None`, and any other unchanged."""
    if isinstance(annotation, UnionType):
        return next(member for member in get_args(annotation) if member is not NoneType)
    return annotation


def get_choices(option: Field) -> list[str]:
    """Return the values that `option` allows, or an empty list if it is not restricted."""
    kind = unwrap_optional(option.type)
    return list(get_args(kind) if get_origin(kind) is Literal else option.metadata.get("choices", ()))


def _coerce(value: Any, annotation: Any, name: str) -> Any:
    kind = unwrap_optional(annotation)
    if kind is not annotation and value in (None, "null"):
        return None
    keywords = [word for member in get_args(annotation) if get_origin(member) is Literal for word in get_args(member)]
    if get_origin(kind) is Literal or value in keywords:
        return value
    if get_origin(kind) is list:
        values = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [_coerce(item, get_args(kind)[0], name) for item in values]
    try:
        if get_origin(kind) is dict:
            return dict(json.loads(value) if isinstance(value, str) else value)
        if not isinstance(value, str | int | float | Path):
            raise TypeError(value)
        coerced = _BOOLEANS[str(value).lower()] if kind is bool else kind(str(value))
        if kind is float and not math.isfinite(coerced):
            raise ValueError(value)
    except (KeyError, ValueError, TypeError) as error:
        type_names = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}
        expected = " or ".join([type_names.get(kind, "a mapping"), *keywords])
        raise InputError(f"--{name} must be {expected}, not '{value}'") from error
    return coerced


def build_options[T](options: type[T], values: Mapping[str, Any]) -> T:
    """Return the dataclass `options`, filled with those of the command-line or YAML `values` that are its fields."""
    arguments = {}
    for option in fields(options):  # type: ignore[arg-type]
        if option.name in values:
            arguments[option.name] = value = _coerce(values[option.name], option.type, option.name)
            for item in (value if isinstance(value, list) else [value]) if get_choices(option) else ():
                if item not in get_choices(option) and not (item is None and option.default is None):
                    raise build_unknown_name_error(option.name, str(item), get_choices(option))
            minimum, maximum = option.metadata.get("least", -math.inf), option.metadata.get("most", math.inf)
            if isinstance(value, int | float) and not minimum <= value <= maximum:
                bounds = f"at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
                raise InputError(f"--{option.name} must be {bounds}, not {value}")
        if option.metadata.get("required") and not arguments.get(option.name):
            raise InputError(f"--{option.name} is missing: {option.metadata['help']}")
    return options(**arguments)
