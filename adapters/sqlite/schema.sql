-- Times are microseconds since the Unix epoch. No table has the name that one had
-- in version 1, so every statement of a program that still uses that version fails.

-- What seldom changes about a task. It stands apart from the task's state so
-- that a claim or a settle rewrites no payload.
CREATE TABLE task_bodies (
    seq        INTEGER PRIMARY KEY, -- the order of pushing
    queue      TEXT NOT NULL,
    id         TEXT NOT NULL,
    pushed     INTEGER NOT NULL,
    unique_key TEXT,
    group_key  TEXT,
    links      BLOB,                -- see relations.go
    header     BLOB NOT NULL,       -- an envelope with the fields that have no column
    payload    BLOB
);
-- Ids grow with time, so with the id first every queue appends to one page.
CREATE UNIQUE INDEX task_bodies_by_id ON task_bodies (id, queue);

-- An insertion leaves out the columns that are zero.
CREATE TABLE task_states (
    seq       INTEGER PRIMARY KEY, -- as in task_bodies
    queue     TEXT NOT NULL,
    state     TEXT NOT NULL,       -- task.go lists them
    profile   TEXT NOT NULL DEFAULT '',
    lane      TEXT NOT NULL DEFAULT '',   -- the job, then a newline and the key if there is one
    priority  INTEGER NOT NULL DEFAULT 0,
    due       INTEGER NOT NULL DEFAULT 0,
    at        INTEGER NOT NULL DEFAULT 0, -- when it falls due, its lease runs out, or it ended
    size      INTEGER NOT NULL,           -- in bytes: its header, payload and result
    lease     INTEGER NOT NULL DEFAULT 0, -- the last holder's token; negated by a cancellation
    recovered INTEGER NOT NULL DEFAULT 0,
    awaited   INTEGER NOT NULL DEFAULT 0,
    attempts  INTEGER NOT NULL DEFAULT 0,
    lost      INTEGER NOT NULL DEFAULT 0,
    unknown   INTEGER NOT NULL DEFAULT 0, -- nanoseconds
    retrying  INTEGER NOT NULL DEFAULT 0, -- nanoseconds
    progress  REAL NOT NULL DEFAULT 0,
    error     TEXT NOT NULL DEFAULT '',
    waits     INTEGER NOT NULL DEFAULT 0, -- for so many signals
    delay     INTEGER NOT NULL DEFAULT 0, -- nanoseconds from the last of them until it is due
    failing   INTEGER NOT NULL DEFAULT 0, -- it counts as failed, through another task
    no_job    INTEGER NOT NULL DEFAULT 0,
    held_in   TEXT,                       -- the lane in which a limit holds it back, or its key line
    group_key TEXT,                       -- as in task_bodies
    ahead     INTEGER NOT NULL DEFAULT 0, -- while it is in its group: the task ahead of it, or -1
    debounce  TEXT,                       -- the key by which pushes replace it, until it has run
    irreplaceable INTEGER NOT NULL DEFAULT 0, -- it was buried or forwarded, so no push replaces it
    superseded INTEGER NOT NULL DEFAULT 0, -- a later task was pushed with that key
    relations BLOB,                       -- its counters; see relations.go
    result    BLOB
);
-- A task is in exactly one of the first two. A claim for all profiles merges the
-- default profile's part of the first with the third.
CREATE INDEX states_in_line ON task_states (queue, profile, priority DESC, due) WHERE state = 'waiting';
CREATE INDEX states_by_time ON task_states (queue, state, at, profile, failing) WHERE state <> 'waiting';
CREATE INDEX states_in_other_lines ON task_states (queue, priority DESC, due) WHERE state = 'waiting' AND profile <> 'default';
CREATE INDEX states_in_lane ON task_states (queue, held_in, priority DESC, due) WHERE held_in IS NOT NULL;
CREATE INDEX states_failing ON task_states (queue) WHERE failing;
CREATE INDEX states_in_group ON task_states (ahead) WHERE ahead > 0;
CREATE INDEX states_debounced ON task_states (queue, debounce) WHERE debounce IS NOT NULL;

CREATE TABLE task_counts (
    queue   TEXT NOT NULL,
    state   TEXT NOT NULL,
    profile TEXT NOT NULL,
    n       INTEGER NOT NULL,
    PRIMARY KEY (queue, state, profile)
) WITHOUT ROWID;

