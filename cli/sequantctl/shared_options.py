"""Giving several commands the same flags."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def spread(placeholder: str, gather: Callable[..., object], command: Callable[..., None]) -> Callable[..., None]:
    """Puts the parameters of `gather` in the place of one of the command's, which is handed what `gather` returns."""
    shared = inspect.signature(gather).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, own in inspect.signature(command).parameters.items()
        for parameter in (shared.values() if name == placeholder else [own])
    ]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        gathered = gather(**{name: given.pop(name) for name in shared})
        command(**{placeholder: gathered}, **given)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
