CREATE FUNCTION earliest(_queue text, _state state) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT at FROM task_states WHERE state <> 'ready' AND queue = _queue AND state = _state ORDER BY at LIMIT 1);
END $$;

CREATE FUNCTION next_delay_end(_queue text, _after bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT at FROM task_states WHERE state = 'delayed' AND queue = _queue AND at > _after ORDER BY at LIMIT 1);
END $$;

-- Puts tasks in line whose delays have run out. None did before _from. It returns when to do that again.
CREATE FUNCTION promote(_queue text, _from bigint, _most int, _now bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _promoted int;
BEGIN
    WITH promoted AS (
        UPDATE task_states SET state = 'ready', at = NULL WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM task_states WHERE state = 'delayed' AND queue = _queue AND at BETWEEN _from AND _now
            ORDER BY at LIMIT _most FOR UPDATE SKIP LOCKED
        )) RETURNING profile, failed
    ), counts AS (
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT _queue, profile, state, n * sign, 0
        FROM (SELECT profile, count(*) AS n FROM promoted WHERE failed = 0 GROUP BY profile) sums,
            (VALUES ('delayed'::state, -1), ('ready', 1)) AS move(state, sign)
    )
    SELECT count(*) INTO _promoted FROM promoted;
    IF _promoted > 0 THEN
        RETURN _now;
    END IF;
    RETURN least(_now + 200000, next_delay_end(_queue, _now)); -- those that are due are locked
END $$;

