"""The clouds through which Claude Code can sign in. The client imports this file, so it must stay light."""

from collections.abc import Mapping
from typing import NamedTuple

from sequantd.variables import AWS_SIGN_IN, AZURE_SIGN_IN, GOOGLE_SIGN_IN


class Cloud(NamedTuple):
    """A service that offers Claude, and takes its own credentials."""

    name: str
    variables: tuple[str, ...]  # those of the cloud's own SDK
    remedy: str  # for credentials that are missing or refused

    @property
    def helpers(self) -> tuple[str, ...]:
        """The settings whose commands get its credentials."""
        return HELPERS.get(self.variables, ())


AWS_REMEDY = "Renew your AWS credentials, as with `aws sso login`, and check that they may invoke the model"
GOOGLE_REMEDY = "Run `gcloud auth application-default login`, and check that the account may use the project"
AZURE_REMEDY = "Restart the daemon with a valid ANTHROPIC_FOUNDRY_API_KEY, or a service principal's variables"
HELPERS: dict[tuple[str, ...], tuple[str, ...]] = {
    AWS_SIGN_IN: ("awsCredentialExport", "awsAuthRefresh"),
    GOOGLE_SIGN_IN: ("gcpAuthRefresh",),
}

# By the variable that turns each on.
CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": Cloud("Amazon Bedrock", AWS_SIGN_IN, AWS_REMEDY),
    "CLAUDE_CODE_USE_FOUNDRY": Cloud("Microsoft Foundry", AZURE_SIGN_IN, AZURE_REMEDY),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": Cloud("Claude Platform on AWS", AWS_SIGN_IN, AWS_REMEDY),
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": Cloud("Claude Platform on Google Cloud", GOOGLE_SIGN_IN, GOOGLE_REMEDY),
    "CLAUDE_CODE_USE_MANTLE": Cloud("Amazon Bedrock", AWS_SIGN_IN, AWS_REMEDY),
    "CLAUDE_CODE_USE_VERTEX": Cloud("Google Vertex AI", GOOGLE_SIGN_IN, GOOGLE_REMEDY),
}


def is_on(value: str | None) -> bool:
    """Tell whether Claude Code takes a variable's value for true."""
    return (value or "").strip().lower() in ("1", "true", "yes", "on")


def cloud_in(variables: Mapping[str, str]) -> Cloud | None:
    """Return the cloud that these variables turn on, if any."""
    for switch, cloud in CLOUDS.items():
        if is_on(variables.get(switch)):
            return cloud
    return None
