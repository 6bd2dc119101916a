"""The last two times that the criteria were judged. `review/repeats.py` compares them."""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.value import Value


class Passes(Value):
    """The last two reviews and the last two runs of the evidence commands, since a person stepped in. Oldest first."""

    reviews: tuple[ev.QaVerdict, ...] = ()
    commands: tuple[ev.EvidenceCommandsRun, ...] = ()

    def apply(self, event: ev.Event) -> "Passes":
        match event:
            case ev.QaVerdict():
                return replace(self, reviews=(*self.reviews[-1:], event))
            case ev.EvidenceCommandsRun(on_base=False):
                return replace(self, commands=(*self.commands[-1:], event))
            case ev.PromptSent(kind="directive" | "change") | ev.IssueReleased():
                return Passes()
        return self
