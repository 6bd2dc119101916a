import json
import sqlite3
from contextlib import closing
from datetime import timedelta

from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.quota import Quota
from tests.support.streams import NOW


def test_a_log_from_before_providers_keeps_its_hold_and_its_limit(tmp_path):
    path = tmp_path / "events.db"
    hold = Failure("auth", "Signed out.")
    wake_at = NOW + timedelta(hours=1)
    with closing(Log(path, lambda: NOW, Secrets({}))) as log:
        log.append(DAEMON, ev.QueueHeld(hold), ev.UsageLimitReached("five_hour", wake_at, wake_at))
    old_shape = codec.to_builtins({"paused": False, "hold": hold, "wake_at": wake_at, "windows": [], "intakes": []})
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE account SET state = ?", [json.dumps(old_shape)])
        db.execute("DROP TABLE projection_version")

    with closing(Log(path, lambda: NOW, Secrets({}))) as log:
        assert log.daemon_state.quotas == {"anthropic": Quota(hold, wake_at)}
