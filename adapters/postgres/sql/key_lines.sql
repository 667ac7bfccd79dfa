-- A fair claim moves waiting tasks out of the line, into a key line for each key, and deals from those in turn.
-- A task stays in its key line while a worker has it. All that changes a queue's key lines holds its claim lock.

-- What the names of all of a key's lines start with. No lane's name starts so.
CREATE FUNCTION key_prefix(_key bytea) RETURNS bytea IMMUTABLE
RETURN '\x0a'::bytea || substr(_key, 1, 500) || '\x09'::bytea;

CREATE FUNCTION job_of(_lane bytea) RETURNS bytea IMMUTABLE
RETURN substr(_lane, 1, position('\x0a'::bytea IN _lane || '\x0a'::bytea) - 1);

CREATE FUNCTION key_of(_lane bytea) RETURNS bytea IMMUTABLE
RETURN substr(_lane, position('\x0a'::bytea IN _lane || '\x0a'::bytea) + 1);

-- Tells tasks apart as limits.KeyLine does. _jobs are those that have limits.
CREATE FUNCTION key_line_name(_lane bytea, _profile text, _priority int, _jobs bytea[]) RETURNS bytea STABLE
RETURN key_prefix(key_of(_lane)) || CASE WHEN job_of(_lane) = ANY (_jobs) THEN job_of(_lane) ELSE '' END
    || '\x09'::bytea || textsend(_profile) || int4send(_priority);

CREATE FUNCTION has_key_lines(_queue text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM key_lines WHERE queue = _queue);
END $$;

-- Moves tasks that the caller has locked into their key lines. A new line joins at the back of the rotation.
CREATE FUNCTION move_to_key_lines(_queue text, _rows tid[], _jobs bytea[], _now bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _back bigint := nextval('turns');
BEGIN
    WITH moved AS (
        UPDATE task_states SET state = 'in_key_line', at = due, held_in = key_line_name(lane, profile, priority, _jobs)
        WHERE ctid = ANY (_rows) RETURNING held_in, lane, profile, priority, due, seq
    )
    INSERT INTO key_lines (queue, name, profile, rank, turn, due, seq, opens)
    SELECT _queue, held_in, profile, -priority::bigint, _back + row_number() OVER (ORDER BY due, seq), due, seq,
        (SELECT expires FROM paused_keys WHERE queue = _queue AND prefix = key_prefix(key_of(lane)) AND expires + 0 > _now)
    FROM (SELECT DISTINCT ON (held_in) * FROM moved ORDER BY held_in, due, seq) firsts
    ON CONFLICT (queue, name) DO UPDATE SET due = excluded.due, seq = excluded.seq
    WHERE (excluded.due, excluded.seq) < (key_lines.due, key_lines.seq);
END $$;

-- Ends the pauses that are over, and moves the tasks at or behind some fronts into key lines. It tells
-- whether it has left some for the next claim.
CREATE FUNCTION fill_key_lines(_queue text, _profiles text[], _fronts bigint[], _jobs bytea[], _now bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _rows tid[] := lock_next(_queue, _profiles, _fronts, {{.MostToSort}});
BEGIN
    UPDATE key_lines SET opens = NULL WHERE queue || '' = _queue AND opens <= _now;
    IF cardinality(_rows) > 0 THEN
        PERFORM move_to_key_lines(_queue, _rows, _jobs, _now);
    END IF;
    RETURN cardinality(_rows) = {{.MostToSort}};
END $$;

-- Sends key lines to the back of the rotation, in the order of their last places in _lines, or drops
-- those in which no task waits.
CREATE FUNCTION rotate(_queue text, _lines tid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _back bigint := nextval('turns');
BEGIN
    WITH served AS (
        SELECT place, last, next.due, next.seq
        FROM (SELECT place, max(i) AS last FROM unnest(_lines) WITH ORDINALITY AS n(place, i) GROUP BY place) places,
            LATERAL (SELECT name, rank, due, seq FROM key_lines WHERE ctid = place OFFSET 0) l
            LEFT JOIN LATERAL (
                SELECT due, seq FROM task_states
                WHERE queue = _queue AND held_in = l.name AND expires IS NULL
                    AND (-priority::bigint, due, seq) >= (l.rank, l.due, l.seq)
                ORDER BY -priority::bigint, due, seq LIMIT 1
            ) next ON true
    ), dropped AS (
        DELETE FROM key_lines WHERE ctid = ANY (ARRAY(SELECT place FROM served WHERE seq IS NULL))
    )
    UPDATE key_lines l SET turn = _back + last, due = served.due, seq = served.seq
    FROM served WHERE l.ctid = place AND served.seq IS NOT NULL;
END $$;

-- Returns when the first key line that is closed until a time opens.
CREATE FUNCTION api_next_key_line(_queue text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (SELECT opens FROM key_lines WHERE queue || '' = _queue AND opens IS NOT NULL ORDER BY opens LIMIT 1), {{.Never}}
    );
END $$;

CREATE FUNCTION api_pause_key(_queue text, _key bytea, _length bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _prefix bytea := key_prefix(_key);
    _end bigint := now_micros() + _length;
BEGIN
    PERFORM pg_advisory_xact_lock(claim_lock(_queue));
    INSERT INTO paused_keys VALUES (_end, _queue, _prefix)
    ON CONFLICT (queue, prefix) DO UPDATE SET expires = CASE WHEN _length > 0 THEN greatest(paused_keys.expires, _end) ELSE _end END
    RETURNING expires INTO _end;
    UPDATE key_lines SET opens = _end, held_in = NULL
    WHERE queue = _queue AND name >= _prefix AND name < set_byte(_prefix, length(_prefix) - 1, 10);
    IF _length = 0 THEN
        PERFORM wake_workers(_queue);
    END IF;
END $$;
