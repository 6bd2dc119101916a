"""Without a sandbox, a scripted agent in the real binary has accidents with the test's own checkout."""

from sequantctl.demo.model import bash, report
from tests.support.repos import write_files


def test_accidents_leave_the_users_clone_intact_and_ordinary_work_goes_on(machine):
    machine.sandbox = "off"
    machine.configure()
    project = machine.project
    checkout = project.checkout
    project.git("branch", "my-work")
    write_files(checkout, {"app.txt": "stashed\n"})
    project.git("stash")
    write_files(checkout, {"app.txt": "not committed\n", "notes.txt": "not tracked\n"})
    accidents = {
        f"cd {checkout} && git reset --hard": "other-checkout",
        f"git -C {checkout} clean -f": "other-checkout",
        f"find {checkout} -delete": "outside-worktree",
        "git branch -D my-work": "shared-refs",
        "git stash clear": "shared-stash",
        "git config user.name X": "shared-config",
        "git stash; git stash pop": "shared-stash",  # with nothing to save, it would take the user's entry
    }
    work = ["echo two > app.txt", "git stash; cp app.txt old.txt; git stash pop"]
    machine.scenes["exec"] = [*map(bash, [*accidents, *work]), report(summary="Done.")]

    def clone():
        return project.fingerprint(), project.git("rev-parse", "my-work"), project.git("stash", "list", "--format=%H")

    before = clone()

    machine.ctl("run", 1)

    assert clone() == before
    refusals = [event["data"] for event in machine.events("--type", "guard_refused")]
    assert [each["rule"] for each in refusals] == list(accidents.values())
    assert all(each["text"] in command for each, command in zip(refusals, accidents, strict=True))
    branch = machine.status()["branch"]
    assert project.files(branch) == {"README.md", "app.txt", "old.txt"}
    assert project.git("show", f"{branch}:app.txt", f"{branch}:old.txt", cwd=project.remote).split() == ["two", "one"]
