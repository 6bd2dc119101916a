"""How long a process that ignores SIGTERM, in a session of its own, outlives the step or the daemon."""

from sequantctl.demo.model import bash
from tests.bench.measure import alternated, amount, scratch_machine, started, timed
from tests.support.machine import alive, eventually, pid_in


def run():
    took = alternated(3, killed=lambda: outlives(kill), cancelled=lambda: outlives(cancel))
    amount("An agent's stray, after SIGKILL to the daemon", took["killed"] / 1000, "s", 2)
    amount("  after a cancel", took["cancelled"] / 1000, "s", 2)


def kill(machine, daemon):
    daemon.kill()


def cancel(machine, daemon):
    machine.request(b'{"protocol": 1, "type": "cancel", "issues": ["acme/widgets#1"]}\n')


def outlives(end):
    with scratch_machine() as machine:
        file = machine.root / "pid"
        machine.scenes["spec"] = [bash(f"setsid sh -c 'trap \"\" TERM; echo $$ > {file}; exec sleep 600' & sleep 600")]
        daemon = started(machine)
        machine.ctl("enqueue", 1)
        stray = pid_in(file)
        return timed(lambda: (end(machine, daemon), eventually(lambda: not alive(stray))))
