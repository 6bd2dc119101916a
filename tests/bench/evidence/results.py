"""What is kept of each replay, and the file that holds it."""

import msgspec


class Replay(msgspec.Struct, kw_only=True):
    """What the daemon made of one version."""

    kind: str
    description: str
    failing_tests: list[str]  # those that a direct run found to show what is wrong
    status: str
    reservations: list[str]
    error: str
    base_is_green: bool
    check_exits_0: bool  # on the version, at the first try
    check_is_green: bool  # its report has no failure either
    broken_tests: list[str]  # of the base's, on this source
    earned_tick: bool
    evidence: list[str]
    setups: int
    changes_setup_inputs: bool
    check_runs: list[int]  # in each pass, outside the reverting step
    suite_seconds: float
    seconds: float

    @property
    def is_ready(self):
        return self.status == "ready_for_merge"

    @property
    def is_stopped(self):
        """Whether it was blocked or has failed, which is more than a reservation."""
        return self.status not in ("ready_for_merge", "awaiting_verification")


class CommitResult(msgspec.Struct):
    """The replays of one commit."""

    repository: str
    commit: str
    real: Replay | None = None
    wrong: list[Replay] = msgspec.field(default_factory=list)
    not_derived: dict[str, str] = msgspec.field(default_factory=dict)  # the reason, by kind
    red_here: bool = False  # the base or the commit fails a direct run
    base_tests_fail: bool | None = None  # in a direct run on the real source, which only a reservation leads to
    seconds: float = 0
    error: str = ""  # of the benchmark itself

    @property
    def name(self):
        return f"{self.repository} {self.commit[:8]}"


def load(file):
    if not file.exists():
        return []
    return [msgspec.json.decode(line, type=CommitResult) for line in file.read_bytes().splitlines()]


def append(file, result):
    with file.open("ab") as lines:
        lines.write(msgspec.json.encode(result) + b"\n")
