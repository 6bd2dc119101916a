"""Runs inside a network namespace for a moment, and hands the daemon what can only be opened there.

Its stdin is a Unix socket. On that it sends its user namespace, its network namespace, and a new TCP socket.
"""

import os
import socket

if __name__ == "__main__":
    family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
    with socket.socket(family) as unbound, socket.socket(fileno=0) as daemon:
        namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
        socket.send_fds(daemon, [b"."], [*namespaces, unbound.fileno()])
