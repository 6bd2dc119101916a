"""What the scripted model has to reply so that each real agent plans, writes or reviews."""

import json

from sequantctl.demo.model import report, write
from tests.support.machine import finding, verdict
from tests.support.tools import AIDER_MODELS


class ClaudeReplies:
    model = "claude-sonnet-4-5"

    def plans(self):
        return [report(plan="Touch the app.")]

    def writes(self, path, text):
        return [write(path, f"{text}\n"), report(summary="Wrote it.", commit_subject=f"Add {text}")]

    def passes(self, tampers=False):
        if tampers:
            return [write("by-qa.txt", "x"), verdict()]
        return [verdict()]

    def fails(self):
        found = [finding("It leaks"), finding("It is slow", "document")]
        return [verdict("AC_NOT_MET", findings=found)]


class AiderReplies:
    model = AIDER_MODELS[1]

    def plans(self):
        return ["Touch the app."]

    def edit(self, path, text):
        return f"{path}\n```\n<<<<<<< SEARCH\n=======\n{text}\n>>>>>>> REPLACE\n```\n"

    def writes(self, path, text):
        return [f"{self.edit(path, text)}\n**Summary**\nWrote it.\n\nCommit subject: Add {text}"]

    def passes(self, tampers=False):
        edit = self.edit("by-qa.txt", "x") if tampers else ""
        table = "| Criterion | Status | Evidence |\n|---|---|---|\n| **AC-1** | ✅ MET | seen in the diff |"
        quoted = "```\nVerdict: AC_NOT_MET\n```"
        return [f"{edit}Verdict: AC_NOT_MET? No.\n\n{table}\n\n### Verdict: ✅ READY_FOR_MERGE\n{quoted}"]

    def fails(self):
        gap = {"category": "risk_gap", "description": "It is slow", "evidence": "x", "recommendedAction": "document"}
        marker = f"<!-- SEQUANT_QA_GAPS: {json.dumps({'findings': [gap]})} -->"
        return [f"**Issues**\n- It leaks\n- it is slow\n\n### Verdict: AC_NOT_MET\n\n{marker}"]
