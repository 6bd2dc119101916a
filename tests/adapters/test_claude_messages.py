from datetime import UTC, datetime

import pytest

from sequantd.agents.claude.messages import crash_error, rate_limit, usage_windows
from sequantd.agents.claude.sign_in import sign_in
from sequantd.errors import TransientError
from sequantd.model.results import RateLimit, UsageWindow

RESET = datetime(2026, 1, 5, 14, tzinfo=UTC)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"status": "rejected", "resetsAt": RESET.timestamp()}, RateLimit(resets_at=RESET)),
        ({"status": "rejected", "resetsAt": RESET.timestamp() * 1000}, RateLimit(resets_at=RESET)),
        ({"status": "allowed", "errorCode": "credits_required"}, RateLimit(credits_required=True)),
        ({"status": "allowed", "overageStatus": "rejected", "overageDisabledReason": "out_of_credits"}, None),
        ({"status": "allowed_warning", "rateLimitType": "five_hour"}, None),
        ({"status": "rejected", "isUsingOverage": True}, None),
    ],
)
def test_which_rate_limit_events_are_refusals(raw, expected):
    assert rate_limit(raw) == expected


def test_a_warning_without_the_list_of_windows_still_says_how_full_one_is():
    raw = {"rateLimitType": "seven_day", "utilization": 0.9, "resetsAt": RESET.timestamp()}
    assert (usage_windows(raw), usage_windows({"status": "allowed"})) == ((UsageWindow("seven_day", 0.9, RESET),), ())


@pytest.mark.parametrize(
    ("output", "category", "transient"),
    [
        ("", "unknown", True),
        ("Segmentation fault", "unknown", True),
        ("API Error: 503 overloaded", "api_error", True),
        ("Unauthorized", "api_error", False),
        ("exceeds the context window", "context_overflow", False),
        ("deadline exceeded", "timeout", False),
        ("HOOK_BLOCKED: no", "hook_failure", False),
        ("npm ERR! missing", "build_error", False),
        ("cannot start /x/claude: No such file or directory", "environment", False),
    ],
)
def test_an_untyped_failure_is_told_by_its_output(output, category, transient):
    error = crash_error("It stopped.", output)
    assert (error.failure.category, isinstance(error, TransientError)) == (category, transient)


def test_the_sign_in_is_told_from_the_environment(tmp_path):
    def kind(**variables):
        return sign_in({"HOME": str(tmp_path)} | variables).kind

    assert kind(ANTHROPIC_API_KEY="") == "stored"
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/.credentials.json").touch()
    assert [kind(), kind(ANTHROPIC_API_KEY="x"), kind(CLAUDE_CODE_USE_BEDROCK="1")] == [
        "subscription",
        "api_key",
        "cloud",
    ]
