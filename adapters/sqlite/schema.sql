-- Times are microseconds since the Unix epoch.

-- What never changes about a task. It stands apart from the task's state so
-- that a claim or a settle rewrites no payload.
CREATE TABLE bodies (
    seq     INTEGER PRIMARY KEY, -- the order of pushing
    queue   TEXT NOT NULL,
    id      TEXT NOT NULL,
    pushed  INTEGER NOT NULL,
    header  BLOB NOT NULL,       -- an envelope with the fields that have no column
    payload BLOB
);
-- Ids grow with time, so with the id first every queue appends to one page.
CREATE UNIQUE INDEX bodies_by_id ON bodies (id, queue);

CREATE TABLE tasks (
    seq       INTEGER PRIMARY KEY, -- as in bodies
    queue     TEXT NOT NULL,
    state     TEXT NOT NULL,       -- pending, waiting, running, finished, kept or failed
    profile   TEXT NOT NULL,
    lane      TEXT NOT NULL,       -- the job, then a newline and the key if there is one
    priority  INTEGER NOT NULL,
    due       INTEGER NOT NULL,
    at        INTEGER NOT NULL,    -- when it falls due, its lease runs out, or it ended
    lease     INTEGER NOT NULL DEFAULT 0, -- the last holder's token; negated by a cancellation
    recovered INTEGER NOT NULL DEFAULT 0,
    awaited   INTEGER NOT NULL DEFAULT 0,
    attempts  INTEGER NOT NULL DEFAULT 0,
    lost      INTEGER NOT NULL DEFAULT 0,
    unknown   INTEGER NOT NULL DEFAULT 0, -- nanoseconds
    progress  REAL NOT NULL DEFAULT 0,
    error     TEXT NOT NULL DEFAULT '',
    result    BLOB
);
-- A task is in exactly one of these two.
CREATE INDEX tasks_in_line ON tasks (queue, profile, lane, priority DESC, due) WHERE state = 'waiting';
CREATE INDEX tasks_by_time ON tasks (queue, state, at, profile) WHERE state <> 'waiting';

-- The first waiting task of each lane. A claim merges the best few lanes, and
-- never looks at the others or into one that is held back.
CREATE TABLE heads (
    queue    TEXT NOT NULL,
    profile  TEXT NOT NULL,
    lane     TEXT NOT NULL,
    priority INTEGER NOT NULL,
    due      INTEGER NOT NULL,
    seq      INTEGER NOT NULL,
    PRIMARY KEY (queue, profile, lane)
) WITHOUT ROWID;
CREATE INDEX heads_in_line ON heads (queue, profile, priority DESC, due, seq);

CREATE TABLE counts (
    queue   TEXT NOT NULL,
    state   TEXT NOT NULL,
    profile TEXT NOT NULL,
    n       INTEGER NOT NULL,
    PRIMARY KEY (queue, state, profile)
) WITHOUT ROWID;

CREATE TABLE failures (
    n       INTEGER PRIMARY KEY,
    seq     INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    error   TEXT NOT NULL
);
CREATE INDEX failures_by_task ON failures (seq);

CREATE TABLE pauses (queue TEXT PRIMARY KEY) WITHOUT ROWID;

-- The store. A write replaces the row, and AUTOINCREMENT never repeats a number.
CREATE TABLE records (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    part    TEXT NOT NULL,
    name    TEXT NOT NULL,
    expires INTEGER,
    idx     TEXT,
    due     INTEGER NOT NULL,
    value   BLOB
);
CREATE UNIQUE INDEX records_by_key ON records (part, name);
CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;
CREATE INDEX records_by_due ON records (idx, due) WHERE idx IS NOT NULL;
CREATE INDEX records_in_order ON records (idx, part, name) WHERE due = -1; -- indexes that go by key
