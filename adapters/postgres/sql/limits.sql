-- A claim under limits is a transaction of several steps, between which Go decides what has room. Its process may
-- freeze between them, so it recovers no lease: that would lock rows which settles and renewals need.

-- Waits a while for the other claims that count against the same limits. It returns whether they have ended,
-- the time, and what a claim must know of the queue. The server ends one whose process is silent for _timeout.
CREATE FUNCTION api_begin_limited(
    _queue text, _of_jobs boolean, _timeout bigint,
    OUT _locked boolean, OUT _now bigint, OUT _paused boolean, OUT _opens bigint, OUT _digest text, OUT _reopened bigint,
    OUT _has_key_lines boolean
) LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', _timeout || 'us', true);
    BEGIN
        PERFORM pg_advisory_xact_lock(claim_lock(_queue));
        IF _of_jobs THEN
            PERFORM pg_advisory_xact_lock(lock_key('limits'));
        END IF;
        _locked := true;
    EXCEPTION WHEN lock_not_available THEN
        _locked := false;
    END;
    _now := now_micros();
    _paused := is_paused(_queue);
    _opens := api_next_opening(_queue);
    _has_key_lines := has_key_lines(_queue);
    SELECT coalesce(max(digest), ''), coalesce(max(reopened), 0) INTO _digest, _reopened FROM lane_limits WHERE queue = _queue;
END $$;

CREATE FUNCTION api_next_opening(_queue text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT opens FROM lanes WHERE queue || '' = _queue ORDER BY opens LIMIT 1), {{.Never}});
END $$;

-- Returns the tasks that run under a limit, on every queue. A task of the claiming queue keeps its slot until it is
-- recovered, so that none takes the slot that is behind it in line.
CREATE FUNCTION api_slots(_claiming text) RETURNS TABLE (_queue text, _profile text, _lane bytea) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := (date_part('epoch', now()) * 1e6)::bigint; -- no later than the claim's own time
BEGIN
    RETURN QUERY SELECT queue, profile, lane FROM limit_slots s WHERE expires > _now OR queue = _claiming AND (
        SELECT t.lease = s.lease AND t.expires IS NOT NULL FROM task_states t WHERE t.seq = s.seq
    );
END $$;

CREATE FUNCTION api_usage(_scopes bytea[]) RETURNS TABLE (_scope bytea, _usage json) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT scope, usage FROM limit_usage WHERE scope = ANY (_scopes);
END $$;

