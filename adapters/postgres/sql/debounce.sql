-- A debounced task is replaceable until it is claimed or leaves its group. A push that replaces it locks its row,
-- and an open transaction keeps that lock. So whatever workers do to a task that was never claimed skips locked rows.

-- Gives each task that has the debounce key of some new rows the message of the last of them, unless another
-- transaction has locked it. It leaves out rows whose ids the queue has, and returns a refusal for each that it used.
CREATE FUNCTION replace_tasks(
    _queue text, _states task_states[], _lasts int[], _ids text[], _lanes bytea[], _headers bytea[], _payloads bytea[],
    _debounces text[], _max_delays bigint[], _now bigint
) RETURNS refusal[] LANGUAGE plpgsql AS $$
DECLARE
    _refusals refusal[];
    _sooner boolean;
BEGIN
    WITH pushes AS (
        SELECT key, array_agg(i) AS positions, max(i)::int AS i FROM unnest(_debounces) WITH ORDINALITY AS d(key, i)
        WHERE key <> '' AND (SELECT seq FROM task_bodies WHERE id = _ids[i] AND queue = _queue) IS NULL GROUP BY key
    ), changes AS (
        SELECT i, positions, place, old_state, old_profile, old_due, (push).profile, (push).priority, (push).awaited,
            greatest(least((push).due, pushed + nullif(_max_delays[i], 0)), pause) AS due
        FROM pushes, LATERAL (
            SELECT ctid AS place, state AS old_state, profile AS old_profile, due AS old_due, pushed,
                _states[width_bucket(i - 1, _lasts) + 1] AS push,
                (SELECT p.expires FROM paused_groups p WHERE p.queue = _queue AND p.key = group_key AND group_place = 0) AS pause
            FROM task_states WHERE queue = _queue AND debounce = key AND replaceable FOR UPDATE SKIP LOCKED
        ) t
    ), replaced AS (
        UPDATE task_states s SET
            state = CASE WHEN s.state = 'in_group' THEN s.state WHEN c.due > _now THEN 'delayed' ELSE 'ready' END,
            at = CASE WHEN s.state = 'in_group' OR c.due > _now THEN c.due END, due = c.due, held_in = NULL,
            profile = c.profile, priority = c.priority, awaited = s.awaited OR c.awaited, lane = _lanes[i],
            size = length(_headers[i]) + coalesce(length(_payloads[i]), 0)
        FROM changes c WHERE s.ctid = c.place
        RETURNING s.seq, i, positions, old_state, old_profile, s.state, s.profile,
            s.state = 'ready' OR s.due < old_due AS sooner
    ), bodies AS (
        UPDATE task_bodies b SET header = _headers[i], payload = _payloads[i]
        FROM replaced r WHERE b.ctid = (SELECT ctid FROM task_bodies WHERE seq = r.seq)
        RETURNING id, positions
    ), counts AS ( -- they also tell an idle worker's poll
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT _queue, move.profile, counted(move.state, 0), sum(sign), 0
        FROM replaced r, LATERAL (VALUES (old_profile, old_state, -1), (r.profile, r.state, 1)) AS move(profile, state, sign)
        WHERE sooner OR r.state <> old_state OR r.profile <> old_profile
        GROUP BY move.profile, counted(move.state, 0)
    )
    SELECT ARRAY(SELECT (i, i, 'replaced', id)::refusal FROM (SELECT id, unnest(positions) AS i FROM bodies) used),
        EXISTS (SELECT FROM replaced WHERE sooner)
    INTO _refusals, _sooner;
    IF _sooner THEN
        PERFORM wake_workers(_queue);
    END IF;
    RETURN _refusals;
END $$;

