"""What a failed git command's output is taken for."""

from pathlib import Path
from subprocess import CompletedProcess

import pytest

from sequantd.errors import CredentialsLockedError, Outage, StepError
from sequantd.git.errors import raise_for_failure, raise_for_refused_push

MERGE_QUEUE = """\
remote: error: GH006: Protected branch update failed for refs/heads/fix.
remote:
remote: - A pull request for this branch has been added to a merge queue. Branches that
remote:   are queued for merging cannot be updated. To modify this branch, dequeue the
remote:   associated pull request.
"""
RULES = """\
remote: error: GH013: Repository rule violations found for refs/heads/fix.
remote: Review all repository rules at https://github.com/acme/widgets/rules?ref=refs%2Fheads%2Ffix
remote:
remote: - Commits must have verified signatures.
remote:   Found 1 violation:
remote:
remote: - Cannot create ref due to creations being restricted.
"""


def failed(output, code=128):
    return CompletedProcess((), code, b"", output.encode())


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("error: cannot lock ref 'refs/x': Unable to create '/r/.git/refs/x.lock': File exists.", Outage),
        ("fatal: Unable to create '/r/.git/index.lock': File exists.", Outage),
        ("error: cannot lock ref 'refs/remotes/origin/main': is at 1a2b but expected 3c4d", Outage),
        ("fatal: Unable to create '/r/.git/index.lock': Permission denied", StepError),
        ("error: cannot lock ref 'refs/a/b': 'refs/a' exists; cannot create 'refs/a/b'", StepError),
        ("fatal: could not read Username for 'https://example.com': terminal prompts disabled", CredentialsLockedError),
        ("sign_and_send_pubkey: signing failed\ngit@host: Permission denied (publickey).", CredentialsLockedError),
        ("fatal: Authentication failed for 'https://example.com/'", StepError),
    ],
)
def test_only_what_can_pass_by_itself_is_waited_for(output, kind):
    with pytest.raises((Outage, StepError)) as raised:
        raise_for_failure(failed(output), "git failed", "environment", Path("/clone"))
    assert raised.type is kind


def test_an_unknown_failure_has_gits_words_as_its_cause_and_says_how_to_reproduce_it():
    done = CompletedProcess(["git", "fetch", "my fork"], 128, b"", b"hint: x\nfatal: bad object 1a2b")
    with pytest.raises(StepError) as raised:
        raise_for_failure(done, "git fetch failed", "environment", Path("/clone"))
    assert raised.value.failure.message == "git fetch failed: fatal: bad object 1a2b"
    assert raised.value.failure.remedy.startswith("Run `git fetch 'my fork'` in /clone to reproduce it")


def test_a_merge_queue_is_waited_for():
    with pytest.raises(Outage, match="merge queue"):
        raise_for_refused_push(failed(MERGE_QUEUE, code=1), "fix")


def test_a_rule_that_requires_a_merge_queue_is_not_waited_for():
    with pytest.raises(StepError, match="through the merge queue"):
        raise_for_refused_push(failed(f"{RULES}remote: - Changes must be made through the merge queue", code=1), "fix")


def test_the_rules_that_refuse_a_push_are_quoted():
    with pytest.raises(StepError) as raised:
        raise_for_refused_push(failed(RULES, code=1), "fix")
    assert raised.value.failure.message.splitlines() == [
        "The repository's rules refuse the push of fix:",
        "- Commits must have verified signatures.",
        "- Cannot create ref due to creations being restricted.",
    ]


def declined(line):
    return failed(f"remote:\nremote: {line}  \n ! [remote rejected] 1a2b -> fix (pre-receive hook declined)\n", code=1)


@pytest.mark.parametrize(
    ("prefix", "reason"),
    [
        ("Gitea", "Not allowed to push to protected branch fix"),
        ("error", "Not allowed to push to protected branch fix"),
        ("Forgejo", "branch fix is protected from force push"),
        ("GitLab", "You are not allowed to push code to protected branches on this project."),
        ("GitLab", "Commit message does not follow the pattern 'JIRA-1'"),
    ],
)
def test_the_reason_of_a_forges_hook_is_quoted(prefix, reason):
    with pytest.raises(StepError) as raised:
        raise_for_refused_push(declined(f"{prefix}: {reason}"), "fix")
    assert raised.value.failure.message.splitlines() == [
        "The repository's rules refuse the push of fix:",
        f"- {reason}",
    ]


def test_another_hook_is_left_to_the_general_error():
    raise_for_refused_push(declined("error: the tests fail"), "fix")


@pytest.mark.parametrize("line", ["Gitea: Internal Server Error", "GitLab: Internal API unreachable"])
def test_a_forge_whose_hook_is_down_is_waited_for(line):
    with pytest.raises(Outage, match="Internal"):
        raise_for_refused_push(declined(line), "fix")


def test_a_hook_that_finds_no_write_access_suggests_a_fork():
    with pytest.raises(StepError, match="may not write there"):
        raise_for_refused_push(declined("Gitea: User permission denied for writing."), "fix")


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("remote: You are not allowed to push code to this project.", "may not write there"),
        ("Gitea: User: 2:me with Key: 1:key is not authorized to write to acme/widgets.", "may not write there"),
        ("Gitea: User: 2:me with Key: 1:key is not authorized to read acme/widgets.", "was refused"),
        ("remote: The project you were looking for could not be found or you don't have permission", "was refused"),
    ],
)
def test_denied_access_is_no_outage(line, says):
    output = f"{line}\nfatal: Could not read from remote repository."
    with pytest.raises(StepError, match=says) as raised:
        raise_for_failure(failed(output), "git failed", "environment", Path("/clone"))
    assert raised.value.failure.category == "auth"
