"""`prompt` and `logs`, through the real Claude Code."""

import json
import signal
import subprocess
import threading

import pytest

from sequantctl.demo.model import ApiError, bash, report
from tests.support.machine import PATIENCE, change, eventually, finding, verdict

TEXT = "use the existing retry helper"


def at_a_gate(machine, name="gate"):
    """A tool call that lasts until the test lets it end."""
    return bash(f"touch {machine.shared}/at-{name}; until [ -e {machine.shared}/{name} ]; do sleep 0.05; done")


def reached(machine, name="gate"):
    eventually((machine.shared / f"at-{name}").exists)


def heard(machine, phase="exec"):
    return [json.dumps(request.body["messages"]).count(TEXT) for request in machine.requests(phase)]


def test_the_agent_at_work_reads_it_with_its_next_tool_result(machine):
    machine.scenes["exec"] = [at_a_gate(machine), *change()]
    machine.ctl("enqueue", 1)
    reached(machine)

    assert "sent to exec" in machine.ctl("prompt", 1, f"{TEXT} @/etc/passwd").stdout
    (machine.shared / "gate").touch()
    machine.ctl("wait", 1)

    assert (heard(machine), machine.phases()) == ([0, 1, 1], ["spec", "exec", "qa"])
    assert "root:" not in json.dumps(machine.requests("exec")[-1].body)
    assert [event["data"]["phase"] for event in machine.events("--type", "prompt_delivered")] == ["exec"]
    transcript = machine.ctl("logs", 1, "--transcript", "exec").stdout
    headings = [line for line in transcript.splitlines()[1:] if line[:1].strip()]
    assert headings[:2] == ["standing prompt", "prompt"]
    assert headings[2:] == ["Bash", "result", "user", "Write", "result", "StructuredOutput", "result"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("read", [False, True], ids=["unread", "read"])
@pytest.mark.sweep
def test_it_is_delivered_once_across_a_restart(machine, ending, read):
    machine.scenes["exec"] = [at_a_gate(machine), at_a_gate(machine, "second"), *change()]
    daemon = machine.start()
    machine.ctl("enqueue", 1)
    reached(machine)
    machine.ctl("prompt", 1, TEXT)
    if read:
        (machine.shared / "gate").touch()
        reached(machine, "second")
    eventually(lambda: any(("Bash", TEXT)[read] in each.read_text() for each in machine.root.rglob("*.jsonl")))

    daemon.send_signal(ending)
    daemon.wait(PATIENCE)
    machine.scenes["exec"] = change()
    machine.start()
    machine.ctl("wait", 1)

    assert (heard(machine)[-1], max(heard(machine))) == (1, 1)
    assert len({request.session for request in machine.requests("exec")}) == 1
    assert len(machine.events("--type", "prompt_delivered")) == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("taken_in", [False, True], ids=["queued", "sent to the model"])
@pytest.mark.soak
def test_several_are_each_delivered_once_if_it_stops_while_the_model_is_slow(machine, ending, taken_in):
    replying, restarted = threading.Event(), threading.Event()
    texts = [f"{TEXT} {name}" for name in "ABC"]

    def exec_(request):
        if request.turn == taken_in and daemon.poll() is None:
            replying.set()
            restarted.wait(PATIENCE)  # by then the agent has ended, and so cannot read the reply
        return [at_a_gate(machine), *change()]

    machine.scenes["exec"] = exec_
    daemon = machine.start()
    machine.ctl("enqueue", 1)
    reached(machine) if taken_in else replying.wait(PATIENCE)
    for text in texts:
        machine.ctl("prompt", 1, text)
    (machine.shared / "gate").touch()
    assert replying.wait(PATIENCE)
    eventually(lambda: len(machine.events("--type", "prompt_delivered")) == len(texts) * taken_in)
    asked = len(machine.requests("exec"))

    daemon.send_signal(ending)
    daemon.wait(PATIENCE)
    assert len(machine.requests("exec")) == asked, "a turn began after the interrupt"
    machine.start()
    restarted.set()
    machine.ctl("wait", 1)

    assert [json.dumps(machine.requests("exec")[-1].body).count(text) for text in texts] == [1, 1, 1]


@pytest.mark.parametrize(
    ("kind", "then", "status"),
    [
        ("query", ApiError(400, "invalid_request_error", "No."), "ready_for_merge"),
        ("query", verdict("AC_NOT_MET", "not_met"), "ready_for_merge"),
        ("directive", "Then it is not ready.", "failed"),
    ],
)
@pytest.mark.soak
def test_a_verdict_outlasts_a_late_query_and_no_late_directive(machine, kind, then, status):
    replying, sent = threading.Event(), threading.Event()

    def qa(request):
        replying.set()
        sent.wait(PATIENCE)
        return [verdict(), then]

    machine.scenes["qa"] = qa
    machine.ctl("enqueue", 1)
    assert replying.wait(PATIENCE)
    machine.ctl("prompt", 1, TEXT, "--type", kind)
    sent.set()
    machine.ctl("wait", 1, code=int(status == "failed"))

    assert (machine.status()["status"], heard(machine, "qa")[:2]) == (status, [0, 1])


def test_one_that_comes_during_the_last_reply_is_still_acted_on(machine):
    replying, sent = threading.Event(), threading.Event()

    def exec_(request):
        if request.turn == 1:
            replying.set()
            sent.wait(PATIENCE)
        return [*change(), *change("helper.txt", subject="Use the helper")]

    machine.scenes["exec"] = exec_
    machine.ctl("enqueue", 1)
    assert replying.wait(PATIENCE)
    machine.ctl("prompt", 1, TEXT)
    sent.set()
    machine.ctl("wait", 1)

    assert heard(machine) == [0, 0, 1, 1]
    assert "helper.txt" in machine.ctl("diff", 1, "--stat").stdout
    assert machine.status()["cost_usd"] == pytest.approx(len(machine.model.requests) * 0.006)


def test_a_query_prints_the_answer_and_changes_nothing(machine):
    machine.scenes["exec"] = [at_a_gate(machine), "Only the tests are left.", *change()]
    machine.ctl("enqueue", 1)
    reached(machine)
    late = machine.ctl("prompt", 1, "Anyone there?", "--type", "query", "--wait", 1, code=124)
    assert "has not read it after 1 seconds" in late.stderr

    asking = machine.spawn("sequantctl", "prompt", 1, TEXT, "--type", "query", "--wait", 100, stdout=subprocess.PIPE)
    eventually(lambda: len(machine.status()["unread"]) == 2)
    (machine.shared / "gate").touch()

    assert (asking.communicate(timeout=PATIENCE)[0], asking.returncode) == ("Only the tests are left.\n", 0)
    machine.ctl("wait", 1)
    assert heard(machine, "qa") == [0]


def test_a_query_that_gets_no_answer_says_so(machine):
    machine.ctl("service", "start")
    machine.ctl("pause")
    machine.ctl("enqueue", 1)
    asking = machine.spawn("sequantctl", "prompt", 1, "Well?", "--type", "query", "--wait", 100, stderr=subprocess.PIPE)
    eventually(lambda: machine.status()["unread"])
    machine.ctl("resume")

    assert "finished without answering" in asking.communicate(timeout=PATIENCE)[1]
    assert asking.returncode == 1


@pytest.mark.soak
def test_logs_tells_the_story_and_ends_with_why(machine):
    machine.project.settings(checks=["! grep -H bad *.txt"])
    machine.scenes[("#1", "spec")] = lambda request: [
        report(plan="The plan.", questions=[] if TEXT in request.prompt else ["Which helper?"])
    ]
    machine.scenes["qa"] = [verdict("AC_NOT_MET", "not_met", findings=[finding("It has no test.")])]
    machine.scenes["loop"] = change("test.txt", "bad\n")
    assert "Which helper?" in machine.ctl("run", 1, "--max-iterations", 2, code=1).stdout
    (machine.root / "answer").write_text(f"{TEXT}\r\n", encoding="utf-8-sig")
    with (machine.root / "answer").open() as answer:
        assert machine.ctl("prompt", 1, "-", stdin=answer).stdout == "#1 continues with your message.\n"
    assert machine.events("--type", "prompt_sent")[0]["data"]["text"] == TEXT
    machine.ctl("wait", 1, code=1)

    runs = json.loads(machine.ctl("logs", 1, "--json").stdout)["runs"]
    steps = [(step["name"], step["outcome"]) for step in runs[1]["steps"] if step["kind"] != "wait"]
    assert steps == [
        ("you", "passed"),
        *((name, "passed") for name in ("worktree", "spec", "exec", "base checks", "checks", "base tests", "hunks")),
        *(("qa", "failed"), ("loop", "passed"), ("checks", "failed"), ("rerun", "failed")),
    ]
    assert sum(run["cost_usd"] for run in runs) == pytest.approx(machine.status()["cost_usd"])
    told, ending = machine.ctl("logs", 1).stdout.split("#1 blocked: ")
    assert all(text in told for text in ("Which helper?", TEXT, "Run 2, queued by prompt", "It has no test."))
    assert all(text in ending for text in ("Stopped after 2 iterations", "test.txt:bad", "sequantctl retry 1"))
    failed = machine.ctl("logs", 1, "--failed").stdout
    assert ("│ test.txt:bad" in failed, "The plan." in failed) == (True, False)
    assert "Choose from spec, exec, qa, loop." in machine.ctl("logs", 1, "--transcript", "x", code=2).stderr
    machine.ctl("logs", 2, code=4)
