"""The client. Its Python modules are internal: script against the commands or the socket."""
