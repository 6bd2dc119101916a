"""The comment that `merge-check --post` writes on each pull request."""

from sequantd.forge.render.markup import code, document, line, section, signature
from sequantd.protocol import MergeReport

MAX_REASONS = 20  # for one issue


def merge_comment(report: MergeReport) -> str:
    """Return the report as a comment. It leaves out the commands' output, which may hold this machine's paths."""
    rows = []
    for issue in report.issues:
        name = line(issue.ref.short_name)
        if issue.commit:
            name += f" at {code(issue.commit[:12])}"
        rows.append(f"- {name}: **{issue.verdict}**")
        rows += [f"  - {line(reason)}" for reason in issue.reasons[:MAX_REASONS]]
    checks = [f"- {code(result.command)}: {result.outcome}" for result in report.results if result.kind == "checks"]
    parts = [
        f"## Merge check: {report.verdict}",
        f"These were merged on trial, in this order, onto {code(report.base)} at {code(report.commit[:12])}.",
        "\n".join(rows),
        section("Checks", "\n".join(checks) or "None ran."),
    ]
    return document(parts, signature("merge-check"))
