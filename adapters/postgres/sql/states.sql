-- What a task's state means, and the changes to one task that write nothing.

CREATE FUNCTION now_micros() RETURNS bigint
RETURN (date_part('epoch', clock_timestamp()) * 1e6)::bigint;

-- The key of an advisory lock of this schema.
CREATE FUNCTION lock_key(_name text) RETURNS bigint STABLE
RETURN hashtextextended(_name, 'task_states'::regclass::oid::bigint);

-- Returns the ranges that the consecutive ones of some numbers form. Tasks that travel together mostly have such
-- numbers, and to scan an index for a range costs far less than to search it for each.
CREATE FUNCTION ranges_of(_seqs bigint[]) RETURNS TABLE (_first bigint, _last bigint)
LANGUAGE plpgsql IMMUTABLE STRICT ROWS 1 AS $$
DECLARE
    _seq bigint;
BEGIN
    _first := _seqs[1];
    FOREACH _seq IN ARRAY _seqs LOOP
        IF _seq <> _last + 1 THEN
            RETURN NEXT;
            _first := _seq;
        END IF;
        _last := _seq;
    END LOOP;
    RETURN NEXT;
END $$;

-- The lock under which a queue's fair claims, and those under limits, run one at a time.
CREATE FUNCTION claim_lock(_queue text) RETURNS bigint STABLE RETURN lock_key('claims ' || _queue);

CREATE FUNCTION has_run(_state state) RETURNS boolean IMMUTABLE RETURN _state >= 'success';
CREATE FUNCTION has_finished(_state state) RETURNS boolean IMMUTABLE RETURN _state >= 'kept';
CREATE FUNCTION has_retired(_state state) RETURNS boolean IMMUTABLE RETURN _state >= 'awaited';

CREATE FUNCTION has_failed(_state state, _failed int) RETURNS boolean IMMUTABLE
RETURN _state = 'buried' OR _failed > 0;

CREATE FUNCTION has_ended(_state state, _failed int) RETURNS boolean IMMUTABLE
RETURN has_failed(_state, _failed) OR has_finished(_state);

-- See adapters.Row.IsStuck.
CREATE FUNCTION is_stuck(_state state, _open int, _stuck_open int, _stuck_waits int) RETURNS boolean IMMUTABLE
RETURN CASE WHEN has_run(_state) THEN _open > 0 AND _stuck_open >= _open ELSE _state = 'buried' OR _stuck_waits > 0 END;

-- The state that the counters of a task that has run call for.
CREATE FUNCTION state_after_run(_open int, _failed int, _holds int, _member boolean, _awaited boolean) RETURNS state IMMUTABLE
RETURN CASE
    WHEN _open > 0 OR _failed > 0 THEN 'success'::state
    WHEN _member OR _holds > 0 THEN 'kept'
    WHEN _awaited THEN 'awaited'
    ELSE 'finished'
END;

-- The state under which a task is counted. One that is leased or in a key line counts as ready, so that
-- a claim changes no count.
CREATE FUNCTION counted(_state state, _failed int) RETURNS state IMMUTABLE
RETURN CASE
    WHEN _failed > 0 AND _state <> 'dormant' AND _state <> 'forwarded' THEN 'buried'
    WHEN _state = 'in_key_line' THEN 'ready'
    ELSE _state
END;

-- The state as the contract has it.
CREATE FUNCTION shown(_state state, _expires bigint) RETURNS state IMMUTABLE
RETURN CASE WHEN _expires IS NULL THEN _state ELSE 'running' END;

-- The status that people see.
CREATE FUNCTION status_of(_state state, _expires bigint, _failed int) RETURNS text IMMUTABLE
RETURN CASE
    WHEN has_failed(_state, _failed) THEN 'failed'
    WHEN _expires IS NOT NULL OR _state = 'running' THEN 'running'
    WHEN _state <= 'delayed' THEN 'pending'
    WHEN _state = 'success' THEN 'success'
    WHEN has_finished(_state) THEN 'finished'
    ELSE 'waiting'
END;

-- A plain task, before it has a number and a state.
CREATE FUNCTION blank_task() RETURNS task_states IMMUTABLE
RETURN json_populate_record(NULL::task_states, '{
    "due": 0, "unknown": 0, "run_bytes": 0, "progress": 0, "priority": 0, "size": 0, "attempts": 0, "lost": 0,
    "waits": 0, "open": 0, "failed": 0, "holds": 0, "tree_size": 0, "runs": 0, "last_number": 0,
    "retrying": 0, "stuck_open": 0, "stuck_waits": 0, "no_job": false, "replaceable": false, "superseded": false,
    "recovered": false, "awaited": false, "member": false, "has_key": false, "profile": "default"
}');

-- Has a task wait for whatever it has to: other tasks, its group, its due time, or a worker. Its delay
-- starts once it waits for no signal. One that has no job has then run.
CREATE FUNCTION enqueue(_t task_states, _now bigint) RETURNS task_states LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF _t.waits = 0 AND (_t.due = 0 OR _t.delay IS NOT NULL) THEN
        _t.due := greatest(_t.due, _now + coalesce(_t.delay, 0));
        _t.delay := NULL;
    END IF;
    _t.state := CASE
        WHEN _t.waits > 0 THEN 'blocked'::state
        WHEN _t.no_job THEN state_after_run(_t.open, _t.failed, _t.holds, _t.member, _t.awaited)
        WHEN _t.group_key IS NOT NULL AND _t.group_place IS DISTINCT FROM 0 THEN 'in_group'
        WHEN _t.due > _now THEN 'delayed'
        ELSE 'ready'
    END;
    _t.at := CASE WHEN _t.state <> 'ready' THEN _t.due END;
    IF has_run(_t.state) THEN
        _t.at := _now;
        _t.progress := 1;
    END IF;
    _t.expires := NULL;
    RETURN _t;
END $$;

-- Makes a task wait if its delay or its lease has run out. One that its job has completed stays leased.
CREATE FUNCTION catch_up(_t task_states, _now bigint) RETURNS task_states LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _t.state = 'delayed' AND _t.at <= _now THEN
        RETURN enqueue(_t, _now);
    END IF;
    IF _t.expires <= _now THEN
        IF NOT is_completed(_t.seq) THEN
            _t.lost := _t.lost + 1;
            _t.recovered := true;
            _t.progress := 0;
            _t.lease := NULL;
            _t.expires := NULL;
        END IF;
    END IF;
    RETURN _t;
END $$;
