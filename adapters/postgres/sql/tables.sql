-- Times are microseconds since the Unix epoch, and durations are microseconds. Variables start
-- with an underscore, and the functions that slmq's Go code calls with "api_".
-- Every table has a primary key, without which logical replication would refuse its changes.

CREATE TYPE state AS ENUM (
    'dormant',   -- blocked, and not counted, since it may never run
    'blocked',   -- it waits for other tasks
    'in_group',  -- it waits for an earlier task of its group
    'delayed',
    'ready',     -- it is in line. It stays there while a worker has it
    'running',   -- no row has this state: it stands for a ready one under a lease
    'held',      -- by a limit
    'in_key_line', -- it waits for its key's turn, and stays there while a worker has it
    'forwarded', -- to another broker
    'buried',
    'success',   -- it has run, and has not finished
    'kept',      -- it has finished, and has not retired
    'awaited',   -- it has retired, and only its age counts against the history
    'finished'   -- it has retired
);

CREATE TYPE failure AS (attempt int, at bigint, error bytea);

-- See adapters.Signal.
CREATE TYPE signal AS ENUM (
    'unblock', 'subtract_open', 'add_failed', 'subtract_failed', 'subtract_hold', 'add_run', 'remove', 'remove_dormant',
    'add_stuck_open', 'subtract_stuck_open', 'add_stuck_wait', 'subtract_stuck_wait'
);

-- An adapters.Link, with the signal that it sends on each event, or NULL.
CREATE TYPE link AS (
    first int, last int, ran signal, finished signal, failed signal, reopened signal, abandoned signal, deleted signal,
    retired signal, stuck signal, unstuck signal, dropped signal, queue text COLLATE "C", prefix text COLLATE "C"
);

CREATE SEQUENCE task_numbers;

-- What only a debounced push changes about a task. It stands apart so that no claim or settle rewrites a payload.
CREATE TABLE task_bodies (
    seq        bigint PRIMARY KEY, -- the order of pushing
    id         text COLLATE "C" NOT NULL,
    queue      text COLLATE "C" NOT NULL,
    unique_key text,
    header     bytea NOT NULL,     -- an envelope with the fields that have no column
    payload    bytea,
    UNIQUE (id, queue)
) WITH (vacuum_truncate = false);

-- A claim and a renewal change no indexed column, and find room on the row's own page,
-- so they write to no index. Every update compares the indexed columns, and finds the first ones fastest.
CREATE TABLE task_states (
    seq         bigint PRIMARY KEY, -- as in task_bodies
    due         bigint NOT NULL,    -- zero until it is known
    state       state NOT NULL,
    priority    int NOT NULL,
    failed      int NOT NULL DEFAULT 0, -- see adapters.Counters
    size        int NOT NULL,       -- in bytes: its header, payload and result
    queue       text COLLATE "C" NOT NULL,
    profile     text COLLATE "C" NOT NULL,
    at          bigint,             -- when it falls due or ended; NULL while it is ready
    group_place bigint,             -- set while it is in its group; zero once it is the first
    pushed      bigint NOT NULL,
    lease       bigint,             -- the last holder's token; negated by a cancellation
    expires     bigint,             -- set while it is leased
    delay       bigint,             -- from the last signal that it waits for, until it is due
    unknown     bigint NOT NULL DEFAULT 0, -- nanoseconds
    retrying    bigint NOT NULL DEFAULT 0, -- nanoseconds
    run_bytes   bigint NOT NULL DEFAULT 0,
    progress    float8 NOT NULL DEFAULT 0,
    attempts    int NOT NULL DEFAULT 0,
    lost        int NOT NULL DEFAULT 0,
    waits       int NOT NULL DEFAULT 0, -- from here on, see adapters.Row and adapters.Counters
    open        int NOT NULL DEFAULT 0,
    holds       int NOT NULL DEFAULT 0,
    stuck_open  int NOT NULL DEFAULT 0,
    stuck_waits int NOT NULL DEFAULT 0,
    tree_size   int NOT NULL DEFAULT 0,
    runs        int NOT NULL DEFAULT 0,
    last_number int NOT NULL DEFAULT 0,
    recovered   boolean NOT NULL DEFAULT false,
    awaited     boolean NOT NULL,
    member      boolean NOT NULL DEFAULT false,
    no_job      boolean NOT NULL DEFAULT false,
    has_key     boolean NOT NULL DEFAULT false, -- it holds its body's unique key until it ends
    replaceable boolean NOT NULL DEFAULT false, -- a push with its debounce key replaces it
    superseded  boolean NOT NULL DEFAULT false, -- see debounce.sql
    lane        bytea NOT NULL,     -- the job, then a newline and the key if there is one
    held_in     bytea,              -- the lane in which a limit holds it back, or its key line
    group_key   text COLLATE "C",
    debounce    text COLLATE "C",
    error       bytea,
    result      bytea,
    failures    failure[],
    links       link[],
    cause_id    text,
    cause_error bytea
) WITH (fillfactor = 45, vacuum_truncate = false);

