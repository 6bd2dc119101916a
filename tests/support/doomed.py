"""The real daemon, which sends itself SIGKILL just before or just after one of its appends.

Before an append, an outside effect has happened and its result is not logged. After one, the reverse.
"""

import os
import signal
import sys

from sequantd.log.store import Log
from sequantd.main import main

point, append_all = int(sys.argv.pop()), Log.append_all


def reach_a_point():
    global point
    if (point := point - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)


def mortal(log, batch):
    if any(batch.values()):
        reach_a_point()
        append_all(log, batch)
        reach_a_point()


Log.append_all = mortal
main()
