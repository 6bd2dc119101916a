"""Everything that can happen. The class docstrings are the event reference in the docs.

A stored event must decode for ever: add types, and fields with defaults, and change nothing else.
"""

# ruff: noqa: F403
from sequantd.workflow.events.base import *
from sequantd.workflow.events.base import Event as Event
from sequantd.workflow.events.base import type_name as type_name
from sequantd.workflow.events.daemon import *
from sequantd.workflow.events.news import *
from sequantd.workflow.events.phases import *
from sequantd.workflow.events.publishing import *
from sequantd.workflow.events.runs import *
from sequantd.workflow.events.worktree import *


def _concrete(base: type[Event]) -> list[type[Event]]:
    return [leaf for child in base.__subclasses__() for leaf in _concrete(child) or [child]]


EVENT_TYPES = {type_name(kind): kind for kind in _concrete(Event)}
