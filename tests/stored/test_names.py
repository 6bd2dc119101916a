"""The names that logs, clients and models depend on. A new line is a new name; a changed one breaks them."""

import difflib
from pathlib import Path

import pytest

from sequantd.agents.prompt import text_of
from sequantd.model.phases import PHASES
from tests.stored import names

HERE = Path(__file__).parent
LISTS = {"names.txt": names.names, "report-schemas.txt": names.report_schemas}


@pytest.mark.parametrize("file", LISTS)
def test_what_is_stored_or_sent_keeps_its_names(file):
    pinned = (HERE / file).read_text().splitlines()
    difference = "\n".join(difflib.unified_diff(pinned, LISTS[file](), file, "the code", n=0, lineterm=""))
    assert not difference, f"Keep the old name, or for an addition see tests/stored/record.py:\n{difference}"


@pytest.mark.parametrize("directory", ["reports", "text"])
def test_every_report_has_its_prompt(directory):
    for phase in PHASES.values():
        assert text_of(f"{directory}/{phase.report.stored_name}")
