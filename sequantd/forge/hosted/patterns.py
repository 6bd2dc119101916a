"""Trying the regular expressions in a server's rules for pushes, which are written for RE2."""

import re

from pydantic_core import SchemaError, SchemaValidator, core_schema

# What RE2 takes literally and Rust's regex crate does not: set operations, nested classes, and `\<`.
READ_DIFFERENTLY = re.compile(r"\[[^\]]*(&&|--|~~|\[(?!:))|\\[<>]")


def matches_regex(pattern: str, text: str) -> bool | None:
    """Return whether the pattern is found in the text, or None if that cannot be told.

    It searches with pydantic's Rust engine. Like RE2 that takes linear time, where `re` could take hours.
    """
    if not text.isascii() or READ_DIFFERENTLY.search(pattern):
        return None
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python(text)
    except SchemaError:
        return None
