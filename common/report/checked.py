"""Parsed JSON as the dataclasses of schema.py, whose annotations say what is allowed.

It uses the standard library alone, so that the docs can be checked with nothing installed.
"""
# ruff: noqa: ANN401  (what goes in and comes out depends on a type that is itself a value)

import json
import math
import re
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
LARGEST = 1e60  # beyond any figure, and far from where a plot's arithmetic overflows
KINDS = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}


class MalformedError(Exception):
    pass


def plain_text(text: str) -> str:
    """On one line, and without the characters that XML, UTF-8 or a terminal cannot take."""
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", re.sub("[\t\r\n]", " ", text))


def as_record(kind: type[T], value: object) -> T:
    return cast(T, _convert(kind, value, ""))


@cache
def _members(kind: Any) -> list[tuple[str, Any, bool]]:
    hints = get_type_hints(kind, include_extras=True)
    return [(f.name, hints[f.name], f.default is MISSING and f.default_factory is MISSING) for f in fields(kind)]


def _convert(kind: Any, value: Any, where: str) -> Any:
    def expect(condition: bool, wanted: str) -> None:
        if not condition:
            raise MalformedError(f"{where.lstrip('.')} should be {wanted}, and is {json.dumps(value)[:40]}")

    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # always with None
        not_finite = isinstance(value, float) and not math.isfinite(value)
        return None if value is None or not_finite else _convert(arguments[0], value, where)
    if origin is Annotated:
        value = _convert(arguments[0], value, where)
        expect(value >= arguments[1], "above 0" if arguments[1] else "0 or more")
    elif origin is Literal:
        expect(value in arguments, "one of " + ", ".join(arguments))
    elif origin is list:
        expect(isinstance(value, list), "an array")
        return [_convert(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(value)]
    elif origin is tuple:
        expect(isinstance(value, list) and len(value) == len(arguments), f"an array of {len(arguments)}")
        return tuple(_convert(each, item, where) for each, item in zip(arguments, value, strict=True))
    elif origin is dict:
        expect(isinstance(value, dict), "an object")
        return {plain_text(key): _convert(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    elif isinstance(kind, type) and is_dataclass(kind):
        expect(isinstance(value, dict), "an object")
        given = [(name, hint) for name, hint, needed in _members(kind) if needed or value.get(name) is not None]
        return kind(**{name: _convert(hint, value.get(name), f"{where}.{name}") for name, hint in given})
    else:
        expect(type(value) is kind or (kind is float and type(value) is int), KINDS[kind])
        if kind is str:
            return plain_text(value)
        expect(abs(value) < LARGEST, "far smaller")
    return value
