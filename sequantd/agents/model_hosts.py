"""Reads the address of a model's API from one of the user's variables."""

from sequantd.errors import StepError
from sequantd.model.hosts import Host, host_of


def model_host(variable: str, url: str) -> Host:
    """Return the URL's host, or raise `StepError`. The error does not quote the URL, which may hold a key."""
    try:
        return host_of(url)
    except ValueError as error:
        raise StepError("auth", f"{variable} is not valid: {error}.", f"Correct {variable}") from error
