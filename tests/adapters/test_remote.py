from pathlib import Path
from subprocess import CompletedProcess

import pytest

from sequantd.errors import Outage, StepError
from sequantd.git.errors import raise_for_failure

HTTPS = "fatal: unable to access 'https://github.com/acme/widgets.git/': "
SSH = "\nfatal: Could not read from remote repository."


@pytest.mark.parametrize(
    ("code", "said", "outcome"),
    [
        (128, f"{HTTPS}gnutls_handshake() failed: The TLS connection was non-properly terminated.", "outage"),
        (128, f"{HTTPS}Resolving timed out after 300000 milliseconds", "outage"),
        (128, f"{HTTPS}CONNECT tunnel failed, response 502", "outage"),
        (128, f"{HTTPS}The requested URL returned error: 429", "outage"),
        (1, " ! [remote rejected] x -> x (Internal Server Error)", "outage"),
        (1, "error: RPC failed; curl 56 Recv failure", "outage"),
        (128, f"{HTTPS}The requested URL returned error: 403", "auth"),
        (128, "fatal: could not read Username for 'https://github.com': terminal prompts disabled", "auth"),
        (128, f"ERROR: The key you are authenticating with has been marked as read only.{SSH}", "auth"),
        (128, f"ERROR: The organization has enabled or enforced SAML SSO.{SSH}", "auth"),
        (128, f"Received disconnect: Too many authentication failures{SSH}", "auth"),
        (128, f"{HTTPS}server certificate verification failed", "pr_creation"),
        (1, "error: RPC failed; HTTP 413", "pr_creation"),
        (1, " ! [remote rejected] x -> x (protected branch hook declined)", "pr_creation"),
        (1, "test_db FAILED: connection refused; permission denied (publickey)", "pr_creation"),
    ],
)
def test_what_git_says_tells_an_outage_from_a_refusal(code, said, outcome):
    with pytest.raises((Outage, StepError)) as raised:
        raise_for_failure(
            CompletedProcess([], code, b"", said.encode()), "git could not push", "pr_creation", Path("/clone")
        )
    assert ("outage" if raised.type is Outage else raised.value.failure.category) == outcome
