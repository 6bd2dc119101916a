"""Tells the report from the rest of what Codex's model writes."""

from sequantd.agents.driver import Answer, Message, Observer
from sequantd.agents.json_report import InvalidReportError, prose, read_report
from sequantd.model.reports import Report, SpecReport, TriageReport

NO_REPORT = InvalidReportError("the turn ended without one")
ONLY_AN_ANSWER = InvalidReportError("it was your answer to a question")


class Replies:
    """The model's messages in one attempt.

    The schema holds for every message of a turn, so a remark on the way or the answer to a question may look like a
    report too. The report is the last message that is neither, unless more work follows it.
    """

    def __init__(self, kind: type[Report], observer: Observer) -> None:
        self.report: Report | None = None
        self.why_no_report = NO_REPORT
        self._kind = kind
        self._observer = observer
        self._texts: list[str] = []
        self._question_is_open = False

    @property
    def answer(self) -> Answer:
        if self.report is None:
            return Answer(None, prose(self._texts))
        return Answer(self.report, "\n\n".join(self._texts))

    def on_more_work(self) -> None:
        """Note a tool call, after which an earlier report is out of date."""
        self.report = None
        self.why_no_report = NO_REPORT

    def on_users_message(self, message: Message) -> None:
        if message.is_question:
            self._question_is_open = True
        else:
            self.on_more_work()

    def on_text(self, text: str, *, is_commentary: bool) -> None:
        report = None
        why_no_report = NO_REPORT
        try:
            report = read_report(self._kind, text)
            self._observer.transcribe("report", text)
        except InvalidReportError as error:
            why_no_report = error

        if self._question_is_open:
            self._question_is_open = False
            self._observer.model_text(_words_of(report) if report else text)
            self.why_no_report = ONLY_AN_ANSWER
            return
        if report is None:
            self._observer.model_text(text)
            self._texts.append(text)
        self.report = None if is_commentary else report
        self.why_no_report = why_no_report


def _words_of(report: Report) -> str:
    if isinstance(report, SpecReport):
        return report.plan or report.outcome_evidence
    if isinstance(report, TriageReport):
        return report.reason
    return report.summary or report.outcome_evidence
