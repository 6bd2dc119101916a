"""Everything that can happen. The class docstrings are the event reference in the docs.

A stored event must decode for ever: add types, and fields with defaults, and change nothing else.
"""

# ruff: noqa: F403
from sequantd.model.events.backtests import *
from sequantd.model.events.base import *
from sequantd.model.events.base import Event as Event
from sequantd.model.events.base import type_name as type_name
from sequantd.model.events.daemon import *
from sequantd.model.events.evidence import *
from sequantd.model.events.news import *
from sequantd.model.events.phases import *
from sequantd.model.events.publishing import *
from sequantd.model.events.runs import *
from sequantd.model.events.worktree import *


def _concrete(base: type[Event]) -> list[type[Event]]:
    """Return the classes below `base` that have no subclasses, and so can be stored."""
    leaves = []
    for child in base.__subclasses__():
        if child.__subclasses__():
            leaves += _concrete(child)
        else:
            leaves.append(child)
    return leaves


EVENT_TYPES = {type_name(kind): kind for kind in _concrete(Event)}
