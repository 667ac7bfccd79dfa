-- A turn is a place in the rotation of a queue's key lines: a negated priority, and a number. Like the
-- fronts of the line, it lets a claim start behind the dead entries that earlier ones have left.

-- Returns the turn of the first key line at or behind a turn, or of all if that is NULL.
CREATE FUNCTION first_turn(_queue text, _profiles text[], _from bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    _from := coalesce(_from, '{-4294967296, 0}');
    RETURN (
        SELECT ARRAY[rank, turn] FROM unnest(_profiles) AS wanted, LATERAL (
            SELECT rank, turn FROM key_lines
            WHERE held_in IS NULL AND opens IS NULL AND queue || '' = _queue AND profile = wanted COLLATE "C"
                AND (rank, turn) >= (_from[1], _from[2])
            ORDER BY rank, turn LIMIT 1
        ) first ORDER BY rank, turn LIMIT 1
    );
END $$;

-- Locks up to _most tasks of the first key lines of one priority: one of each, or several if the lines are few.
-- It returns them interleaved, with the line of each, or NULL if there is no task. _turn becomes that of the first.
CREATE FUNCTION deal(
    _queue text, _profiles text[], _most int, _now bigint, INOUT _turn bigint[],
    OUT _rows tid[], OUT _seqs bigint[], OUT _lines tid[]
) LANGUAGE plpgsql AS $$
DECLARE
    _passed tid[];
    _names bytea[];
BEGIN
    _most := least(_most, {{.MostToSort}});
    WHILE _rows IS NULL LOOP
        _turn := first_turn(_queue, _profiles, _turn);
        EXIT WHEN _turn IS NULL;
        WITH lines AS (
            SELECT l.* FROM unnest(_profiles) AS wanted, LATERAL (
                SELECT ctid AS line, name, turn, due, seq FROM key_lines
                WHERE held_in IS NULL AND opens IS NULL AND queue || '' = _queue AND profile = wanted COLLATE "C"
                    AND rank = _turn[1] AND turn >= _turn[2]
                ORDER BY turn LIMIT _most
            ) l ORDER BY turn LIMIT _most
        )
        SELECT (array_agg(place) FILTER (WHERE depth > 0))[:_most], (array_agg(seq) FILTER (WHERE depth > 0))[:_most],
            (array_agg(line) FILTER (WHERE depth > 0))[:_most], array_agg(line) FILTER (WHERE depth IS NULL)
        INTO _rows, _seqs, _lines, _passed FROM (
            SELECT l.line, t.* FROM lines l LEFT JOIN LATERAL (
                SELECT *, row_number() OVER () AS depth FROM (
                    SELECT ctid AS place, seq FROM task_states
                    WHERE queue = _queue AND held_in = l.name AND expires IS NULL
                        AND (-priority::bigint, due, seq) >= (_turn[1], l.due, l.seq)
                    ORDER BY -priority::bigint, due, seq LIMIT (SELECT (_most - 1) / count(*) + 1 FROM lines)
                    FOR UPDATE SKIP LOCKED
                ) locked
            ) t ON true ORDER BY depth, l.turn
        ) dealt;

        IF _passed IS NOT NULL THEN -- they are empty, or else their tasks are locked and are looked at again shortly
            _names := ARRAY(SELECT name FROM key_lines WHERE ctid = ANY (_passed));
            PERFORM rotate(_queue, _passed);
            UPDATE key_lines SET opens = _now + 200000 WHERE queue = _queue AND name = ANY (_names);
        END IF;
    END LOOP;
END $$;

-- Waits a while for the queue's other fair claims, and tells whether they have ended.
CREATE FUNCTION await_claims(_queue text) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
BEGIN
    IF pg_try_advisory_xact_lock(claim_lock(_queue)) THEN
        RETURN true;
    END IF;
    BEGIN
        PERFORM pg_advisory_xact_lock(claim_lock(_queue));
        RETURN true;
    EXCEPTION WHEN lock_not_available THEN
        RETURN false;
    END;
END $$;

-- Leases all tasks at or behind some fronts if no key has to wait for a turn, and tells whether that was so.
-- _seen means that there are tasks, which another claim may be moving into key lines.
CREATE FUNCTION claim_all(
    _queue text, _profiles text[], _fronts bigint[], _seen boolean, _most int, _token bigint, _lease bigint, _now bigint
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _rows tid[];
BEGIN
    IF has_key_lines(_queue) OR EXISTS (SELECT FROM paused_keys WHERE queue = _queue AND expires + 0 > _now) THEN
        RETURN false;
    END IF;
    _rows := lock_next(_queue, _profiles, _fronts, least(_most, {{.MostToSort}}) + 1);
    IF cardinality(_rows) > _most OR cardinality(_rows) = 0 AND _seen THEN
        RETURN false;
    END IF;
    PERFORM lease_rows(_queue, _rows, _token, _now + _lease);
    RETURN true;
END $$;

-- Leases tasks in turn, from _turn on. Given fronts, it first fills the key lines and searches for the first. It returns
-- the tasks in order, how long that search took, and how long it is until a claim may find more, if it knows.
CREATE FUNCTION claim_in_turn(
    _queue text, _profiles text[], _fronts bigint[], _most int, _token bigint, _lease bigint, INOUT _turn bigint[],
    OUT _dealt bigint[], OUT _search bigint, OUT _next bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint;
    _round record;
BEGIN
    _search := 0;
    IF NOT await_claims(_queue) THEN
        _next := 0;
        RETURN;
    END IF;
    _now := now_micros();
    IF _fronts IS NOT NULL THEN
        _next := CASE WHEN fill_key_lines(_queue, _profiles, _fronts, NULL, _now) THEN 0 END;
        _now := now_micros();
        _turn := first_turn(_queue, _profiles, NULL);
        _search := now_micros() - _now;
    END IF;
    WHILE _most > 0 AND _turn IS NOT NULL LOOP
        _round := deal(_queue, _profiles, _most, _now, _turn);
        _turn := _round._turn;
        EXIT WHEN _round._rows IS NULL;
        PERFORM lease_rows(_queue, _round._rows, _token, _now + _lease);
        PERFORM rotate(_queue, _round._lines);
        _dealt := _dealt || _round._seqs;
        _most := _most - cardinality(_round._seqs);
    END LOOP;
    IF _most > 0 THEN
        _next := least(_next, api_next_key_line(_queue) - _now);
    END IF;
END $$;
