"""The daemon, noting how long each turn of its event loop took and each git command that it starts.

It appends them to the files `turns` and `gits` in the directory that it is given.
"""

import sys
import time
from functools import partial
from pathlib import Path

import trio

from sequantd.main import main


class Turns(trio.abc.Instrument):
    def __init__(self, file):
        self.file, self.woke = file, time.perf_counter()

    def before_io_wait(self, timeout):
        print(1000 * (time.perf_counter() - self.woke), file=self.file)

    def after_io_wait(self, timeout):
        self.woke = time.perf_counter()


def note_git(file, event, args):
    if event == "subprocess.Popen" and "git" in args[1]:
        print(*(word for word in args[1][args[1].index("git") :] if word != "-c" and "=" not in word), file=file)


if __name__ == "__main__":
    turns, gits = (Path(sys.argv[1], name).open("a", buffering=1) for name in ("turns", "gits"))  # noqa: SIM115
    del sys.argv[1]
    sys.addaudithook(partial(note_git, gits))
    trio.run = partial(trio.run, instruments=[Turns(turns)])
    main()
