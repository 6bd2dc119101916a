"""Reports as JSON in a message, and the schemas for them."""

import pytest

from sequantd.agents.json_report import InvalidReportError, read_report
from sequantd.agents.report_schema import strict_report_schema
from sequantd.model.phases import PHASES
from sequantd.model.reports import ChangeReport, QaReport

REPORT = '{"summary": "Done."}'


@pytest.mark.parametrize(
    "message",
    [
        REPORT,
        f"\n {REPORT}\r\n",
        f"I am done.\n\n{REPORT}",
        f"```json\n{REPORT}\n```",
        f"Here:\r\n```JSON\r\n{REPORT}\r\n```\r\nAnything else?",
        f'I changed this:\n```json\n{{"summary": "Of a file."}}\n```\n{REPORT}',
        f'```\n{{"summary": "A draft."}}\n```\n\n```\n{REPORT}\n```',
        f"```python\nprint(1)\n```\nThe report:\n```json\n{REPORT}\n```",
        f"```js\n{{a: 1}}\n```\n{REPORT}",
        '{\n  "summary": "Done.",\n  "unknown": 1\n}',
    ],
)
def test_a_report_is_found_at_the_end_of_a_message(message):
    assert read_report(ChangeReport, message) == ChangeReport("Done.")


def test_a_code_block_inside_a_report_stays_text():
    assert read_report(ChangeReport, '{"summary": "```json\\n{}\\n```"}').summary == "```json\n{}\n```"


@pytest.mark.parametrize(
    ("message", "why"),
    [
        ("not json", "no JSON object"),
        ("", "no JSON object"),
        ('{"verdict": "READY_FOR_MERGE"}', "missing required field `summary`"),
        ('{"verdict": "FINE", "summary": ""}', "verdict"),
        ('{"verdict": "READY_FOR_MERGE", "summary": "", "findings": ["It leaks"]}', "findings"),
        ('{"verdict": "READY_FOR_MERGE", "summary": ""', "truncated"),
        ('{"verdict": "READY_FOR_MERGE", "summary": "", "issues": []}', "no key `issues`"),
        (
            '{"verdict": "AC_NOT_MET", "summary": "", "criteria": [{"id": "1", "status": "met", "but": ""}]}',
            "key `but`",
        ),
    ],
)
def test_an_invalid_report_says_why(message, why):
    with pytest.raises(InvalidReportError, match=why):
        read_report(QaReport, message)


@pytest.mark.parametrize("phase", ["spec", "exec", "verify", "qa"])
def test_a_strict_schema_requires_every_property_and_allows_no_other(phase):
    schema = strict_report_schema(PHASES[phase].report)
    for definition in (schema, *schema["$defs"].values()):
        assert (definition["required"], definition["additionalProperties"]) == (list(definition["properties"]), False)
        for field in definition["properties"].values():
            assert "default" not in field
            assert field.keys() & {"type", "anyOf"}
