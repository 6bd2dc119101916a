"""The Unix socket, the dispatch of its requests, and telling systemd that the daemon is alive."""
