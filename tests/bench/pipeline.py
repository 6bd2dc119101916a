"""Twenty issues from spec to pull request, with the real Claude Code and a scripted model."""

import json
from collections import Counter
from pathlib import Path

from tests.bench.measure import alternated, amount, cpu_ms, ratio, resident_mib, scratch_machine, started, timed

ISSUES, ROUNDS = 20, 3
HERE = Path(__file__).parent


def warmed_up(machine, *command):
    """One issue first, so that neither side's time holds the SDK's import."""
    daemon = started(machine, *command)
    for number in range(2, ISSUES + 2):
        machine.github.add_issue(number, f"Feature {number}")
    machine.ctl("run", 1)
    return daemon


def twenty(machine):
    return timed(machine.ctl, "enqueue", *range(2, ISSUES + 2), "--wait") / 1000


def through_the_daemon(name, latency=0, sandbox=False):
    with scratch_machine() as machine:
        if sandbox:
            machine.confine()
        daemon = warmed_up(machine)
        machine.github.latency, before = latency, cpu_ms(daemon.pid)
        return {name: twenty(machine), f"{name} cpu": (cpu_ms(daemon.pid) - before) / ISSUES}


def bare():
    with scratch_machine() as machine:
        seconds, cpu = machine.run("python", HERE / "bare_sdk.py", ISSUES).stdout.split()
        return {"bare": float(seconds), "bare cpu": float(cpu)}


def run():
    took = alternated(
        ROUNDS,
        bare=bare,
        plain=lambda: through_the_daemon("plain"),
        slow=lambda: through_the_daemon("slow", latency=0.3),
        boxed=lambda: through_the_daemon("boxed", sandbox=True),
    )
    ratio("20 issues, against the bare SDK and git", took["plain"], took["bare"], "s", None)
    ratio("  with 0.3 s on each GitHub reply, against none", took["slow"], took["plain"], "s", 1.5)
    ratio("  in the sandbox, against the bare SDK and git", took["boxed"], took["bare"], "s", 1.7)
    amount("Daemon CPU per issue", took["plain cpu"], "ms", None, took["bare cpu"])
    amount("  in the sandbox", took["boxed cpu"], "ms", None, took["bare cpu"])
    counted()


def counted():
    with scratch_machine() as machine:
        machine.confine()
        daemon = warmed_up(machine, "python", HERE / "watched.py", machine.root)
        for name in ("turns", "processes"):
            (machine.root / name).write_text("")
        twenty(machine)
        turns, processes = ((machine.root / name).read_text().splitlines() for name in ("turns", "processes"))
        memory = resident_mib(daemon.pid)
        firsts = (machine.requests(phase)[0].body for phase in ("spec", "exec", "qa"))
        size = sum(len(json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()) for body in firsts)
    gits = Counter(words[2] for words in map(str.split, processes) if words[1] == "git")
    amount("git processes per issue", gits.total() / ISSUES, "", None, floor=6)
    print("  " + ", ".join(f"{verb} {count / ISSUES:g}" for verb, count in gits.most_common()))
    amount("Launchers per issue", sum(line.startswith("launched") for line in processes) / ISSUES, "", None)
    amount("Memory, with the SDK loaded", memory, "MiB", None)
    amount("First model requests of spec, exec and qa", size / 1000, "KB", 100)
    amount("Longest turn of the event loop while agents work", max(map(float, turns)), "ms", 50)
