-- A task joins its group in the state in_group, with a place at the back, and advance_groups starts the first
-- of a group that has none under way. A transaction of the application starts no task: it may have an old
-- snapshot, and must lock nothing that workers need. It notes the group in group_changes, for the upkeep.

-- Starts the first task of each of some groups, unless it has started. It returns the groups
-- that have no task, and those whose first task is locked.
CREATE FUNCTION start_firsts(_queue text, _keys text[], _now bigint, OUT _empty text[], OUT _locked text[])
LANGUAGE plpgsql AS $$
DECLARE
    _in_group state := 'in_group'; -- a constant would let the planner choose an index of states
    _rows tid[];
    _waiting text[];
    _started text[];
    _debounces text[];
BEGIN
    SELECT array_agg(key) FILTER (WHERE group_place IS NULL), array_agg(key) FILTER (WHERE group_place > 0),
        array_agg(place) FILTER (WHERE group_place > 0)
    INTO _empty, _waiting, _rows
    FROM unnest(_keys) AS key LEFT JOIN LATERAL (
        SELECT ctid AS place, group_place FROM task_states
        WHERE queue = _queue AND group_key = key AND group_place IS NOT NULL ORDER BY group_place LIMIT 1
    ) first ON true;
    IF _rows IS NULL THEN
        RETURN;
    END IF;

    WITH started AS (
        UPDATE task_states SET group_place = 0, (due, state, at) = (
            SELECT d, CASE WHEN d > _now THEN 'delayed'::state ELSE 'ready' END, nullif(d, _now)
            FROM greatest(due, _now, (SELECT p.expires FROM paused_groups p WHERE p.queue = _queue AND key = group_key)) AS d
        )
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM task_states WHERE ctid = ANY (_rows) AND state = _in_group FOR UPDATE SKIP LOCKED
        )) RETURNING group_key, debounce, replaceable, profile, state, failed
    ), counts AS (
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT _queue, profile, move.state, n * sign, 0
        FROM (SELECT profile, state, count(*) AS n FROM started WHERE failed = 0 GROUP BY profile, state) sums,
            LATERAL (VALUES (_in_group, -1), (sums.state, 1)) AS move(state, sign)
    )
    SELECT ARRAY(SELECT group_key FROM started), (SELECT array_agg(debounce) FROM started WHERE replaceable)
    INTO _started, _debounces;
    IF _debounces IS NOT NULL THEN
        PERFORM supersede(_queue, _debounces);
    END IF;
    IF cardinality(_started) > 0 THEN
        PERFORM wake_workers(_queue);
    END IF;
    IF cardinality(_started) < cardinality(_waiting) THEN
        _locked := ARRAY(SELECT unnest(_waiting) EXCEPT SELECT unnest(_started));
    END IF;
END $$;

-- Returns until when a group is paused, or NULL.
CREATE FUNCTION group_pause(_queue text, _key text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT expires FROM paused_groups WHERE queue = _queue AND key = _key);
END $$;

