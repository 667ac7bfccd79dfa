-- Counting tasks by their jobs, keys and groups, for people. See adapters.CensusQuery.

-- Returns the numbers of the tasks that a census reads, and of some that it then leaves out.
CREATE FUNCTION census_tasks(_queue text, _kind text, _most int, _now bigint) RETURNS SETOF bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    _low bigint;
    _high bigint;
    _stretch bigint;
BEGIN
    IF _kind IN ('first', 'sample') THEN
        RETURN QUERY SELECT seq FROM leased(_queue) WHERE expires > _now;
    END IF;
    IF _kind = 'sample' THEN
        SELECT (SELECT min(seq) FROM task_states), (SELECT max(seq) FROM task_states) INTO _low, _high;
        _stretch := (_high - _low) / _most + 1;
        RETURN QUERY SELECT start + floor(random() * _stretch)::bigint FROM generate_series(_low, _high, _stretch) AS start;
        RETURN;
    END IF;
    IF _kind = 'lanes' THEN
        RETURN QUERY SELECT seq FROM task_states WHERE state = 'ready' AND queue = _queue LIMIT _most;
        RETURN QUERY SELECT seq FROM task_states WHERE state = 'delayed' AND queue = _queue AND at <= _now LIMIT _most;
        RETURN QUERY SELECT seq FROM due_in_noted_groups(_queue, _now) LIMIT _most;
        RETURN QUERY SELECT seq FROM leased(_queue) WHERE state <> 'ready' AND expires <= _now;
    ELSE
        RETURN QUERY SELECT * FROM candidates(_queue, 'waiting', _most, _now);
    END IF;
    IF _kind IN ('all', 'first') THEN
        RETURN QUERY SELECT * FROM candidates(_queue, 'pending', _most, _now);
    END IF;
END $$;

-- Returns buckets. The first row has nothing but _more, which there tells whether the census is partial.
CREATE FUNCTION api_census(_queue text, _kind text, _most int)
RETURNS TABLE (_lane bytea, _group text, _state text, _tasks bigint, _waited bigint, _more boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    _now bigint := now_micros();
    _seqs bigint[] := ARRAY(SELECT census_tasks(_queue, _kind, CASE WHEN _kind <> 'all' THEN _most END, _now));
    _advanced bigint[] := ARRAY(SELECT seq FROM due_in_noted_groups(_queue, _now));
    _lanes bytea[] := CASE WHEN _kind = 'lanes' THEN lanes_with_tasks(_queue) ELSE '{}' END;
    _each int := 100000 / greatest(cardinality(_lanes), 1);
BEGIN
    RETURN QUERY VALUES (''::bytea, '', '', 0::bigint, 0::bigint,
        _kind = 'sample' OR _kind <> 'all' AND cardinality(_seqs) >= _most OR cardinality(_lanes) = {{.MaxCensusLanes}});

    RETURN QUERY
    SELECT lane, coalesce(group_key, '') COLLATE "default", current, count(*),
        CASE WHEN current = 'ready' THEN _now - min(due) ELSE 0 END, false
    FROM task_states t LEFT JOIN unnest(_advanced) AS advanced ON advanced = t.seq, LATERAL (
        SELECT CASE
            WHEN expires IS NOT NULL THEN CASE WHEN expires > _now OR is_completed(seq) THEN 'running' ELSE 'ready' END
            WHEN state > 'delayed' OR state = 'delayed' AND at <= _now OR advanced IS NOT NULL THEN 'ready'
            ELSE state::text
        END AS current
    ) states
    WHERE seq = ANY (_seqs) AND queue || '' = _queue AND failed = 0 AND state BETWEEN 'blocked' AND 'in_key_line'
        AND (current = 'ready' OR _kind NOT IN ('due', 'lanes'))
    GROUP BY lane, group_key, current;

    RETURN QUERY
    SELECT first.lane, '', 'ready', n, _now - first.due, n = _each
    FROM unnest(_lanes) AS name, first_in_lane(_queue, name, 1) first, LATERAL (
        SELECT count(*) AS n FROM (
            SELECT FROM task_states WHERE queue = _queue AND held_in = name AND expires IS NULL AND failed = 0
            ORDER BY -priority::bigint, due, seq LIMIT _each
        ) counted
    ) counts WHERE n > 0;
END $$;

-- Returns the first lanes and key lines that have tasks, by hopping from one to the next.
CREATE FUNCTION lanes_with_tasks(_queue text) RETURNS bytea[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    _names bytea[] := '{}';
    _name bytea := '';
BEGIN
    FOR _hop IN 1 .. {{.MaxCensusLanes}} LOOP
        SELECT held_in INTO _name FROM task_states WHERE queue = _queue AND held_in > _name ORDER BY held_in LIMIT 1;
        EXIT WHEN NOT FOUND;
        _names := _names || _name;
    END LOOP;
    RETURN _names;
END $$;

-- Returns each paused key, and how long its pause goes on.
CREATE FUNCTION api_paused_keys(_queue text) RETURNS TABLE (_key bytea, _left bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    _now bigint := now_micros();
BEGIN
    RETURN QUERY SELECT substr(prefix, 2, length(prefix) - 2), expires - _now FROM paused_keys WHERE queue = _queue AND expires > _now;
END $$;