-- Ends the leases of tasks that the caller has locked.
CREATE FUNCTION end_leases(_olds task_states[], _now bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _news task_states[];
    _t task_states;
BEGIN
    FOREACH _t IN ARRAY _olds LOOP
        _news := _news || complete_or_catch_up(_t, _now);
    END LOOP;
    PERFORM propagate(save(_olds, _news, _now), _now);
END $$;

-- Is end_leases for tasks that have completions, whose signals lock rows of their trees. It does nothing rather than wait
-- for those: the caller may have locked other trees, and renewals wait for its commit.
CREATE FUNCTION try_completions(_olds task_states[], _now bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
BEGIN
    PERFORM end_leases(_olds, _now);
EXCEPTION WHEN lock_not_available THEN
    NULL;
END $$;

-- Takes back the tasks whose leases have run out.
CREATE FUNCTION recover(_queue text, _most int, _now bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _l leases;
    _olds task_states[];
    _completed task_states[];
BEGIN
    FOR _l IN SELECT * FROM leases WHERE queue = _queue AND expires <= _now LIMIT _most FOR UPDATE SKIP LOCKED LOOP
        _olds := ARRAY(SELECT t FROM task_states t WHERE seq = ANY (_l.seqs) AND lease = _l.token AND expires <= _now
            FOR UPDATE SKIP LOCKED);
        _completed := ARRAY(SELECT t FROM unnest(_olds) t WHERE is_completed(t.seq));
        PERFORM end_leases(ARRAY(SELECT t FROM unnest(_olds) t WHERE NOT is_completed(t.seq)), _now);
        IF cardinality(_completed) > 0 THEN
            PERFORM try_completions(_completed, _now);
        END IF;

        SELECT min(expires) INTO _l.expires FROM task_states WHERE seq = ANY (_l.seqs) AND lease = _l.token;
        IF _l.expires IS NULL THEN
            DELETE FROM leases WHERE queue = _queue AND token = _l.token;
        ELSE -- a task that is locked is looked at again shortly
            UPDATE leases SET expires = CASE WHEN _l.expires > _now THEN _l.expires ELSE _now + 200000 END
            WHERE queue = _queue AND token = _l.token;
        END IF;
        _most := _most - cardinality(_olds);
        EXIT WHEN _most <= 0;
    END LOOP;
END $$;

-- Deletes the oldest retired tasks in a state: those that ended by the cutoff, and as many as it takes to
-- shed so many tasks and bytes. A tree counts as one task, and goes whole. It does nothing rather than wait for
-- a row: it locks trees in no order, and the caller's settles wait for its commit.
CREATE FUNCTION trim_state(
    _queue text, _state state, _from bigint, _cutoff bigint, _tasks bigint, _bytes bigint, _most int, _now bigint
) RETURNS void LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
    _t record;
    _rows tid[];
BEGIN
    FOR _t IN
        SELECT ctid AS place, at, size + run_bytes AS bytes, tree_size FROM task_states
        WHERE state <> 'ready' AND queue = _queue AND state = _state AND at >= _from ORDER BY at, seq
    LOOP
        EXIT WHEN _most <= 0 OR _t.at > _cutoff AND _tasks <= 0 AND _bytes <= 0;
        _rows := _rows || _t.place;
        _tasks := _tasks - 1;
        _bytes := _bytes - _t.bytes;
        _most := _most - 1 - _t.tree_size;
    END LOOP;
    PERFORM propagate(remove(_rows, _state), _now);
EXCEPTION WHEN lock_not_available THEN
    NULL;
END $$;

-- Ends delays and leases that have run out and advances groups, for _most tasks of each kind. It returns how long it
-- is until a timer runs out, whether limits hold tasks back, and how long it took to find out what there is to do.
CREATE FUNCTION api_upkeep(_queue text, _most int, OUT _next bigint, OUT _has_lanes boolean, OUT _search bigint)
LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _delay_end bigint := earliest(_queue, 'delayed');
    _lease_end bigint;
    _has_noted_groups boolean;
BEGIN
    SELECT (SELECT min(expires) FROM leases WHERE queue = _queue), EXISTS (SELECT FROM lanes WHERE queue = _queue),
        EXISTS (SELECT FROM group_changes WHERE queue = _queue)
    INTO _lease_end, _has_lanes, _has_noted_groups;
    _search := now_micros() - _now;

    IF _delay_end <= _now THEN
        _delay_end := promote(_queue, _delay_end, _most, _now);
    END IF;
    IF _has_noted_groups THEN
        _next := advance_noted_groups(_queue, _most, _now);
        _delay_end := least(_delay_end, next_delay_end(_queue, _now));
    END IF;
    _next := least(_next, least(_delay_end, _lease_end, _now + 3600000000) - _now);
    IF _lease_end <= _now THEN
        PERFORM recover(_queue, _most, _now);
    END IF;
END $$;

-- Drops up to _most tasks of each kind from a queue's history, and folds its counts, unless another transaction
-- is doing so. It returns how long it took to find out what there is to do.
CREATE FUNCTION api_trim(
    _queue text, _most int, _count bigint, _bytes bigint, _age bigint, _awaited_age bigint, OUT _search bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _trims boolean := pg_try_advisory_xact_lock(lock_key('history ' || _queue));
    _oldest bigint := earliest(_queue, 'finished');
    _oldest_awaited bigint := earliest(_queue, 'awaited');
    _changes bigint;
    _history_tasks bigint;
    _history_bytes bigint;
BEGIN
    SELECT count(*), sum(tasks) FILTER (WHERE state = 'finished'), sum(bytes) FILTER (WHERE state = 'finished')
    INTO _changes, _history_tasks, _history_bytes FROM task_counts WHERE queue = _queue;
    _search := now_micros() - _now;
    IF NOT _trims THEN
        RETURN;
    END IF;
    -- Trimming a little more than is needed spares most calls the work.
    _count := CASE WHEN _history_tasks > _count THEN _history_tasks - _count + _count / 64 ELSE 0 END;
    _bytes := CASE WHEN _history_bytes > _bytes AND _bytes > 0 THEN _history_bytes - _bytes + _bytes / 64 ELSE 0 END;
    IF _count > 0 OR _bytes > 0 OR _oldest <= _now - _age THEN
        PERFORM trim_state(_queue, 'finished', _oldest, _now - _age, _count, _bytes, _most, _now);
    END IF;
    IF _oldest_awaited <= _now - _awaited_age THEN
        PERFORM trim_state(_queue, 'awaited', _oldest_awaited, _now - _awaited_age, 0, 0, _most, _now);
    END IF;
    IF _changes > 64 THEN
        PERFORM fold_counts(_queue);
    END IF;
END $$;

-- Deletes up to _most of each kind of thing that has expired, and folds the counts of the queues that
-- no worker looks after. It tells whether there may be more.
CREATE FUNCTION api_sweep(_most int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _table text;
    _deleted int;
    _more boolean := false;
BEGIN
    FOREACH _table IN ARRAY '{store_records, unique_keys, limit_usage, limit_slots, paused_keys, paused_groups}'::text[] LOOP
        EXECUTE format('DELETE FROM %1$I WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1$I WHERE expires <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED))', _table)
        USING _now, _most;
        GET DIAGNOSTICS _deleted = ROW_COUNT;
        _more := _more OR _deleted = _most;
    END LOOP;
    PERFORM fold_counts(queue) FROM (SELECT queue FROM task_counts GROUP BY queue HAVING count(*) > 1000 OFFSET 0) busy
    WHERE pg_try_advisory_xact_lock(lock_key('history ' || queue));
    RETURN _more;
END $$;
