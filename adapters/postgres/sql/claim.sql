-- Tasks leave dead entries at the front of the line, which stay for as long as any old snapshot
-- does. So a claim may start from where the last one ended, rather than search for the front.

-- A place in the line of one profile. The rank is the negated priority.
CREATE TYPE front AS (profile text, rank bigint, due bigint, seq bigint);

-- Returns the first task of each profile. For one that has none, it returns where a new task would be.
CREATE FUNCTION find_fronts(_queue text, _profiles text[], _now bigint) RETURNS front[] LANGUAGE plpgsql AS $$
BEGIN
    IF _profiles IS NULL THEN
        _profiles := ARRAY(SELECT profile FROM task_counts WHERE queue = _queue UNION SELECT 'default');
    END IF;
    RETURN ARRAY(
        SELECT coalesce((
            SELECT (profile, -priority::bigint, due, seq)::front FROM task_states
            WHERE state = 'ready' AND queue = _queue AND profile = name AND expires IS NULL
            ORDER BY -priority::bigint, due, seq LIMIT 1
        ), (name, 0, _now, 0)::front)
        FROM unnest(_profiles) AS name
    );
END $$;

-- Locks the best tasks that wait at or behind some fronts, and returns them in order.
CREATE FUNCTION lock_next(_queue text, _fronts front[], _most int) RETURNS tid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT t.ctid FROM unnest(_fronts) f, LATERAL (
            SELECT ctid, priority, due, seq FROM task_states
            WHERE state = 'ready' AND queue = _queue AND profile = f.profile COLLATE "C" AND expires IS NULL
                AND (-priority::bigint, due, seq) >= (f.rank, f.due, f.seq)
            ORDER BY -priority::bigint, due, seq LIMIT _most FOR UPDATE SKIP LOCKED
        ) t
        ORDER BY t.priority DESC, t.due, t.seq LIMIT _most
    );
END $$;

-- Leases tasks that the caller has locked, and returns the last of each profile.
CREATE FUNCTION lease_rows(_queue text, _rows tid[], _token bigint, _expires bigint) RETURNS front[] LANGUAGE plpgsql AS $$
DECLARE
    _lasts front[];
BEGIN
    -- A task that was recovered has no lease, and stays marked until the claim after this one.
    WITH leased AS (
        UPDATE task_states SET lease = _token, expires = _expires, progress = 0, recovered = recovered AND lease IS NULL
        WHERE ctid = ANY (_rows) RETURNING seq, profile, priority, due, failed
    ), sums AS (
        SELECT profile, count(*) FILTER (WHERE failed = 0) AS n, max(ARRAY[-priority::bigint, due, seq]) AS last FROM leased GROUP BY profile
    ), counts AS (
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT _queue, profile, state, n * sign, 0 FROM sums, (VALUES ('ready'::state, -1), ('running', 1)) AS move(state, sign)
    ), noted AS (
        INSERT INTO leases (token, expires, unsettled, queue, seqs)
        SELECT _token, _expires, count(*), _queue, array_agg(seq) FROM leased HAVING count(*) > 0
    )
    SELECT array_agg((profile, last[1], last[2], last[3])::front) INTO _lasts FROM sums;
    RETURN _lasts;
END $$;

CREATE FUNCTION is_paused(_queue text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM queues WHERE name = _queue AND paused);
END $$;

-- Leases the best tasks from a cursor on, or from the front if that is empty. It returns the cursor
-- for the next claim, and how long the search for the front took.
CREATE FUNCTION api_claim(
    _queue text, _profiles text[], _most int, _token bigint, _lease bigint, INOUT _cursor text, OUT _paused boolean, OUT _search bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _fronts front[] := nullif(_cursor, '');
    _rows tid[];
BEGIN
    _paused := is_paused(_queue);
    _search := 0;
    IF _paused THEN
        _cursor := '';
        RETURN;
    END IF;
    IF _fronts IS NULL THEN
        _fronts := find_fronts(_queue, _profiles, _now);
        _search := now_micros() - _now;
    END IF;
    _rows := lock_next(_queue, _fronts, _most);
    IF cardinality(_rows) > 0 AND cardinality(_fronts) = 1 THEN
        _fronts := coalesce(lease_rows(_queue, _rows, _token, _now + _lease), _fronts);
    ELSIF cardinality(_rows) > 0 THEN
        _fronts := _fronts || lease_rows(_queue, _rows, _token, _now + _lease);
        _fronts := ARRAY(SELECT DISTINCT ON (profile) f FROM unnest(_fronts) f ORDER BY profile, f DESC);
    END IF;
    _cursor := _fronts;
END $$;

-- Returns the tasks of some claims. It runs after their commit, so that a worker which stops reading holds no lock.
CREATE FUNCTION api_deliveries(_queue text, _tokens bigint[]) RETURNS TABLE (
    _seq bigint, _token bigint, _waited bigint, _priority int, _profile text, _recovered boolean, _awaited boolean,
    _attempts int, _lost int, _unknown bigint, _error bytea, _id text, _header bytea, _payload bytea
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    _now bigint := now_micros();
    _seqs bigint[];
BEGIN
    FOREACH _token IN ARRAY _tokens LOOP
        _seqs := (SELECT seqs FROM leases WHERE queue = _queue AND token = _token);
        CONTINUE WHEN _seqs IS NULL;
        RETURN QUERY
        SELECT seq, lease, _now - due, priority, profile, recovered, awaited, attempts, lost, unknown, error, id, header, payload
        FROM task_states s, LATERAL (SELECT id, header, payload FROM task_bodies WHERE seq = s.seq OFFSET 0) b
        WHERE seq = ANY (_seqs) AND lease = _token AND expires IS NOT NULL;
    END LOOP;
END $$;

-- Enters a queue in the catalog, so that its worker shows before any push. It returns the settings that should not be off.
CREATE FUNCTION api_check(_queue text) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO queues (name) VALUES (_queue) ON CONFLICT DO NOTHING;
    RETURN ARRAY(SELECT name FROM unnest('{fsync, synchronous_commit, autovacuum}'::text[]) AS name WHERE current_setting(name) = 'off');
END $$;

CREATE FUNCTION api_pause(_queue text, _paused boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO queues VALUES (_queue, _paused) ON CONFLICT (name) DO UPDATE SET paused = _paused;
    PERFORM wake_workers(_queue);
END $$;
