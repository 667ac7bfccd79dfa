-- An adapters.Update. What is NULL stays as it is.
CREATE TYPE row_update AS (
    id text, from_states state[], status text, key_queue text, key text, key_id text, delete boolean, free_key text,
    to_state state, delay bigint, priority int, profile text, await boolean, attempts int, lost int, unknown bigint,
    retrying bigint, error bytea, failures failure[], result bytea, growth json
);

-- Makes the changes of an update that touch nothing but the task's own row.
CREATE FUNCTION edit(_t task_states, _u row_update, _now bigint) RETURNS task_states LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    _t.awaited := _t.awaited OR _u.await;
    _t.error := coalesce(_u.error, _t.error);
    _t.failures := coalesce(_u.failures, _t.failures);
    _t.priority := coalesce(_u.priority, _t.priority);
    _t.profile := coalesce(_u.profile, _t.profile);
    IF _u.attempts IS NOT NULL THEN
        _t.attempts := _u.attempts;
        _t.lost := _u.lost;
        _t.unknown := _u.unknown;
        _t.retrying := _u.retrying;
        _t.recovered := false;
    END IF;
    IF _u.delay IS NOT NULL THEN
        _t.due := CASE WHEN _t.waits > 0 THEN 0 ELSE _now + _u.delay END;
        _t.delay := CASE WHEN _t.waits > 0 THEN _u.delay END;
    END IF;

    IF _t.expires IS NOT NULL AND _u.to_state IS NOT NULL THEN
        _t.lease := CASE WHEN _u.to_state = 'buried' THEN -_t.lease END;
        _t.expires := NULL;
    END IF;
    IF _u.to_state = 'ready' THEN
        _t.progress := 0;
        RETURN enqueue(_t, _now);
    ELSIF _u.to_state IS NOT NULL THEN
        _t.state := _u.to_state;
        _t.at := _now;
    ELSIF _t.state IN ('in_group', 'delayed', 'ready', 'held', 'in_key_line') AND _t.expires IS NULL THEN
        RETURN enqueue(_t, _now); -- a task that was held may belong in another lane by now
    END IF;
    RETURN _t;
END $$;

-- Tells whether a task has the state and the status that an update expects.
CREATE FUNCTION is_expected(_t task_states, _u row_update) RETURNS boolean IMMUTABLE
RETURN coalesce(shown(_t.state, _t.expires) = ANY (_u.from_states), true)
    AND coalesce(status_of(_t.state, _t.expires, _t.failed) = _u.status, true);

-- Returns a row for each update that it refuses: missing, wrong_status, or duplicate with the key's holder.
-- It gives up on a lock well before the server looks for a deadlock, so that a worker never has to.
CREATE FUNCTION api_update(_queue text, _json json) RETURNS TABLE (_position int, _reason text, _holder text)
LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
    _now bigint := now_micros();
    _u row_update;
    _old task_states;
    _t task_states;
    _notices notice[];
    _deleted bigint[] := '{}';
BEGIN
    _position := 0;
    FOR _u IN SELECT * FROM json_populate_recordset(NULL::row_update, _json) LOOP
        _position := _position + 1;
        _old := lock_task(_queue, _u.id);
        _t := complete_or_catch_up(_old, _now);
        IF has_run(_t.state) AND NOT has_run(_old.state) THEN -- its job had completed it
            PERFORM propagate(save(ARRAY[_old], ARRAY[_t], _now), _now);
            _old := lock_task(_queue, _u.id);
            _t := _old;
        END IF;

        IF _t.state = 'buried' AND _t.debounce IS NOT NULL AND _u.to_state = 'ready' THEN -- a push may be under way
            PERFORM try_groups(ARRAY[(_queue, _t.group_key)::group_locks], true);
        END IF;

        _holder := NULL;
        _reason := CASE
            WHEN _t.seq IS NULL OR _t.seq = ANY (_deleted) THEN 'missing'
            WHEN NOT is_expected(_t, _u) AND NOT is_expected(as_if_advanced(_t, _now), _u) THEN 'wrong_status'
            WHEN _u.to_state = 'ready' AND is_superseded(_t) THEN 'wrong_status'
        END;
        IF _reason IS NULL AND _u.key IS NOT NULL THEN
            -- A free key is taken for no task and no time. Others wait for that row until the commit, even once it is deleted.
            _holder := (take_keys(_u.key_queue, ARRAY[_u.key], ARRAY[_u.key_id], '{0}', ARRAY[_now], _now))[1].id;
            _reason := CASE WHEN _holder <> _u.key_id THEN 'duplicate' END;
        END IF;
        IF _reason IS NULL AND _t.replaceable AND (_u.delete OR _u.to_state IS NOT NULL) THEN
            PERFORM supersede(_queue, ARRAY[_t.debounce]);
        END IF;
        IF _reason IS NOT NULL THEN
            RETURN NEXT;
        ELSIF _u.delete THEN
            _deleted := _deleted || _t.seq;
            IF _u.free_key IS NOT NULL THEN
                DELETE FROM unique_keys WHERE queue = _queue AND key = _u.free_key AND id = _u.id;
            END IF;
        ELSE
            IF _u.delay IS NOT NULL AND (_t.group_place = 0 OR is_next_in_group(_t)) THEN
                DELETE FROM paused_groups WHERE queue = _queue AND key = _t.group_key;
            END IF;
            _t := edit(_t, _u, _now);
            IF _u.to_state = 'success' THEN
                _t := succeed(_t, _u.result, _u.growth, _now);
            END IF;
            _notices := _notices || save(ARRAY[_old], ARRAY[_t], _now);
        END IF;
        IF _u.key IS NOT NULL THEN -- the top takes its key before the next update asks for it
            PERFORM propagate(_notices, _now);
            _notices := NULL;
            DELETE FROM unique_keys WHERE queue = _u.key_queue AND key = _u.key AND seq = 0;
        END IF;
    END LOOP;
    PERFORM propagate(_notices || remove(lock_rows(_deleted), NULL), _now);
END $$;

CREATE FUNCTION api_reserve(_queue text, _ids text[], _counts int[]) RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE
    _seqs bigint[] := seqs_of(_queue, _ids);
    _last int;
BEGIN
    PERFORM lock_rows(_seqs);
    FOR _i IN 1 .. cardinality(_ids) LOOP
        UPDATE task_states SET last_number = last_number + _counts[_i] WHERE seq = _seqs[_i] RETURNING last_number INTO _last;
        RETURN NEXT coalesce(_last, 0);
    END LOOP;
END $$;
