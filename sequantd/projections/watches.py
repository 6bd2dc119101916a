"""Which issues GitHub may have news of."""

import msgspec
from sqlite_utils import Database

from sequantd.model import codec
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch, watch_of

DECODER = msgspec.json.Decoder(Watch, dec_hook=codec.from_text)


def write(db: Database, state: State) -> None:
    if watch := watch_of(state):
        db.execute("INSERT OR REPLACE INTO watches VALUES (?, ?)", (state.ref, codec.encode(watch).decode()))
    else:
        db.execute("DELETE FROM watches WHERE ref = ?", (state.ref,))


def read(db: Database, ref: str | None = None) -> list[Watch]:
    where, values = ("WHERE ref = ?", [ref]) if ref else ("", [])
    rows = db.execute(f"SELECT watch FROM watches JOIN status USING (ref) {where} ORDER BY position", values)
    return [DECODER.decode(text) for (text,) in rows]