-- A task is in exactly one of the first two.
CREATE INDEX states_in_line ON task_states (queue, profile, (-priority::bigint), due, seq) WHERE state = 'ready';
CREATE INDEX states_by_time ON task_states (queue, state, at, seq) WHERE state <> 'ready';
CREATE INDEX states_in_lane ON task_states (queue, held_in, (-priority::bigint), due, seq) WHERE held_in IS NOT NULL;
CREATE INDEX states_failing ON task_states (queue) WHERE failed > 0;
CREATE INDEX states_in_group ON task_states (queue, group_key, group_place) WHERE group_place IS NOT NULL;
CREATE UNIQUE INDEX states_debounced ON task_states (queue, debounce) WHERE replaceable;
CREATE INDEX states_to_supersede ON task_states (queue, debounce)
    WHERE debounce IS NOT NULL AND NOT replaceable AND NOT superseded AND state <= 'buried';

-- Groups that may have a first task to start.
CREATE TABLE group_changes (
    n     bigint GENERATED ALWAYS AS IDENTITY,
    queue text COLLATE "C" NOT NULL,
    key   text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, n)
) WITH (vacuum_truncate = false);

-- No task of these groups is due before a time, since a job that a person has stopped may still be running.
CREATE TABLE paused_groups (
    expires bigint NOT NULL,
    queue   text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, key)
) WITH (vacuum_truncate = false);
CREATE INDEX paused_groups_by_expiry ON paused_groups (expires);

-- No row of it outlasts its transaction.
CREATE UNLOGGED TABLE group_locks (
    queue text COLLATE "C",
    key   text COLLATE "C",
    PRIMARY KEY (queue, key)
) WITH (vacuum_truncate = false);

-- Changes to the number of tasks in each state. Writers only add rows, so none waits for another.
CREATE TABLE task_counts (
    n       bigint GENERATED ALWAYS AS IDENTITY,
    tasks   bigint NOT NULL,
    bytes   bigint NOT NULL, -- they mean something only for the state "finished"
    state   state NOT NULL,
    queue   text COLLATE "C" NOT NULL,
    profile text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, n)
) WITH (vacuum_truncate = false);

-- One row for each claim, by which its tasks are found while they run.
CREATE TABLE leases (
    token     bigint NOT NULL,
    expires   bigint NOT NULL, -- none of its tasks' leases runs out sooner
    unsettled int NOT NULL,    -- no more of its tasks than this are still leased
    queue     text COLLATE "C" NOT NULL,
    seqs      bigint[] NOT NULL,
    PRIMARY KEY (queue, token)
) WITH (vacuum_truncate = false);
ALTER TABLE leases ALTER seqs SET STORAGE EXTERNAL;

-- A success that a job has committed with its own transaction, and that is yet to be applied.
CREATE TABLE completions (
    seq    bigint PRIMARY KEY,
    settle json NOT NULL
) WITH (vacuum_truncate = false);

CREATE TABLE queues (
    name   text COLLATE "C" PRIMARY KEY,
    paused boolean NOT NULL DEFAULT false
);

-- Where the function push puts the tasks of a queue, if not under the queue's own name, and which queues it refuses.
CREATE TABLE routes (
    name      text COLLATE "C" PRIMARY KEY,
    queue     text NOT NULL,
    outbox    boolean NOT NULL,
    encrypted boolean NOT NULL
);

