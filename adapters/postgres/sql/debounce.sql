-- A task keeps its debounce key until it is claimed or leaves its group. A push that replaces it locks its row,
-- and an open transaction keeps that lock. So whatever workers do to a task that was never claimed skips locked rows.

-- Returns for each key the number of the task that has it, or NULL, and locks those tasks. If one is claimed
-- meanwhile it raises SQ005, since only a rollback frees a lock that would hold up that task's worker.
CREATE FUNCTION lock_debounced(_queue text, _keys text[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _seqs bigint[] := ARRAY(
        SELECT (SELECT seq FROM task_states WHERE queue = _queue AND debounce = key) FROM unnest(_keys) AS key
    );
BEGIN
    IF num_nonnulls(VARIADIC _seqs) > (
        SELECT count(debounce) FROM (SELECT debounce FROM task_states WHERE seq = ANY (_seqs) FOR UPDATE) locked
    ) THEN
        RAISE SQLSTATE 'SQ005';
    END IF;
    RETURN _seqs;
END $$;

-- Gives each of some tasks, which the caller has locked, the message of the new row at a position.
CREATE FUNCTION replace_messages(
    _queue text, _seqs bigint[], _positions int[], _states task_states[], _lasts int[], _lanes bytea[], _headers bytea[],
    _payloads bytea[], _max_delays bigint[], _now bigint
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH changes AS (
        SELECT i, r.seq, t.place, t.state AS old_state, t.profile AS old_profile, (pushed).profile, (pushed).priority,
            (pushed).awaited, least((pushed).due, t.first_push + nullif(_max_delays[i], 0)) AS due
        FROM unnest(_seqs, _positions) AS r(seq, i), LATERAL (
            SELECT ctid AS place, state, profile, pushed AS first_push, _states[width_bucket(i - 1, _lasts) + 1] AS pushed
            FROM task_states WHERE seq = r.seq OFFSET 0
        ) t
    ), bodies AS (
        UPDATE task_bodies b SET header = _headers[i], payload = _payloads[i]
        FROM changes c WHERE b.ctid = (SELECT ctid FROM task_bodies WHERE seq = c.seq)
    ), replaced AS (
        UPDATE task_states s SET
            state = CASE WHEN s.state = 'in_group' THEN s.state WHEN c.due > _now THEN 'delayed' ELSE 'ready' END,
            at = CASE WHEN s.state = 'in_group' OR c.due > _now THEN c.due END, due = c.due, held_in = NULL,
            profile = c.profile, priority = c.priority, awaited = s.awaited OR c.awaited, lane = _lanes[i],
            size = length(_headers[i]) + coalesce(length(_payloads[i]), 0)
        FROM changes c WHERE s.ctid = c.place
        RETURNING old_state, old_profile, s.state, s.profile
    )
    INSERT INTO task_counts (queue, profile, state, tasks, bytes)
    SELECT _queue, move.profile, counted(move.state, 0), sum(sign), 0
    FROM replaced r, LATERAL (VALUES (old_profile, old_state, -1), (r.profile, r.state, 1)) AS move(profile, state, sign)
    GROUP BY move.profile, counted(move.state, 0);
    PERFORM wake_workers(_queue);
END $$;

-- Is add_rows for rows of which some have debounce keys, and whose groups the caller has locked. Of the rows
-- with one key, it adds the first unless a task has the key, and gives that task the message of the last.
-- It returns a refusal for each row that is no task of its own.
CREATE FUNCTION add_debounced(
    _queue text, _seqs bigint[], _states task_states[], _lasts int[], _ids text[], _lanes bytea[], _keys text[],
    _headers bytea[], _payloads bytea[], _groups text[], _debounces text[], _max_delays bigint[], _now bigint
) RETURNS refusal[] LANGUAGE plpgsql AS $$
DECLARE
    _wanted text[];
    _positions int[];
    _holders bigint[];
    _refusals refusal[];
    _replaced bigint[];
    _finals int[];
    _r refusal;
BEGIN
    SELECT array_agg(key), array_agg(i) INTO _wanted, _positions FROM unnest(_debounces) WITH ORDINALITY AS d(key, i)
    WHERE key <> '' AND _seqs[i] IS NOT NULL
        AND (SELECT seq FROM task_bodies WHERE id = _ids[i] AND queue = _queue) IS NULL;
    LOOP
        BEGIN
            _holders := lock_debounced(_queue, _wanted);
            WITH pushes AS (
                SELECT i, holder, min(i) OVER same AS first, max(i) OVER same AS last
                FROM unnest(_wanted, _positions, _holders) AS p(key, i, holder)
                WINDOW same AS (PARTITION BY key COLLATE "C")
            )
            SELECT array_agg((
                    i, i, 'replaced', coalesce((SELECT id FROM task_bodies WHERE seq = holder), _ids[first])
                )::refusal),
                array_agg(coalesce(holder, _seqs[first])) FILTER (WHERE i = last), array_agg(i) FILTER (WHERE i = last)
            INTO _refusals, _replaced, _finals FROM pushes WHERE holder IS NOT NULL OR i > first;

            FOREACH _r IN ARRAY coalesce(_refusals, '{}') LOOP
                _seqs[_r.first] := NULL;
            END LOOP;
            IF num_nonnulls(VARIADIC _seqs) > 0 THEN
                PERFORM add_rows(_seqs, _states, _lasts, _ids, _lanes, _keys, _headers, _payloads, _groups, _debounces);
            END IF;
            IF _replaced IS NOT NULL THEN
                PERFORM replace_messages(
                    _queue, _replaced, _finals, _states, _lasts, _lanes, _headers, _payloads, _max_delays, _now
                );
            END IF;
            RETURN _refusals;
        EXCEPTION
            WHEN SQLSTATE 'SQ005' THEN
                CONTINUE;
            WHEN unique_violation THEN -- an old snapshot does not show the task that has the key
                RAISE serialization_failure USING MESSAGE = 'could not serialize access due to a concurrent debounced push';
        END;
    END LOOP;
END $$;
