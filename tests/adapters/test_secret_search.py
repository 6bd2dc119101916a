"""Searching a piece at a time finds what searching the whole would."""

import io

import pytest

from sequantd.git.secret_search import PIECE_BYTES, search
from sequantd.secret_patterns import KEY, kind_of_key

TOKEN = "ghp_" + "a1B2" * 9
PRIVATE_KEY = "-----BEGIN " + "PRIVATE KEY-----\n" + "Body" * 16
LONG_SECRET = "é-secret\n" * 400


def found(text, known=None):
    return [candidate for piece in search(io.BytesIO(text.encode()), known or {}) for candidate in piece]


@pytest.mark.parametrize("before_the_end", [-1, 0, 1, 20])
@pytest.mark.parametrize(
    ("secret", "kind", "value"),
    [
        (TOKEN, "what looks like a GitHub token", TOKEN),
        (PRIVATE_KEY, "what looks like a private key", "Body" * 16),
        (LONG_SECRET, "known", LONG_SECRET.encode().decode("latin-1")),
    ],
    ids=["token", "private key", "known"],
)
def test_a_secret_at_the_end_of_a_piece_is_found_once_and_on_its_line(secret, kind, value, before_the_end):
    lines = PIECE_BYTES - before_the_end

    assert found("\n" * lines + secret + "\n", {LONG_SECRET: "known"}) == [(lines + 1, kind, value)]


def test_the_end_of_a_longer_word_is_no_key_even_at_the_start_of_a_piece():
    assert found("x" * PIECE_BYTES + TOKEN) == []


def test_a_key_without_a_body_is_none():
    assert found(PRIVATE_KEY.partition("\n")[0] + " " * 400) == []


def test_a_file_is_never_read_whole():
    class Watched(io.BytesIO):
        def read(self, size):
            assert size < 2 * PIECE_BYTES
            return super().read(size)

    assert len(list(search(Watched(bytes(3 * PIECE_BYTES)), {}))) == 3


@pytest.mark.parametrize("prefix", ["glpat", "gloas", "gldt", "glrt", "glrtr", "glcbt", "glptt", "glagent"])
@pytest.mark.parametrize("ending", ["", ".0w1a2b3c4", ".01.0w1a2b3c4"])
def test_a_gitlab_token_is_found_whole(prefix, ending):
    token = f"{prefix}-{'a1B2_' * 5}{ending}"
    match = KEY.search(f"Use {token}. Then")
    assert (match[0], kind_of_key(match)) == (token, "a GitLab token")


def test_a_long_name_with_a_gitlab_prefix_is_no_token():
    assert found("glagent-configuration-for-the-cluster") == []
