"""The pull request's title, from the template and what the agent gave."""

import pytest

from sequantd.model import events as ev
from sequantd.model.issue import Issue
from sequantd.model.options import Conventions
from sequantd.model.reports import ChangeReport
from sequantd.workflow.conventions import title
from tests.support.streams import after, enqueued, started


@pytest.mark.parametrize(
    ("template", "labels", "given", "expected"),
    [
        (None, (), {"pr_title": "fix: round to a day"}, "fix(#1): round to a day"),
        (None, (), {"pr_title": "Fix(#1): round to a day\nMore."}, "fix(#1): round to a day"),
        (None, (), {"pr_title": "feat(api)!: drop v1"}, "feat(#1)!: drop v1"),
        (None, ("bug",), {"pr_title": "Round {title}"}, "fix(#1): Round {title}"),
        (None, (), {"commit_subject": "Round to a day"}, "feat(#1): Round to a day"),
        (None, (), {"commit_subject": "fix: round", "pr_title": "Round to a day"}, "fix(#1): Round to a day"),
        (None, (), {}, "feat(#1): It is wrong"),
        ("{title} (#{issue})", (), {"pr_title": "fix: round to a day"}, "It is wrong (#1)"),
        ("{subject}", (), {"pr_title": "fix(time): round to a day"}, "fix(time): round to a day"),
    ],
)
def test_title(template, labels, given, expected):
    opened = enqueued(issue=Issue("It is wrong", "", labels=labels), conventions=Conventions(pr_title=template))
    done = ev.PhaseCompleted("exec", 1, 1, 1, None, change=ChangeReport("Done.", **given))
    assert title(after(opened, *started("exec"), done)) == expected