-- Leaves some groups to the upkeep.
CREATE FUNCTION note_groups(_queue text, _keys text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO group_changes (queue, key) SELECT _queue, unnest(_keys);
    PERFORM wake_workers(_queue);
END $$;

-- Starts tasks in groups that tasks have joined or, if _vacated, that their first tasks have left.
-- It never waits for a transaction of the application.
--
-- Until this transaction commits, others still see a first task that has left, and start none. So it takes no
-- lock to start the next. Any other conclusion is drawn under the queue's lock, which lasts until the commit.
-- Or else two transactions could each start a task, or one find a group empty while another adds to it.
CREATE FUNCTION advance_groups(_queue text, _keys text[], _vacated boolean, _now bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _vacated THEN
        SELECT _empty || _locked INTO _keys FROM start_firsts(_queue, _keys, _now);
    END IF;
    IF _keys IS NOT NULL AND pg_try_advisory_xact_lock(lock_key('groups ' || _queue)) THEN
        SELECT _locked INTO _keys FROM start_firsts(_queue, _keys, _now);
    END IF;
    IF _keys IS NOT NULL THEN
        PERFORM note_groups(_queue, _keys);
    END IF;
END $$;

-- Advances the groups that new tasks have joined, or with _later leaves that to the upkeep.
CREATE FUNCTION join_groups(_groups group_locks[], _later boolean, _now bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _later THEN
        PERFORM note_groups(queue, array_agg(key)) FROM unnest(_groups) GROUP BY queue;
    ELSE
        PERFORM advance_groups(queue, array_agg(key), false, _now) FROM unnest(_groups) GROUP BY queue;
    END IF;
END $$;

CREATE FUNCTION apply_group_changes(_changes group_change[], _now bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO paused_groups SELECT max(lease_end), queue, key FROM unnest(_changes) WHERE lease_end > _now GROUP BY queue, key
    ON CONFLICT (queue, key) DO UPDATE SET expires = excluded.expires;
    PERFORM advance_groups(queue, array_agg(key), vacated, _now)
    FROM (SELECT queue, key, bool_or(vacated) AS vacated FROM unnest(_changes) GROUP BY queue, key) merged
    GROUP BY queue, vacated;
END $$;

-- Advances up to _most of the groups that were left to the upkeep. It returns how long it is until that is
-- worth doing again, or NULL.
CREATE FUNCTION advance_noted_groups(_queue text, _most int, _now bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _retry constant bigint := 50000;
    _keys text[];
    _taken int;
    _left int;
BEGIN
    IF NOT pg_try_advisory_xact_lock(lock_key('groups ' || _queue)) THEN
        RETURN _retry;
    END IF;
    WITH taken AS (
        DELETE FROM group_changes
        WHERE ctid = ANY (ARRAY(SELECT ctid FROM group_changes WHERE queue = _queue ORDER BY n LIMIT _most))
        RETURNING key
    )
    SELECT array_agg(DISTINCT key), count(*) INTO _keys, _taken FROM taken;
    SELECT _locked INTO _keys FROM start_firsts(_queue, _keys, _now);
    INSERT INTO group_changes (queue, key) SELECT _queue, unnest(_keys);
    _left := coalesce(cardinality(_keys), 0);
    RETURN CASE WHEN _taken = _most AND _left < _taken THEN 0 WHEN _left > 0 THEN _retry END;
END $$;

-- Tells whether a task is the first of its group, and waits for the upkeep to notice.
CREATE FUNCTION is_next_in_group(_t task_states) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _t.state IS DISTINCT FROM 'in_group' THEN
        RETURN false;
    END IF;
    RETURN _t.seq = (
        SELECT seq FROM task_states WHERE queue = _t.queue AND group_key = _t.group_key AND group_place IS NOT NULL
        ORDER BY group_place LIMIT 1
    );
END $$;

-- Returns a task as it is read: as if the upkeep had advanced its group.
CREATE FUNCTION as_if_advanced(_t task_states, _now bigint) RETURNS task_states LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT is_next_in_group(_t) THEN
        RETURN _t;
    END IF;
    _t.group_place := 0;
    _t.due := greatest(_t.due, group_pause(_t.queue, _t.group_key));
    RETURN enqueue(_t, _now);
END $$;

-- Returns the tasks that are due, and that the upkeep is yet to find the first of their groups.
CREATE FUNCTION due_in_noted_groups(_queue text, _now bigint) RETURNS SETOF task_states LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT first.* FROM (SELECT DISTINCT key FROM group_changes WHERE queue = _queue) noted, LATERAL (
        SELECT * FROM task_states WHERE queue = _queue AND group_key = noted.key AND group_place IS NOT NULL
        ORDER BY group_place LIMIT 1
    ) first WHERE group_place > 0 AND greatest(due, group_pause(_queue, noted.key)) <= _now AND failed = 0;
END $$;
