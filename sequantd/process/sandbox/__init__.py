"""The bubblewrap sandbox, and what it shows of the machine and of git."""
