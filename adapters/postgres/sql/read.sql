-- These are all STABLE, so each sees the database as it was at one instant.

-- A task as Go reads it. All is NULL for one that is missing.
CREATE TYPE description AS (state json, id text, unique_key text, header bytea, payload bytea);

CREATE FUNCTION describe(_seqs bigint[], _whole boolean, _now bigint) RETURNS SETOF description LANGUAGE plpgsql STABLE AS $$
DECLARE
    _seq bigint;
    _t task_states;
    _d description;
BEGIN
    FOREACH _seq IN ARRAY _seqs LOOP
        SELECT * INTO _t FROM task_states WHERE seq = _seq;
        _t := as_if_advanced(catch_up(_t, _now), _now);
        _t.superseded := is_superseded(_t);
        _t.state := shown(_t.state, _t.expires);
        _t.failures := CASE WHEN _whole THEN _t.failures END;
        SELECT to_json(_t), id, unique_key, header, CASE WHEN _whole THEN payload END INTO _d FROM task_bodies WHERE seq = _seq;
        RETURN NEXT _d;
    END LOOP;
END $$;

-- Returns the number of each task, or NULL for one that is missing.
CREATE FUNCTION seqs_of(_queue text, _ids text[]) RETURNS bigint[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT seq FROM task_bodies WHERE id = wanted AND queue = _queue) FROM unnest(_ids) AS wanted);
END $$;

CREATE FUNCTION api_read(_queue text, _ids text[], _whole boolean) RETURNS SETOF description LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM describe(seqs_of(_queue, _ids), _whole, now_micros());
END $$;

CREATE FUNCTION api_locate(_ids text[]) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT coalesce((SELECT queue FROM task_bodies WHERE id = wanted LIMIT 1), '') FROM unnest(_ids) AS wanted;
END $$;

CREATE FUNCTION api_queues() RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT queue FROM task_counts UNION SELECT name FROM queues ORDER BY 1;
END $$;

CREATE FUNCTION leased(_queue text) RETURNS SETOF task_states LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.* FROM leases l, LATERAL (
        SELECT * FROM task_states WHERE seq = ANY (l.seqs) AND lease = l.token AND expires IS NOT NULL OFFSET 0
    ) t WHERE l.queue = _queue;
END $$;

