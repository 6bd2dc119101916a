"""Write the pinned names and the recorded replays again, from today's code. Run it with `make recordings`.

That is legitimate in three cases, and the commit should say which:

- A name was added: a new event, request, reply, step or log format, or a field with a default.
- The workflow is meant to decide differently, also for the issues that are live in users' logs.
- `describe` in replays.py records something else. Change that in a commit that changes no source.

It is never the way to get a rename or a restructuring to pass. The logs in tests/fixtures are only read.
"""

from tests.stored import replays
from tests.stored.test_names import HERE, LISTS


def main():
    for file, lines in LISTS.items():
        (HERE / file).write_text("".join(f"{line}\n" for line in lines()))
    for log in replays.LOGS:
        replays.write_recording(log)


if __name__ == "__main__":
    main()
