"""What `merge-check --post` writes on each pull request."""

from sequantd.forge.render.evidence import section
from sequantd.forge.render.markup import code, document, line, signature
from sequantd.protocol import MergeReport


def merge_comment(report: MergeReport) -> str:
    """Without the commands' output, which may hold paths and values of this machine."""
    branches = (
        f"- {line(each.ref.short_name)}{f' at {code(each.commit[:12])}' if each.commit else ''}: **{each.verdict}**"
        + "".join(f"\n  - {line(reason)}" for reason in each.reasons[:20])
        for each in report.issues
    )
    ran = [f"- {code(result.command)}: {result.outcome}" for result in report.results if result.kind == "checks"]
    parts = [
        f"## Merge check: {report.verdict}",
        f"These were merged on trial, in this order, onto {code(report.base)} at {code(report.commit[:12])}.",
        "\n".join(branches),
        section("Checks", "\n".join(ran) or "None ran."),
    ]
    return document(parts, signature("merge-check"))
