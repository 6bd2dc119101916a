"""Giving several commands the same flags."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args


def with_shared_options(
    placeholder: str,
    build: Callable[..., object],
    command: Callable[..., None],
    own_help: Mapping[str, str | None] = {},
) -> Callable[..., None]:
    """Return the command with the parameters of `build` in the place of its parameter `placeholder`.

    typer reads the new signature. When the command runs, `placeholder` is what `build` returns for those parameters.
    `own_help` gives some of them another help text. With None, one is left out of `--help`, and is still parsed.
    """
    shared = dict(inspect.signature(build).parameters)
    for name, help in own_help.items():
        shared[name] = _with_help(shared[name], help)
    parameters: list[inspect.Parameter] = []
    for name, own in inspect.signature(command).parameters.items():
        if name == placeholder:
            parameters.extend(shared.values())
        else:
            parameters.append(own)
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        shared_values = {name: given.pop(name) for name in shared}
        given[placeholder] = build(**shared_values)
        command(**given)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _with_help(parameter: inspect.Parameter, help: str | None) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    option = copy.copy(option)
    option.help = help
    option.hidden = help is None
    return parameter.replace(annotation=Annotated[kind, option])
