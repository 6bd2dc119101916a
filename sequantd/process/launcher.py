"""Runs a program, and sees to it that nothing which it started is left when it ends or the daemon does.

    python -I -S launcher.py DAEMON_PID KEEP PROGRAM [ARGUMENT...]

KEEP is a space-separated list of the variables to pass on; a trailing `*` matches any ending. Two variables are read:

- With SEQUANTD_SANDBOX set, the program cannot reach the abstract sockets of any other, if the kernel can see to that.
- SEQUANTD_BOUNDED lists the program's descriptors of which only the start and the end are passed on, to stderr.

The arguments and the variables keep their names, since after an upgrade in place an older daemon starts this file.

Python compiles a script on every start and a module only once, so the work is done in `supervision.py`.
"""

import os
import sys

if __name__ == "__main__":
    sys.path.append(__file__.removesuffix("sequantd/process/launcher.py"))
    from sequantd.process.supervision import main

    code = main(daemon=int(sys.argv[1]), keep=sys.argv[2].split(), command=sys.argv[3:])
    os._exit(code)  # nothing is buffered, so the interpreter's own shutdown would only take time
