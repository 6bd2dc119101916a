"""Mistakes that a tool of this kind makes easily, where it takes the real processes to show them."""

import subprocess

from sequantctl.demo.model import Call, write
from sequantd.model.refs import IssueRef
from tests.support.machine import change, eventually
from tests.support.repos import write_files

PING = b'{"protocol": 1, "type": "ping"}\n'


def test_a_directory_whose_name_only_starts_like_the_worktrees_cannot_be_edited(machine):
    worktree = machine.paths.worktree(IssueRef("acme/widgets#1"))
    sibling = worktree.with_name(f"{worktree.name}0")
    write_files(sibling, {"old.txt": "theirs\n"})
    machine.without_sandbox()  # which would hide an edit that was let through
    machine.scenes["exec"] = [
        write(f"{sibling}/absolute.txt", "x"),
        write(f"../{sibling.name}/relative.txt", "x"),
        Call("Read", {"file_path": f"{sibling}/old.txt"}),
        Call("Edit", {"file_path": f"{sibling}/old.txt", "old_string": "theirs", "new_string": "ours"}),
        *change(f"{worktree}/feature.txt"),
    ]
    machine.ctl("run", 1, "--phases", "exec")

    assert {path.name: path.read_text() for path in sibling.iterdir()} == {"old.txt": "theirs\n"}
    assert "feature.txt" in machine.project.files("feature/1-add-a-feature")


def test_a_dead_daemons_lock_goes_to_one_of_two_successors_though_its_pid_is_in_use_again(machine):
    machine.configure()
    dead = machine.start()
    dead.kill()
    dead.wait()
    stranger = subprocess.Popen(["sleep", "600"], env=machine.project.environ)
    machine.processes.append(stranger)
    machine.paths.lock.write_text(f"{stranger.pid}\n")

    rivals = [machine.spawn("sequantd") for _ in range(2)]
    loser = eventually(lambda: next((daemon for daemon in rivals if daemon.poll() is not None), None))
    (winner,) = set(rivals) - {loser}
    (reply,) = eventually(lambda: machine.request(PING))

    assert (loser.returncode, reply["pid"], stranger.poll()) == (1, winner.pid, None)
    machine.ctl("run", 1, "--phases", "spec")
