"""The Unix socket, what its requests do, and talking to systemd."""
