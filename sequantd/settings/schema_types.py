"""The types that the sections of the settings are made of, and the words for what they allow."""

from typing import Annotated

from msgspec import Meta

from sequantd.model.value import Value

COMMANDS = 'a list of shell commands, such as ["make test"]'
BOOLEAN = "true or false"
COUNT = "a whole number, 1 or more"
SECONDS = "a number of seconds above 0"
DOLLARS = "a number of US dollars above 0"
PATHS = "a list of paths that start with / or ~/"
DAY = 86_400

Command = Annotated[str, Meta(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Dollars = Annotated[float, Meta(gt=0, le=10**9)]
RelativePath = Annotated[str, Meta(pattern=r"^(?![/~])(?!(.*/)?\.\.(/|$))[^\x00]+$")]
# `**` has to be a whole part of the path, and not the last.
ReportPattern = Annotated[
    str, Meta(pattern=r"^(?![/~])(?!(.*/)?\.\.(/|$))(?!.*([^/]\*\*|\*\*(?!/.)))(?![./]*$)[^\x00]+$")
]
RepoName = Annotated[str, Meta(pattern=r"^([\w.-]+(:\d+)?/)?([\w-][\w.-]*/)+(?!\.+$)[\w.-]+$")]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
VariablePattern = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\*?\Z")]
PhaseName = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9-]{0,39}\Z")]
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
HostPath = Annotated[str, Meta(pattern=r"^(/|~(/|\Z))[^\x00]*$")]


class Section(Value, rename="camel"):
    """A group of settings whose keys are merged one by one across files. Keys are in camelCase there."""
