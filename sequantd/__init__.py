"""The sequantd daemon. Its Python modules are internal: script against the commands or the socket."""

__version__ = "0.3.0"
