"""The daemon, noting how long each turn of its event loop took and each process that it starts.

It appends them to the files `turns` and `processes` in the directory that it is given.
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


def note_process(file, event, args):
    if event == "subprocess.Popen":
        words = [word for word in args[1] if word != "-c" and "=" not in word]
        print(
            "bare" if words[0] == "git" else "launched",
            *words[words.index("git") :] if "git" in words else ["other"],
            file=file,
        )


if __name__ == "__main__":
    turns, processes = (Path(sys.argv[1], name).open("a", buffering=1) for name in ("turns", "processes"))  # noqa: SIM115
    del sys.argv[1]
    sys.addaudithook(partial(note_process, processes))
    trio.run = partial(trio.run, instruments=[Turns(turns)])
    main()
