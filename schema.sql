-- The event log, and the tables that are projected from it. `PRAGMA user_version` holds the format version.

CREATE TABLE IF NOT EXISTS events (
    seq     INTEGER PRIMARY KEY,  -- orders all events
    stream  TEXT NOT NULL,        -- the issue's ref, or 'daemon'
    version INTEGER NOT NULL,     -- 1, 2, 3, ... within the stream
    run     INTEGER,
    time    TEXT NOT NULL,        -- UTC, ISO 8601, to the millisecond
    type    TEXT NOT NULL,
    data    TEXT NOT NULL,        -- a JSON object
    UNIQUE (stream, version)
) STRICT;

CREATE TRIGGER IF NOT EXISTS events_no_update BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

CREATE TRIGGER IF NOT EXISTS events_no_delete BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- REPLACE deletes the row in its way without firing the delete trigger.
CREATE TRIGGER IF NOT EXISTS events_no_replace BEFORE INSERT ON events
WHEN EXISTS (SELECT 1 FROM events WHERE seq = NEW.seq)
  OR EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND version = NEW.version)
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- Projections. Each is written in its event's transaction, and can be dropped and rebuilt.

-- One row: the version of the projections' shape. Opening the log rebuilds them if it is not the daemon's.
CREATE TABLE IF NOT EXISTS projection_version (
    version INTEGER NOT NULL
) STRICT;

-- A row per issue, and per side run: its triage, or a run of it in a backtest.
CREATE TABLE IF NOT EXISTS status (
    ref            TEXT PRIMARY KEY,
    status         TEXT NOT NULL,
    position       INTEGER NOT NULL,  -- in the queue: the seq of its latest run_enqueued that is no reaction
    live           INTEGER NOT NULL,  -- its run is open, or a person has taken it
    started        INTEGER NOT NULL,  -- its run has had a slot
    active         INTEGER NOT NULL,  -- it has a step to perform now
    crashes        INTEGER NOT NULL,  -- of the daemon, in that step
    begun          INTEGER NOT NULL,  -- it has a worktree
    project        TEXT NOT NULL,     -- whose `slots` setting it counts against
    slots          INTEGER,           -- that setting
    slot           INTEGER NOT NULL,  -- the number that it has, or had last
    agent          TEXT NOT NULL,
    next_agents    TEXT NOT NULL,     -- JSON: that of the next phase, and then any fallback
    priority       INTEGER NOT NULL,
    ties           TEXT NOT NULL,     -- JSON: its group, and the issues that it waits for
    checkout       TEXT NOT NULL,
    resolved       TEXT,              -- when it was merged or abandoned
    needs_cleanup  INTEGER NOT NULL,  -- its pull request is closed, and its worktree has still to be dealt with
    unreviewed     INTEGER NOT NULL,  -- its pull request waits for a first review
    review_limit   INTEGER,           -- it does not start while this many of its project's do
    forge          TEXT NOT NULL,     -- JSON: what its forge calls itself and its pull requests
    label_due      INTEGER NOT NULL,  -- its status label has to be changed
    advice         TEXT NOT NULL,     -- JSON: what to do next, with issues named by their numbers
    advice_in_full TEXT NOT NULL,     -- the same with their refs, for a log that holds several repositories
    view           TEXT NOT NULL      -- the object that `sequantctl status --json` prints, once `next` is set from those
) STRICT;

CREATE INDEX IF NOT EXISTS status_live ON status (position) WHERE live;
CREATE INDEX IF NOT EXISTS status_resolved ON status (checkout, resolved) WHERE resolved IS NOT NULL;
CREATE INDEX IF NOT EXISTS status_open ON status (position, status, ref) WHERE resolved IS NULL;
CREATE INDEX IF NOT EXISTS status_unreviewed ON status (project) WHERE unreviewed;
CREATE INDEX IF NOT EXISTS status_label_due ON status (position) WHERE label_due;