-- Returns the earliest due time of a task that is in line or in a key line. Within a profile and a priority
-- of the line that is the first task's, so it hops from one to the next, a bounded number of times.
CREATE FUNCTION oldest_in_line(_queue text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    _profile text := '';
    _rank bigint := 0;
    _due bigint;
    _oldest bigint;
BEGIN
    FOR _hop IN 1 .. 2000 LOOP
        SELECT profile, -priority::bigint, due INTO _profile, _rank, _due FROM task_states
        WHERE state = 'ready' AND queue = _queue AND expires IS NULL
            AND (profile, -priority::bigint) > (_profile COLLATE "C", _rank)
        ORDER BY profile, -priority::bigint, due LIMIT 1;
        EXIT WHEN NOT FOUND;
        _oldest := least(_oldest, _due);
    END LOOP;
    RETURN least(_oldest, (
        SELECT at FROM task_states WHERE state = 'in_key_line' AND queue = _queue AND expires IS NULL ORDER BY at LIMIT 1
    ));
END $$;

-- Counts, by profile, the delayed tasks that are due from _from to _to. If all have one profile, the index is enough.
CREATE FUNCTION count_delayed(_queue text, _from bigint, _to bigint) RETURNS TABLE (_profile text, _tasks bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _profiles text[] := ARRAY(
        SELECT profile FROM task_counts WHERE queue = _queue AND state = 'delayed' GROUP BY profile HAVING sum(tasks) > 0
    );
BEGIN
    IF cardinality(_profiles) = 1 THEN
        RETURN QUERY
        SELECT _profiles[1],
            (SELECT count(*) FROM task_states WHERE state = 'delayed' AND queue = _queue AND at BETWEEN _from AND _to) - (
                SELECT count(*) FILTER (WHERE state = 'delayed' AND at BETWEEN _from AND _to)
                FROM task_states WHERE failed > 0 AND queue = _queue
            );
    ELSE
        RETURN QUERY
        SELECT profile, count(*) FROM task_states
        WHERE state = 'delayed' AND queue = _queue AND at BETWEEN _from AND _to AND failed = 0 GROUP BY profile;
    END IF;
END $$;

-- How many of a profile's tasks are delayed, how many of those a sample of the table has, and how many have fallen due by that.
CREATE TYPE delay_estimate AS (profile text, tasks bigint, sampled bigint, overdue bigint);

CREATE FUNCTION estimate_overdue(_queue text, _now bigint) RETURNS delay_estimate[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    _sampled_bytes constant float8 := 4000000;
BEGIN
    RETURN ARRAY(
        SELECT (profile, total, coalesce(sampled, 0), coalesce(total * due / sampled, 0))::delay_estimate FROM (
            SELECT profile, sum(tasks)::bigint AS total FROM task_counts WHERE queue = _queue AND state = 'delayed' GROUP BY profile
        ) totals LEFT JOIN (
            SELECT profile, count(*) AS sampled, count(*) FILTER (WHERE at <= _now) AS due
            FROM task_states TABLESAMPLE SYSTEM (100 * least(_sampled_bytes / pg_relation_size('task_states'), 1)) REPEATABLE (0)
            WHERE state = 'delayed' AND queue = _queue AND failed = 0 GROUP BY profile
        ) sample USING (profile)
    );
END $$;

-- Counts, by profile, the delayed tasks that have fallen due. While no worker runs they may be most of them,
-- and it is then quicker to count the others. If both are very many, it estimates.
CREATE FUNCTION count_overdue(_queue text, _now bigint) RETURNS TABLE (_profile text, _tasks bigint, _estimated boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _many constant int := 10000; -- fewer are counted with no sample
    _most_counted constant int := 25000;
    _least_sample constant int := 1000; -- in whole pages, so it is worth less than its size
    _estimates delay_estimate[];
    _due bigint;
    _later bigint;
    _sampled bigint;
BEGIN
    IF EXISTS (SELECT FROM task_states WHERE state = 'delayed' AND queue = _queue AND at <= _now OFFSET _many) THEN
        _estimates := estimate_overdue(_queue, _now);
        SELECT sum(overdue), sum(tasks - overdue), sum(sampled) INTO _due, _later, _sampled FROM unnest(_estimates);
    END IF;
    IF least(_due, _later) > _most_counted AND _sampled >= _least_sample THEN
        RETURN QUERY SELECT profile, overdue, true FROM unnest(_estimates);
    ELSIF _due >= _later THEN
        RETURN QUERY
        SELECT profile, sum(tasks)::bigint, false FROM (
            SELECT profile, tasks FROM unnest(_estimates)
            UNION ALL
            SELECT later._profile, -later._tasks FROM count_delayed(_queue, _now + 1, {{.Never}}) later
        ) changes GROUP BY profile;
    ELSE
        RETURN QUERY SELECT *, false FROM count_delayed(_queue, -{{.Never}}, _now);
    END IF;
END $$;

-- Returns rows to add up. Tasks whose delay or lease has run out since a worker last looked count as
-- waiting, and so do those that have become the first of their groups. A pending task that is not
-- delayed has its state in place of its status.
CREATE FUNCTION api_stats(_queue text)
RETURNS TABLE (_profile text, _status text, _tasks bigint, _waited bigint, _paused boolean, _estimated boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _now bigint := now_micros();
BEGIN
    RETURN QUERY
    VALUES ('', '', 0::bigint, _now - least(oldest_in_line(_queue), earliest(_queue, 'held'), _now), is_paused(_queue), false);

    RETURN QUERY
    SELECT profile, CASE WHEN state IN ('blocked', 'in_group') THEN state::text ELSE status_of(state, NULL, 0) END,
        sum(tasks)::bigint, 0::bigint, false, false FROM task_counts
    WHERE queue = _queue AND state NOT IN ('dormant', 'forwarded') GROUP BY profile, state HAVING sum(tasks) <> 0;

    RETURN QUERY
    SELECT profile, move.status, n * sign, coalesce(_now - since, 0), false, estimated FROM (
        SELECT profile, 'pending' AS source, 'waiting' AS target, n, earliest(_queue, 'delayed') AS since, estimated
        FROM count_overdue(_queue, _now) AS overdue(profile, n, estimated) WHERE n > 0
        UNION ALL
        SELECT profile, 'in_group', 'waiting', count(*), min(due), false FROM due_in_noted_groups(_queue, _now) GROUP BY profile
        UNION ALL
        SELECT profile, 'waiting', 'running', count(*) FILTER (WHERE NOT lapsed), min(expires) FILTER (WHERE lapsed), false
        FROM leased(_queue), LATERAL (SELECT expires <= _now AND NOT is_completed(seq) AS lapsed) lease
        WHERE failed = 0 GROUP BY profile
    ) moves, LATERAL (VALUES (source, -1), (target, 1)) AS move(status, sign);
END $$;

-- Returns up to _most tasks from each of the indexes that have tasks of a status, or of any if that is NULL.
CREATE FUNCTION candidates(_queue text, _status text, _most int, _now bigint) RETURNS SETOF bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    _state state;
BEGIN
    IF _status = 'running' THEN
        RETURN QUERY SELECT seq FROM leased(_queue);
    ELSIF _status = 'failed' THEN
        RETURN QUERY SELECT seq FROM task_states WHERE failed > 0 AND queue = _queue LIMIT _most;
    ELSIF _status = 'waiting' THEN
        RETURN QUERY SELECT seq FROM task_states WHERE state = 'delayed' AND queue = _queue AND at <= _now LIMIT _most;
        RETURN QUERY SELECT seq FROM due_in_noted_groups(_queue, _now) LIMIT _most;
    END IF;
    FOREACH _state IN ARRAY enum_range(NULL::state) LOOP
        CONTINUE WHEN _state = 'dormant' OR status_of(_state, NULL, 0) <> _status;
        IF _state = 'ready' THEN
            RETURN QUERY SELECT seq FROM task_states WHERE state = 'ready' AND queue = _queue LIMIT _most;
        ELSE
            RETURN QUERY SELECT seq FROM task_states WHERE state <> 'ready' AND queue = _queue AND state = _state LIMIT _most;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION is_listed(_t task_states, _status text, _profile text, _job bytea, _now bigint) RETURNS boolean STABLE
RETURN _t.state <> 'dormant' AND coalesce(_t.profile = _profile, true)
    AND coalesce(_t.lane = _job OR position(_job || '\x0a'::bytea IN _t.lane) = 1, true)
    AND (_status IS NULL OR _t.state <> 'forwarded' AND _status = CASE
        WHEN _t.failed = 0 AND (_t.state = 'delayed' AND _t.at <= _now OR _t.expires <= _now) THEN 'waiting'
        WHEN _t.failed = 0 AND _t.state = 'in_group' AND _t.due <= _now AND is_next_in_group(_t) THEN 'waiting'
        ELSE status_of(_t.state, _t.expires, _t.failed)
    END);

{{define "is selected" -}}
queue = _queue AND (_task_key IS NULL OR key_of(lane) = _task_key) AND (_group IS NULL OR group_key = _group)
                AND is_listed(t, _status, _profile, _job, _now)
{{- end -}}

{{define "scan a stretch" -}}
_seqs := ARRAY(
            SELECT seq FROM (
                SELECT seq, {{template "is selected"}} AS selected
                FROM task_states t WHERE seq BETWEEN _low AND _high ORDER BY seq {{.}} LIMIT _most_scanned
            ) stretch WHERE selected LIMIT _limit + 1
        );
        IF cardinality(_seqs) <= _limit THEN
            _last := (SELECT seq FROM task_states WHERE seq BETWEEN _low AND _high ORDER BY seq {{.}} OFFSET _most_scanned - 1 LIMIT 1);
        END IF;
{{- end -}}

-- Returns a page of the tasks numbered from _low to _high. Each row has the last number that the page
-- covers, or NULL if that is the end. The first row has nothing else.
--
-- No index has the order of a listing, since it would slow every claim. Few tasks are sorted out of
-- the indexes that there are; many are found by reading a stretch of the table.
CREATE FUNCTION api_list(
    _queue text, _status text, _profile text, _job bytea, _task_key bytea, _group text,
    _low bigint, _high bigint, _newest boolean, _limit int
) RETURNS TABLE (_last bigint, _state json, _id text, _key text, _header bytea, _payload bytea) LANGUAGE plpgsql STABLE AS $$
DECLARE
    _most_sorted constant int := 20000;
    _most_scanned constant int := 100000;
    _now bigint := now_micros();
    _seqs bigint[] := ARRAY(SELECT candidates(_queue, _status, _most_sorted + 1, _now));
BEGIN
    IF cardinality(_seqs) > _most_sorted AND _newest THEN
        {{template "scan a stretch" "DESC"}}
    ELSIF cardinality(_seqs) > _most_sorted THEN
        {{template "scan a stretch" "ASC"}}
    ELSE
        _seqs := ARRAY(
            SELECT number FROM (
                SELECT seq FROM unnest(_seqs) AS seq WHERE seq BETWEEN _low AND _high
                GROUP BY seq ORDER BY CASE WHEN _newest THEN -seq ELSE seq END
            ) sorted(number)
            WHERE (SELECT {{template "is selected"}} FROM task_states t WHERE seq = number)
            LIMIT _limit + 1
        );
    END IF;
    IF cardinality(_seqs) > _limit THEN
        _last := _seqs[_limit];
    END IF;
    RETURN NEXT;
    RETURN QUERY SELECT _last, d.* FROM describe(_seqs[:_limit], false, _now) d;
END $$;

-- Returns the leased tasks that have reported progress and whose ids start with a text.
CREATE FUNCTION api_in_progress(_queue text, _prefix text) RETURNS SETOF description LANGUAGE plpgsql STABLE AS $$
DECLARE
    _now bigint := now_micros();
    _seqs bigint[] := ARRAY(
        SELECT seq FROM leased(_queue) t
        WHERE expires > _now AND progress > 0 AND starts_with((SELECT id FROM task_bodies WHERE seq = t.seq), _prefix)
    );
BEGIN
    RETURN QUERY SELECT * FROM describe(_seqs, false, _now);
END $$;
