"""Which lines of a job's log loop is given."""

import tracemalloc

import pytest
import trio

from sequantd.forge.hosted.ci_log import LOG_CHARACTERS, LogExcerpt

NOISE = [f"INFO request {number} was served from the cache" for number in range(400)]
EXIT = "##[error]Process completed with exit code 1."
CLEAN_UP = ["Post job cleanup.", "[command]/usr/bin/git version", "##[error]The cache could not be saved"]
# What each tool prints. The last line is what an agent needs most.
FAILURES = {
    "pytest": ["===== FAILURES =====", "_____ test_total _____", "E       assert 3 == 4"],
    "unittest": ["FAIL: test_total (cart.Tests)", "AssertionError: 3 != 4"],
    "jest": ["FAIL src/cart.test.js", "  \x1b[31m● cart \u203a adds up\x1b[0m", "    Expected: 4"],
    "turbo": ["web:test:   ● cart adds up", "web:test:     Expected: 4"],
    "go test": ["--- FAIL: TestTotal (0.00s)", "    cart_test.go:9: got 3, want 4"],
    "go build": ["# example/cart", "./cart.go:7:2: undefined: total"],
    "cargo test": ["---- cart::total stdout ----", "thread 'cart::total' panicked at src/cart.rs:9:5:", "  left: 3"],
    "cargo build": ["error[E0425]: cannot find value `total`", " --> src/cart.rs:7:2"],
    "tsc": ["src/cart.ts(7,2): error TS2304: Cannot find name 'total'."],
    "eslint": ["/w/src/cart.js", "  7:2  error  'total' is not defined  no-undef"],
    "mypy": ['cart.py:7: error: Name "total" is not defined'],
    "an annotation": ["##[error]The total is wrong", "It should be 4"],
}


def step(command, *printed):
    return [f"##[group]Run {command}", f"\x1b[36;1m{command}\x1b[0m", "shell: /usr/bin/bash", "##[endgroup]", *printed]


def log_of(lines):
    return "".join(f"2026-01-05T09:30:01.1234567Z {line}\r\n" for line in lines).encode()


async def excerpt(*lines, piece=10**9):
    reader, log = LogExcerpt(), log_of(lines)
    for start in range(0, len(log), piece):
        await reader.read(log[start : start + piece])
    text = reader.finish()
    assert len(text) < 1.5 * LOG_CHARACTERS
    return text


async def test_a_short_step_is_shown_whole_however_the_log_arrives():
    lines = [*step("setup", "done"), *step("make test", "é went wrong", EXIT), *step("upload", "sent"), *CLEAN_UP]
    for piece in (1, 7, 10**9):
        assert await excerpt(*lines, piece=piece) == f"##[group]Run make test\né went wrong\n{EXIT}"


@pytest.mark.parametrize("tool", FAILURES)
async def test_an_early_failure_is_found_among_noise_and_before_a_later_error(tool):
    tests = step("make test", "Error: one that a test expects", *NOISE, *FAILURES[tool], *NOISE, "1 failed", EXIT)
    text = await excerpt(*tests, *step("upload", *NOISE, "##[error]No report was found"), *CLEAN_UP)

    wanted = ["Run make test", FAILURES[tool][-1], "1 failed", "Run upload", "No report was found"]
    assert sorted(wanted, key=text.index) == wanted
    assert ("[…]" in text, "cache could not" in text, "\x1b" in text, "2026-" in text) == (True, False, False, False)


async def test_an_unknown_tools_first_error_is_found():
    assert "KeyError: 'total'" in await excerpt(*step("./check", *NOISE, "KeyError: 'total'", *NOISE, EXIT))


async def test_eslints_file_is_named_above_many_warnings():
    warnings = ["  1:1  warning  Unexpected console statement  no-console"] * 50
    file, error = FAILURES["eslint"]
    assert file in await excerpt(*step("eslint", file, *warnings, error, *NOISE, EXIT))


async def test_of_many_failed_steps_the_first_and_the_last_are_shown():
    long = ["x" * 5000] * 6
    steps = (step(f"check {n}", *long, f"--- FAIL: Test{n}", *long, EXIT) for n in range(9))
    text = await excerpt(*(line for each in steps for line in each))
    assert [n for n in range(9) if f"FAIL: Test{n}" in text] == [0, 1, 2, 8]
    assert (text.count(EXIT), text.partition("\n")[0]) == (4, "Failed steps that are left out: 5.")


async def test_a_step_that_passed_is_shown_only_if_no_other_names_a_failure():
    passed = step("pytest || true", *FAILURES["pytest"], *NOISE)
    assert "3 == 4" in await excerpt(*passed, *step("exit 1", EXIT))
    assert "3 == 4" not in await excerpt(*passed, *step("tsc", *FAILURES["tsc"], EXIT))


async def test_a_scripts_own_groups_are_part_of_its_step():
    groups = ["##[group]Run unit tests", *FAILURES["go test"], "##[endgroup]", "##[group]Run lint", *FAILURES["tsc"]]
    text = await excerpt(*step("./ci", *groups, *NOISE, EXIT))
    assert all(each in text for each in ("Run ./ci", "want 4", "TS2304"))


async def test_the_clean_up_counts_only_if_nothing_else_failed():
    assert (await excerpt(*step("make", "fine"), *CLEAN_UP)).endswith("could not be saved")
    assert (await excerpt(*step("make", *NOISE, "stuck here"), *CLEAN_UP[:2])).endswith("stuck here")
    assert await excerpt() == ""


async def test_a_large_log_takes_little_memory_and_lets_other_tasks_run():
    turns = 0

    async def count_turns():
        nonlocal turns
        while True:
            turns += 1
            await trio.lowlevel.checkpoint()

    log = log_of(step("make", *FAILURES["pytest"], *NOISE * 20, "x" * 5_000_000, EXIT))
    reader = LogExcerpt()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(count_turns)
        tracemalloc.start()
        await reader.read(log)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        nursery.cancel_scope.cancel()
    assert ("3 == 4" in reader.finish(), peak < 1_000_000, turns > 100) == (True, True, True)