-- One row: the fold of the daemon's own stream.
CREATE TABLE IF NOT EXISTS account (
    one   INTEGER PRIMARY KEY CHECK (one = 1),
    state TEXT NOT NULL  -- JSON: a pause or hold, usage windows, intakes, and the recent commands in comments
) STRICT;

-- A row per issue that is waiting.
CREATE TABLE IF NOT EXISTS waits (
    ref    TEXT PRIMARY KEY,
    reason TEXT NOT NULL,
    until  TEXT,
    detail TEXT NOT NULL,
    behind TEXT,  -- an issue that has stopped, and that this one cannot go on without
    since  TEXT
) STRICT;

-- A row per issue that is watched on the forge.
CREATE TABLE IF NOT EXISTS watches (
    ref   TEXT PRIMARY KEY,
    watch TEXT NOT NULL  -- JSON: what a poll compares the forge's answers with
) STRICT;

-- A row per attempt at a phase. NULL is unknown, as when the daemon was killed before the agent reported.
CREATE TABLE IF NOT EXISTS metrics (
    ref                TEXT NOT NULL,
    run                INTEGER NOT NULL,
    phase              TEXT NOT NULL,
    iteration          INTEGER NOT NULL,
    attempt            INTEGER NOT NULL,
    started            TEXT NOT NULL,
    ended              TEXT,
    outcome            TEXT NOT NULL,  -- running, completed, failed or interrupted
    category           TEXT,           -- of a failure
    duration           REAL,           -- seconds
    agent              TEXT NOT NULL,
    requested_model    TEXT,           -- as the user wrote it; NULL is the agent's default
    effort             TEXT,
    escalated_from     TEXT,           -- the effort that this attempt would otherwise have had
    model              TEXT,           -- the one that really ran
    input_tokens       INTEGER,
    output_tokens      INTEGER,
    cache_read_tokens  INTEGER,
    cache_write_tokens INTEGER,
    cost_usd           REAL,
    closed             TEXT,           -- when it was logged as over: `ended`, or after a crash the next start
    PRIMARY KEY (ref, run, phase, iteration, attempt)
) STRICT;

CREATE INDEX IF NOT EXISTS metrics_ended ON metrics (ended, cost_usd);

-- A row per run, except those that were imported and those of a backtest.
CREATE TABLE IF NOT EXISTS runs (
    ref           TEXT NOT NULL,
    run           INTEGER NOT NULL,
    seq           INTEGER NOT NULL,  -- of its run_enqueued
    cause         TEXT NOT NULL,
    labels        TEXT NOT NULL,     -- JSON: the issue's at the time, in lower case
    opened        TEXT NOT NULL,
    ended         TEXT,
    status        TEXT,              -- that it ended with
    category      TEXT,              -- of its error
    first_verdict TEXT,              -- the issue's first ever, if this run had it
    merges        INTEGER NOT NULL DEFAULT 0,  -- of the issue's pull request, while this was its latest run
    unedited      INTEGER NOT NULL DEFAULT 0,  -- those of the merges in which no commit was a person's
    written_by    TEXT,              -- JSON: the branch's agents at this run's first review, or else at its end
    reviewed_by   TEXT,              -- the agent of that review
    PRIMARY KEY (ref, run)
) STRICT;

CREATE INDEX IF NOT EXISTS runs_opened ON runs (opened, seq);

-- A row per stretch of a run's time.
CREATE TABLE IF NOT EXISTS spans (
    ref     TEXT NOT NULL,
    run     INTEGER NOT NULL,
    kind    TEXT NOT NULL,  -- working, queued, or a wait's reason
    started TEXT NOT NULL,
    ended   TEXT
) STRICT;

CREATE INDEX IF NOT EXISTS spans_run ON spans (ref, run);
CREATE INDEX IF NOT EXISTS spans_open ON spans (ref) WHERE ended IS NULL;

-- Not a projection: the last event that each command of daemon.notify was run for.
CREATE TABLE IF NOT EXISTS cursors (
    name TEXT PRIMARY KEY,  -- a digest, since the command may hold a secret
    seq  INTEGER NOT NULL
) STRICT;
