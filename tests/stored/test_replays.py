"""Stored events lead to the status and the next step that were recorded for them. See record.py."""

import pytest

from tests.stored.replays import LOGS, read_recording, replay, streams


@pytest.mark.parametrize("log", LOGS)
def test_a_stored_log_replays_as_it_was_recorded(log):
    recording, stored = read_recording(log), streams(log)
    assert stored
    assert stored.keys() == recording.keys()
    for stream, records in stored.items():
        try:
            for recorded, replayed in zip(recording[stream], replay(records), strict=True):
                assert replayed == recorded, f"\nrecorded: {recorded}\nreplayed: {replayed}"
        except Exception as error:
            error.add_note(f"in the stream {stream} of {log}")
            raise