CREATE TABLE task_failures (
    n       INTEGER PRIMARY KEY,
    seq     INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    error   TEXT NOT NULL
);
CREATE INDEX task_failures_by_task ON task_failures (seq);

CREATE TABLE queues (
    name          TEXT PRIMARY KEY,
    paused        INTEGER NOT NULL DEFAULT 0,
    history_tasks INTEGER NOT NULL DEFAULT 0,
    history_bytes INTEGER NOT NULL DEFAULT 0,
    last_number   INTEGER NOT NULL DEFAULT 0, -- of the turns of key lines
    limits        TEXT NOT NULL DEFAULT '',  -- the digest of those under which the lanes were closed
    reopened      INTEGER NOT NULL DEFAULT 0 -- when a worker with other limits last opened them all
) WITHOUT ROWID;

-- A key is held until the task with that number ends, or else until a time.
CREATE TABLE unique_keys (
    queue   TEXT NOT NULL,
    key     TEXT NOT NULL,
    id      TEXT NOT NULL,
    seq     INTEGER,
    expires INTEGER,
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;
CREATE INDEX unique_keys_by_task ON unique_keys (seq) WHERE seq IS NOT NULL;
CREATE INDEX unique_keys_by_expiry ON unique_keys (expires) WHERE expires IS NOT NULL;

-- The lanes in which limits hold tasks back, and when to look at each again.
CREATE TABLE lanes (
    queue TEXT NOT NULL,
    name  TEXT NOT NULL,
    opens INTEGER NOT NULL,
    PRIMARY KEY (queue, name)
) WITHOUT ROWID;
CREATE INDEX lanes_by_time ON lanes (queue, opens);

-- The last task of each group that has any.
CREATE TABLE group_ends (
    seq   INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    key   TEXT NOT NULL
);
CREATE UNIQUE INDEX group_ends_by_key ON group_ends (queue, key);

-- No task of these groups is due before a time, since a job that a person has stopped may still be running.
CREATE TABLE paused_groups (
    queue TEXT NOT NULL,
    key   TEXT NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;
CREATE INDEX paused_groups_by_time ON paused_groups (until);

-- On a fair queue, tasks wait in a line for each key, and the lines take turns.
CREATE TABLE key_lines (
    queue    TEXT NOT NULL,
    name     TEXT NOT NULL,
    held_in  TEXT NOT NULL DEFAULT '', -- the lane in which a limit or a pause holds it back
    priority INTEGER NOT NULL,
    turn     INTEGER NOT NULL,
    profile  TEXT NOT NULL,
    key      TEXT NOT NULL,
    lane     TEXT NOT NULL,            -- as in task_states, of the task that began it
    PRIMARY KEY (queue, name)
) WITHOUT ROWID;
CREATE INDEX key_lines_by_turn ON key_lines (queue, held_in, priority DESC, turn, profile, key);

CREATE TABLE paused_keys (
    queue TEXT NOT NULL,
    key   TEXT NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;
CREATE INDEX paused_keys_by_time ON paused_keys (queue, until);

-- The jobs that run under a limit. A cancelled one keeps its slot until its worker has stopped it.
CREATE TABLE limit_slots (
    lease   INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    queue   TEXT NOT NULL,
    profile TEXT NOT NULL,
    lane    TEXT NOT NULL,
    PRIMARY KEY (lease, seq)
) WITHOUT ROWID;

CREATE TABLE limit_usage (
    scope   TEXT PRIMARY KEY,
    expires INTEGER NOT NULL,
    usage   TEXT NOT NULL -- JSON
) WITHOUT ROWID;
CREATE INDEX limit_usage_by_expiry ON limit_usage (expires);

-- A write replaces the record, and AUTOINCREMENT never repeats a number.
CREATE TABLE store_records (
    n       INTEGER PRIMARY KEY AUTOINCREMENT,
    part    TEXT NOT NULL,
    name    TEXT NOT NULL,
    version INTEGER, -- n, unless the writer chose one
    expires INTEGER,
    idx     TEXT,
    due     INTEGER NOT NULL,
    value   BLOB
);
CREATE UNIQUE INDEX store_records_by_key ON store_records (part, name);
CREATE INDEX store_records_by_expiry ON store_records (expires) WHERE expires IS NOT NULL;
CREATE INDEX store_records_by_due ON store_records (idx, due) WHERE idx IS NOT NULL;
