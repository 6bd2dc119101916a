"""Where issues come from and where pull requests go.

`tracker.py` and `forge.py` are the two interfaces, and `hosts.py` picks the implementation for an issue or a
repository, by the kind of its server (`servers.py`). `github/`, `gitea/` and `gitlab/` implement both on top of
`hosted/`, and `taskfile.py` implements a tracker. `render/` writes what is posted.

To add a platform, write a package with a `platform.Platform`, and add it to `platforms.py`.
"""