-- A key is held until the task with that number ends, or else until it expires.
CREATE TABLE unique_keys (
    seq     bigint NOT NULL,
    expires bigint,
    queue   text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    id      text NOT NULL,
    PRIMARY KEY (queue, key)
) WITH (vacuum_truncate = false);
CREATE INDEX unique_keys_by_task ON unique_keys (seq);
CREATE INDEX unique_keys_by_expiry ON unique_keys (expires) WHERE expires IS NOT NULL;

-- The lanes in which limits hold tasks back, and when to look at each again.
CREATE TABLE lanes (
    opens bigint NOT NULL,
    queue text COLLATE "C" NOT NULL,
    name  bytea NOT NULL,
    PRIMARY KEY (queue, name)
) WITH (vacuum_truncate = false);
-- The expression keeps the planner from taking this index for a lookup by name.
CREATE INDEX lanes_by_time ON lanes ((queue || ''), opens);

CREATE TABLE lane_limits (
    queue    text COLLATE "C" PRIMARY KEY,
    digest   text NOT NULL,  -- of the limits under which the queue's lanes were closed
    reopened bigint NOT NULL -- when a worker with other limits last opened them all
);

-- Each number is followed by room for as many turns as one step gives out.
CREATE SEQUENCE turns INCREMENT {{.MostToSort}};

-- A key line is in the rotation, unless a limit holds it back in a lane, or it is closed until a time.
CREATE TABLE key_lines (
    rank      bigint NOT NULL, -- the negated priority
    turn      bigint NOT NULL,
    due       bigint NOT NULL, -- no task waits in it before this due time and number
    seq       bigint NOT NULL,
    opens     bigint,
    queue     text COLLATE "C" NOT NULL,
    profile   text COLLATE "C" NOT NULL,
    name      bytea NOT NULL,
    held_in   bytea,
    task_lane bytea,           -- that of the task which the limit refused
    PRIMARY KEY (queue, name)
) WITH (vacuum_truncate = false);
CREATE INDEX key_lines_in_turn ON key_lines ((queue || ''), profile, rank, turn) WHERE held_in IS NULL AND opens IS NULL;
CREATE INDEX key_lines_in_lane ON key_lines ((queue || ''), held_in, rank, turn) WHERE held_in IS NOT NULL;
CREATE INDEX key_lines_by_time ON key_lines ((queue || ''), opens) WHERE opens IS NOT NULL;

CREATE TABLE paused_keys (
    expires bigint NOT NULL,
    queue   text COLLATE "C" NOT NULL,
    prefix  bytea NOT NULL, -- of the names of the key's lines
    PRIMARY KEY (queue, prefix)
) WITH (vacuum_truncate = false);
CREATE INDEX paused_keys_by_expiry ON paused_keys (expires);

-- The jobs that run under a limit. A cancelled one keeps its slot until its worker has stopped it.
CREATE TABLE limit_slots (
    seq     bigint NOT NULL,
    lease   bigint NOT NULL,
    expires bigint NOT NULL,
    queue   text NOT NULL,
    profile text NOT NULL,
    lane    bytea NOT NULL,
    PRIMARY KEY (seq, lease)
) WITH (vacuum_truncate = false);

CREATE TABLE limit_usage (
    scope   bytea PRIMARY KEY,
    expires bigint NOT NULL,
    usage   json NOT NULL
) WITH (vacuum_truncate = false);
CREATE INDEX limit_usage_by_expiry ON limit_usage (expires);

CREATE SEQUENCE record_versions;

CREATE TABLE store_records (
    version bigint NOT NULL,
    expires bigint,
    due     bigint NOT NULL,
    part    bytea NOT NULL,
    name    bytea NOT NULL,
    idx     bytea,
    value   bytea,
    PRIMARY KEY (part, name)
) WITH (vacuum_truncate = false);
CREATE INDEX store_records_by_expiry ON store_records (expires) WHERE expires IS NOT NULL;
CREATE INDEX store_records_by_due ON store_records (idx, due) WHERE idx IS NOT NULL;
