"""The comment that `triage --post` writes on an issue. Its markers are `sequant`'s."""

from sequantd.forge.render.markup import block, code, code_list, document, line, section, signature
from sequantd.model.triage import Action, Recommendation

COMMENT_KIND = "triage"  # a later recommendation replaces the comment of an earlier one
MAX_FILES = 30
MAX_PARTS = 20
MAX_COLLISIONS = 20


def triage_comment(recommendation: Recommendation, earlier: Action | None) -> str:
    """Return the recommendation as a comment. `earlier` is the action that the comment has had so far."""
    parts = [
        f"## Triage: {recommendation.action}",
        block(recommendation.reason, 2000),
        section("What is needed", block(recommendation.need, 4000)),
        "\n".join(f"- {detail}" for detail in _details(recommendation)),
        section("Proposed split", _split(recommendation)),
        _footer(recommendation, earlier),
    ]
    markers = [f"<!-- assess:action={recommendation.action} -->"]
    if recommendation.phases:
        markers.append(f"<!-- assess:phases={','.join(recommendation.phases)} -->")
        markers.append(f"<!-- assess:quality-loop={str(recommendation.quality_loop).lower()} -->")
    return document(parts, *markers, signature(COMMENT_KIND))


def _details(recommendation: Recommendation) -> list[str]:
    details = []
    if recommendation.resume_after:
        details.append(f"**Resume after:** {line(recommendation.resume_after)}")
    if recommendation.merge_target:
        details.append(f"**Covered by:** {recommendation.merge_target.short_name}")
    if recommendation.phases:
        details.append(f"**Phases:** {', '.join(recommendation.phases)}")
    if recommendation.phases and recommendation.size:
        details.append(f"**Size:** {recommendation.size}")
    if recommendation.phases and recommendation.files:
        details.append(f"**Files:** {code_list(recommendation.files, MAX_FILES)}")
    for collision in recommendation.collisions[:MAX_COLLISIONS]:
        name = "a task file" if collision.ref.is_task else collision.ref.short_name
        details.append(f"**Collides with** {name} in {code_list(collision.files, MAX_FILES)}")
    return details


def _split(recommendation: Recommendation) -> str:
    parts = enumerate(recommendation.split[:MAX_PARTS], start=1)
    return "\n".join(f"{number}. {line(part.title, 200)} — {line(part.description)}" for number, part in parts)


def _footer(recommendation: Recommendation, earlier: Action | None) -> str:
    sentences = ["This is only a recommendation."]
    if recommendation.commit:
        sentences.append(f"A coding agent made it from the issue and the code at {code(recommendation.commit[:12])}.")
    if earlier and earlier != recommendation.action:
        sentences.append(f"It supersedes an earlier {earlier}.")
    return " ".join(sentences)
