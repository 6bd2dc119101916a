"""Where issues come from and where pull requests go.

`tracker.py` and `forge.py` are the two interfaces, and `hosts.py` picks the implementation for an issue or a
repository. `github/` implements both, and `taskfile.py` implements a tracker. `render/` writes what is posted.

To add a platform, write a package with a `hosts.Platform`, and add it to the list in `main.py`.
"""