CREATE FUNCTION api_save_usage(_scopes bytea[], _expiries bigint[], _usages text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO limit_usage SELECT scope, expires, usage::json
        FROM unnest(_scopes, _expiries, _usages) AS u(scope, expires, usage)
    ON CONFLICT (scope) DO UPDATE SET expires = excluded.expires, usage = excluded.usage;
END $$;

-- Locks the first tasks in line, and returns them in order. If others have locked all, it returns the number zero.
CREATE FUNCTION api_candidates(_queue text, _profiles text[], _most int) RETURNS TABLE (_seq bigint, _profile text, _lane bytea)
LANGUAGE plpgsql AS $$
DECLARE
    _rows tid[];
BEGIN
    -- It starts before any front, lest it pass over a part of what has committed since a search.
    _profiles := profiles_of(_queue, _profiles);
    _rows := lock_next(_queue, _profiles, before_fronts(_profiles), _most);
    IF cardinality(_rows) = 0 AND has_task_at(find_fronts(_queue, _profiles, 0)) THEN
        RETURN QUERY VALUES (0::bigint, '', ''::bytea);
    END IF;
    RETURN QUERY SELECT seq, profile, lane FROM task_states WHERE ctid = ANY (_rows) ORDER BY priority DESC, due, seq;
END $$;

-- Leases candidates, and gives some of them slots.
CREATE FUNCTION api_start(_queue text, _seqs bigint[], _with_slots bigint[], _token bigint, _expires bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lease_rows(_queue, ARRAY(SELECT ctid FROM task_states WHERE seq = ANY (_seqs)), _token, _expires);
    INSERT INTO limit_slots SELECT seq, lease, expires, queue, profile, lane FROM task_states WHERE seq = ANY (_with_slots);
END $$;

-- Moves tasks that the caller has locked into lanes, or back into the line if _lanes is NULL. Both count as waiting.
CREATE FUNCTION move_tasks(_queue text, _seqs bigint[], _lanes bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _sign int := CASE WHEN _lanes IS NULL THEN -1 ELSE 1 END;
BEGIN
    WITH moved AS (
        UPDATE task_states s SET state = CASE WHEN m.lane IS NULL THEN 'ready'::state ELSE 'held' END, held_in = m.lane,
            at = CASE WHEN m.lane IS NOT NULL THEN due END
        FROM unnest(_seqs, _lanes) AS m(seq, lane) WHERE s.ctid = (SELECT ctid FROM task_states WHERE seq = m.seq)
        RETURNING profile, failed
    )
    INSERT INTO task_counts (queue, profile, state, tasks, bytes)
    SELECT _queue, profile, state, n * sign, 0
    FROM (SELECT profile, count(*) AS n FROM moved WHERE failed = 0 GROUP BY profile) sums,
        (VALUES ('ready'::state, -_sign), ('held', _sign)) AS move(state, sign);
END $$;

-- Closes each of some lanes until a time, and notes under which limits.
CREATE FUNCTION close_lanes(_queue text, _lanes bytea[], _untils bigint[], _digest text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO lanes SELECT max(until), _queue, name FROM unnest(_lanes, _untils) AS l(name, until) GROUP BY name
    ON CONFLICT (queue, name) DO UPDATE SET opens = excluded.opens;
    INSERT INTO lane_limits VALUES (_queue, _digest, 0)
    ON CONFLICT (queue) DO UPDATE SET digest = '{{.MixedDigest}}' WHERE lane_limits.digest NOT IN (_digest, '{{.MixedDigest}}');
END $$;

-- Holds candidates back, each in a lane that is closed until a time.
CREATE FUNCTION api_hold(_queue text, _seqs bigint[], _lanes bytea[], _untils bigint[], _digest text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM move_tasks(_queue, _seqs, _lanes);
    PERFORM close_lanes(_queue, _lanes, _untils, _digest);
END $$;

-- Opens all of a queue's lanes, for a worker with other limits.
CREATE FUNCTION api_reopen(_queue text, _digest text, _now bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE lanes SET opens = 0 WHERE queue = _queue;
    UPDATE lane_limits SET digest = _digest, reopened = _now WHERE queue = _queue;
END $$;

CREATE FUNCTION first_in_lane(_queue text, _lane bytea, _most int) RETURNS SETOF task_states LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM task_states WHERE queue = _queue AND held_in = _lane ORDER BY -priority::bigint, due, seq LIMIT _most;
END $$;

-- Returns lanes whose time has come, each with its first task, and drops those that are empty.
CREATE FUNCTION api_due_lanes(_queue text, _most int, _now bigint) RETURNS TABLE (_name bytea, _profile text, _lane bytea)
LANGUAGE plpgsql AS $$
BEGIN
    FOREACH _name IN ARRAY ARRAY(
        SELECT name FROM lanes WHERE queue || '' = _queue AND opens <= _now ORDER BY opens LIMIT _most
    ) LOOP
        SELECT profile, lane INTO _profile, _lane FROM first_in_lane(_queue, _name, 1);
        IF NOT FOUND THEN
            SELECT l._profile, l._task_lane INTO _profile, _lane FROM key_lines_in_lane(_queue, _name, 1) l;
        END IF;
        IF FOUND THEN
            RETURN NEXT;
        ELSE
            DELETE FROM lanes WHERE queue = _queue AND name = _name;
        END IF;
    END LOOP;
END $$;

-- Puts so many tasks of each lane back in line, _most in all, and as many key lines back in the rotation.
-- It closes the lane until a time.
CREATE FUNCTION api_open_lanes(_queue text, _names bytea[], _counts int[], _untils bigint[], _most int)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _returning bigint[] := '{}';
    _seqs bigint[];
    _count int;
    _has_key_lines boolean := has_key_lines(_queue);
    _has_more boolean;
BEGIN
    FOR _i IN 1 .. cardinality(_names) LOOP
        _count := least(_counts[_i], _most - cardinality(_returning));
        _seqs := ARRAY(
            SELECT seq FROM task_states WHERE queue = _queue AND held_in = _names[_i]
            ORDER BY -priority::bigint, due, seq LIMIT _count + 1 FOR UPDATE SKIP LOCKED
        );
        _returning := _returning || _seqs[:_count];
        _has_more := cardinality(_seqs) > _count;
        IF _has_key_lines THEN
            _has_more := release_key_lines(_queue, _names[_i], _count) OR _has_more;
        END IF;
        CONTINUE WHEN _has_more AND _count < _counts[_i]; -- it stays open
        IF NOT _has_more THEN -- but for tasks that are locked
            _has_more := (SELECT count(*) FROM first_in_lane(_queue, _names[_i], _count + 1)) > cardinality(_seqs);
        END IF;
        IF NOT _has_more THEN
            DELETE FROM lanes WHERE queue = _queue AND name = _names[_i];
        ELSE
            UPDATE lanes SET opens = _untils[_i] WHERE queue = _queue AND name = _names[_i];
        END IF;
    END LOOP;
    PERFORM move_tasks(_queue, _returning, NULL);
END $$;

CREATE FUNCTION api_renew_slots(_seqs bigint[], _tokens bigint[], _lease bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE limit_slots SET expires = now_micros() + _lease WHERE seq = ANY (_seqs) AND lease = _tokens[width_bucket(seq, _seqs)];
END $$;

-- Frees slots and opens some lanes, without waiting for a claim. _wake is for a worker whose own claim waits elsewhere.
CREATE FUNCTION api_free_slots(_queue text, _seqs bigint[], _tokens bigint[], _lanes bytea[], _wake boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
BEGIN
    DELETE FROM limit_slots WHERE seq = ANY (_seqs) AND lease = _tokens[width_bucket(seq, _seqs)];
    UPDATE lanes SET opens = _now WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM lanes WHERE queue = _queue AND name = ANY (_lanes) AND opens > _now FOR UPDATE SKIP LOCKED
    ));
    IF _wake THEN
        PERFORM wake_workers(_queue);
    END IF;
END $$;