-- Locks the tasks that have some debounce keys, and returns those keys. If one is claimed meanwhile it raises SQ005, since
-- only a rollback frees a lock that would hold up that task's worker. For the same reason it does not wait long for another.
CREATE FUNCTION lock_debounced(_queue text, _keys text[]) RETURNS text[] LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
    _seqs bigint[] := ARRAY(
        SELECT (SELECT seq FROM task_states WHERE queue = _queue AND debounce = key AND replaceable)
        FROM unnest(_keys) AS key
    );
    _held text[] := ARRAY(SELECT debounce FROM task_states WHERE seq = ANY (_seqs) AND replaceable FOR UPDATE);
BEGIN
    IF num_nonnulls(VARIADIC _held) < num_nonnulls(VARIADIC _seqs) THEN
        RAISE SQLSTATE 'SQ005';
    END IF;
    RETURN _held;
END $$;

-- Is add_rows for rows of which some have debounce keys, and whose groups the caller has locked. Of the rows
-- with one key, it adds the first unless a task has the key, and has the others replace that task.
CREATE FUNCTION add_debounced(
    _queue text, _seqs bigint[], _states task_states[], _lasts int[], _ids text[], _lanes bytea[], _keys text[],
    _headers bytea[], _payloads bytea[], _groups text[], _debounces text[], _max_delays bigint[], _may_wait boolean, _now bigint
) RETURNS refusal[] LANGUAGE plpgsql AS $$
DECLARE
    _wanted text[];
    _firsts int[];
    _held text[];
    _to_add bigint[];
BEGIN
    SELECT array_agg(key), array_agg(first) INTO _wanted, _firsts FROM (
        SELECT key, min(i) AS first FROM unnest(_debounces) WITH ORDINALITY AS d(key, i)
        WHERE key <> '' AND (SELECT seq FROM task_bodies WHERE id = _ids[i] AND queue = _queue) IS NULL GROUP BY key
    ) pushes;
    LOOP
        BEGIN
            _held := lock_debounced(_queue, _wanted);
            _to_add := ARRAY(
                SELECT CASE WHEN key IS NULL OR key = '' OR i IN (SELECT unnest(_firsts)) AND key NOT IN (SELECT unnest(_held))
                    THEN seq END
                FROM unnest(_seqs, _debounces) WITH ORDINALITY AS r(seq, key, i)
            );
            IF num_nonnulls(VARIADIC _to_add) > 0 THEN
                PERFORM add_rows(_to_add, _states, _lasts, _ids, _lanes, _keys, _headers, _payloads, _groups, _debounces);
            END IF;
            IF num_nonnulls(VARIADIC _to_add) = num_nonnulls(VARIADIC _seqs) THEN
                RETURN NULL;
            END IF;
            RETURN replace_tasks(_queue, _states, _lasts, _ids, _lanes, _headers, _payloads, _debounces, _max_delays, _now);
        EXCEPTION
            WHEN SQLSTATE 'SQ005' THEN
                CONTINUE;
            WHEN lock_not_available THEN
                CONTINUE WHEN _may_wait;
                RAISE;
            WHEN unique_violation THEN -- an old snapshot does not show the task that has the key
                RAISE serialization_failure USING MESSAGE = 'could not serialize access due to a concurrent debounced push';
        END;
    END LOOP;
END $$;

-- A push cannot mark the tasks that it supersedes, since it may lock nothing that a worker needs. They are marked
-- when the new task becomes the first of its group, or before a person cancels or deletes it. Until then it is
-- replaceable, which is_superseded sees.
CREATE FUNCTION supersede(_queue text, _keys text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE task_states SET superseded = true
    WHERE queue = _queue AND debounce = ANY (_keys) AND NOT replaceable AND NOT superseded AND state <= 'buried';
END $$;

CREATE FUNCTION is_superseded(_t task_states) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _t.state IS DISTINCT FROM 'buried' OR _t.debounce IS NULL THEN
        RETURN false;
    END IF;
    RETURN _t.superseded OR EXISTS (SELECT FROM task_states WHERE queue = _t.queue AND debounce = _t.debounce AND replaceable);
END $$;
