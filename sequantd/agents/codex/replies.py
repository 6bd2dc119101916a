"""Tells the report from the rest of what Codex's model writes."""

from sequantd.agents.driver import Answer, Message, Observer
from sequantd.agents.json_report import InvalidReportError, prose, read_report
from sequantd.model.reports import Report, SpecReport

NO_REPORT = InvalidReportError("the turn ended without one")


class Replies:
    """The model's messages in one attempt.

    The schema holds for every message of a turn, so a remark on the way or the answer to a question may look like a
    report too. The report is the last one that no further work follows.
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
        return Answer(self.report, prose(self._texts))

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
        answers_question = self._question_is_open
        self._question_is_open = False
        try:
            report = read_report(self._kind, text)
        except InvalidReportError as error:
            self.why_no_report = error
            self._observer.model_text(text)
            self._texts.append(text)
            return

        self._observer.transcribe("report", text)
        if answers_question:
            self._observer.model_text(_words_of(report))
        only_an_answer = answers_question and self.report is not None
        if not (is_commentary or only_an_answer):
            self.report = report


def _words_of(report: Report) -> str:
    if isinstance(report, SpecReport):
        return report.plan
    return report.summary
