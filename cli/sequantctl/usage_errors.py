"""Turns typer's usage errors into ours: the cause, and then a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer._click.exceptions import MissingParameter, NoArgsIsHelpError, UsageError

from sequantd.errors import UserError


@contextmanager
def explain_usage_errors(ctx: Any, args: list[str]) -> Iterator[None]:
    """Raise a `UserError` in place of any usage error about these arguments of the context's command."""
    try:
        yield
    except NoArgsIsHelpError:
        raise  # which prints the help
    except MissingParameter as error:
        assert error.param is not None
        raise UserError(f"no {error.param.metavar} was given", _see_help(ctx)) from error
    except UsageError as error:
        raise UserError(_cause(error, ctx, args), _see_help(ctx)) from error


def _see_help(ctx: Any) -> str:
    return f"See `{ctx.command_path} --help`."


def _cause(error: UsageError, ctx: Any, args: list[str]) -> str:
    if isinstance(error, typer.BadParameter) and error.param is not None:
        cause = _wrong_value(error.param, ctx, args)
        if cause:
            return cause
    text = error.format_message().rstrip(".").replace("Got unexpected extra argument(s)", "too many arguments")
    return text[0].lower() + text[1:]


def _wrong_value(option: Any, ctx: Any, args: list[str]) -> str | None:
    """Say what an option takes and what it was given. Return None unless it takes a choice, an integer or a switch."""
    typed, _, _ = ctx.command.make_parser(ctx).parse_args(args)
    name = max(option.opts, key=len)
    value = typed.get(option.name)
    if value is None:
        name = option.envvar
        value = option.resolve_envvar_value(ctx)

    kind = option.type
    if hasattr(kind, "choices"):
        listed = [choice for choice in kind.choices if choice in (option.metavar or choice)]  # as in `--help`
        return f"{name} must be one of {', '.join(listed)}, not {value!r}"
    if option.is_flag:
        return f"{name} must be true or false, not {value!r}"
    if not hasattr(kind, "min"):
        return None
    try:
        number = int(value)
    except ValueError:
        return f"{name} must be an integer{_unit(option)}, not {value!r}"
    if number < kind.min:
        return f"{name} must be at least {kind.min}, not {number}"
    return f"{name} must be at most {kind.max}, not {number}"


def _unit(option: Any) -> str:
    if option.metavar in ("SECONDS", "MINUTES", "TOKENS"):
        return f" number of {option.metavar.lower()}"
    return ""
