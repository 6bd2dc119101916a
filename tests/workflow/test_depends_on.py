from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequantd.markdown.depends_on import depends_on
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.relations import Dependency
from sequantd.model.servers import Site
from sequantd.scheduler.blocking import blocked_by
from sequantd.scheduler.groups import cycle_in, in_order

SITE = Site("https://github.com")
REPO = Repo("github.com", "acme", "widgets")


def numbers(body="", **fields):
    return [ref.removeprefix("acme/widgets#") for ref in depends_on(Issue("", body, **fields), REPO, SITE)]


@pytest.mark.parametrize(
    "body",
    [
        "Depends on #5, #6",
        "**Depends on:** #5 and #6",
        "**Depends on**: #5 & #6.",
        "__blocked by__ #5 #6",
        "Some text.\r\nDEPENDS ON: #5, and #6\r\n",
        "- depends on #5\n* Blocked by: **#6**\n1. depends on #5",
        "- [ ] Depends on #5 (the parser), #6 (the writer)",
        "Depends\u00a0on:\u00a0#5,\u00a0#6",
        "Depends-on: #5/#6",
        "Depends on issue #5 and PR #6",
        "Depends on Acme/Widgets#5, https://github.com/acme/widgets/issues/6#issuecomment-1",
        "Depends on [#5](https://github.com/acme/widgets/issues/5), <https://github.com/acme/widgets/pull/6>",
        "### Depends on\n\n#5, #6\n\n### Related\n\n#7",
        "Blocked by:\n- [ ] #5 the parser\n- #6\n\nSee #7.\n\n- #8",
        "Depends on #5,\n#6",
        "<!-- say what it needs -->\nDepends on #5 <!-- not #7 -->, #6",
        "Depends on #5, #6, but not on #7",
        "Depends on the following:\n\n1. #5\n   The parser.\n   - like #7\n2. #6",
        "## Depends on\n- Login (#5)\n- #6\n\n#7 is merely related.",
        "Depends on ~~#4~~, #5 (which follows #3), #6",
        "Depends on PRs #5, #6. See #7.",
        "\u26a0\ufe0f **Depends on** (must merge first): #5 for the API and #6 for the UI",
        "Depends on - #5. Blocked by pull request #6",
    ],
)
def test_the_ways_that_people_write_it(body):
    assert numbers(body) == ["5", "6"]


@pytest.mark.parametrize(
    "body",
    [
        "14 depends on 12",
        "This no longer depends on #5",
        "Depends on 5",
        "## Depends on\n\n#7 is merely related.",
        "Depends only on #5",
        "Depends on #5th, #0",
        "`Depends on #5`",
        "Depends on `#5`",
        "```\nDepends on #5\n```",
        "~~~\nDepends on #5",
        "    Depends on #5",
        "> Depends on #5",
        "<!--\nDepends on #5\n-->",
        "~~Depends on #5~~",
        "### Depends on\n\n_No response_\n\n#5",
        "Depends on https://elsewhere.example/acme/widgets/issues/5",
        "Depends on ../..#5, a/..#6, &#38;",
    ],
)
def test_prose_code_quotations_and_other_hosts_are_not_read(body):
    assert numbers(body) == []


def test_labels_links_and_other_repositories_count():
    labels = ("depends-on-3", "Depends-On/4", "depends-on-review", "depends-on-5x")
    found = numbers("Depends on acme/gears#2", labels=labels, blocked_by=("acme/widgets#3", "acme/widgets#9"))
    assert found == ["acme/gears#2", "3", "4", "9"]


@given(st.lists(st.sampled_from(["Depends on", "#", "5", " ", "\n", "`", "<!--", "[", "](", "/", "a", "*", ","])))
def test_any_text_gives_only_refs(pieces):
    assert all(ref.rpartition("#")[2].isdigit() for ref in depends_on(Issue("", "".join(pieces)), REPO, SITE))


@given(st.permutations("abcdef"), st.sets(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef"))))
def test_the_order_follows_every_edge_or_a_real_cycle_is_named(refs, pairs):
    graph = {ref: sorted(other for one, other in pairs if one == ref) for ref in refs}
    if cycle := cycle_in(graph, refs):
        assert cycle[0] == cycle[-1]
        assert set(pairwise(cycle)) <= pairs
    else:
        order = in_order(refs, graph)
        assert sorted(order) == sorted(refs)
        assert all(order.index(one) > order.index(other) for one, other in pairs)
        assert pairs or order == refs


def test_a_chain_of_a_thousand_is_ordered_and_held_behind_its_first_link():
    refs = [IssueRef(f"acme/widgets#{number}") for number in range(1, 1001)]
    graph = {later: [earlier] for earlier, later in pairwise(refs)}
    assert in_order(refs[::-1], graph) == refs
    edges = {ref: (Dependency(before, "ready"),) for ref, (before,) in graph.items()}
    waits = blocked_by(edges, dict.fromkeys(refs, "waiting") | {refs[0]: "blocked"})
    assert {(wait.behind, wait.detail) for wait in waits.values()} == {(refs[0], "#1 is blocked")}
