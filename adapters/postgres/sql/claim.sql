-- Tasks leave dead entries at the front of the line, which stay for as long as any old snapshot
-- does. So a claim may start from where the last one ended, rather than search for the front.

-- The fronts of a line are an array of profiles, and an array with three entries for each of them:
-- the negated priority, the due time and the number from which its tasks are looked for.

-- Returns all of a queue's profiles if _chosen is NULL.
CREATE FUNCTION profiles_of(_queue text, _chosen text[]) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(_chosen, ARRAY(SELECT profile FROM task_counts WHERE queue = _queue UNION SELECT 'default'));
END $$;

-- Finds the first task of each profile. For one that has none, it returns where a new task would be.
CREATE FUNCTION find_fronts(_queue text, _profiles text[], _now bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT unnest(coalesce((
            SELECT ARRAY[-priority::bigint, due, seq] FROM task_states
            WHERE state = 'ready' AND queue = _queue AND profile = name AND expires IS NULL
            ORDER BY -priority::bigint, due, seq LIMIT 1
        ), ARRAY[0, _now, 0]))
        FROM unnest(_profiles) AS name
    );
END $$;

-- Returns fronts that no task is before.
CREATE FUNCTION before_fronts(_profiles text[]) RETURNS bigint[] IMMUTABLE
RETURN array_fill(-4294967296, ARRAY[3 * cardinality(_profiles)]);

-- Tells whether find_fronts has found any task.
CREATE FUNCTION has_task_at(_fronts bigint[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR _i IN 3 .. cardinality(_fronts) BY 3 LOOP
        IF _fronts[_i] > 0 THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;

{{define "lock the next of a profile" -}}
SELECT ctid FROM task_states
            WHERE state = 'ready' AND queue = _queue AND profile = _profiles[_i] COLLATE "C" AND expires IS NULL
                AND (-priority::bigint, due, seq) >= (_fronts[3 * _i - 2], _fronts[3 * _i - 1], _fronts[3 * _i])
            ORDER BY -priority::bigint, due, seq LIMIT _most FOR UPDATE SKIP LOCKED
{{- end -}}

-- Locks the best tasks that wait at or behind some fronts, and returns where their rows are.
CREATE FUNCTION lock_next(_queue text, _profiles text[], _fronts bigint[], _most int) RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    _rows tid[];
BEGIN
    FOR _i IN 1 .. cardinality(_profiles) LOOP
        _rows := _rows || ARRAY(
            {{template "lock the next of a profile"}}
        );
        IF cardinality(_rows) > _most THEN
            _rows := ARRAY(SELECT ctid FROM task_states WHERE ctid = ANY (_rows) ORDER BY priority DESC, due, seq LIMIT _most);
        END IF;
    END LOOP;
    IF cardinality(_rows) > 0 AND is_paused(_queue) THEN -- since the claim began, and these may have come after that
        RETURN '{}';
    END IF;
    RETURN _rows;
END $$;

{{/* A task that was recovered has no lease, and stays marked until the claim after this one. */ -}}
{{define "lease" -}}
UPDATE task_states SET lease = _token, expires = _expires, progress = 0, recovered = recovered AND lease IS NULL,
            replaceable = false
{{- end -}}

{{define "record the lease" -}}
INSERT INTO leases (token, expires, unsettled, queue, seqs)
    SELECT _token, _expires, count(*), _queue, array_agg(seq) FROM leased HAVING count(*) > 0
{{- end -}}

-- Leases tasks that the caller has locked. A claim may do that several times.
CREATE FUNCTION lease_rows(_queue text, _rows tid[], _token bigint, _expires bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH leased AS (
        {{template "lease"}}
        WHERE ctid = ANY (_rows) RETURNING seq
    )
    {{template "record the lease"}}
    ON CONFLICT (queue, token) DO UPDATE
    SET unsettled = leases.unsettled + excluded.unsettled, seqs = leases.seqs || excluded.seqs;
END $$;

CREATE FUNCTION is_paused(_queue text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM queues WHERE name = _queue AND paused);
END $$;

-- Leases the best tasks at or behind some fronts, or those of the key lines from a turn on. Given neither, it
-- searches for them, and tells how long that took and whether it saw a task in line. It returns one of the two for
-- the next claim. _dealt and _next are those of claim_in_turn.
CREATE FUNCTION api_claim(
    _queue text, _most int, _token bigint, _lease bigint, _fair boolean,
    INOUT _profiles text[], INOUT _fronts bigint[], INOUT _turn bigint[],
    OUT _paused boolean, OUT _search bigint, OUT _seen boolean, OUT _dealt bigint[], OUT _next bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
BEGIN
    _paused := is_paused(_queue);
    _search := 0;
    _seen := false;
    IF _paused THEN
        RETURN;
    ELSIF _fronts IS NULL AND _turn IS NULL THEN
        _fair := _fair OR has_key_lines(_queue);
        _profiles := profiles_of(_queue, _profiles);
        _fronts := find_fronts(_queue, _profiles, _now);
        _search := now_micros() - _now;
        _seen := has_task_at(_fronts);
    END IF;

    IF _turn IS NULL AND NOT _fair THEN
        PERFORM lease_rows(_queue, lock_next(_queue, _profiles, _fronts, _most), _token, _now + _lease);
    ELSIF _turn IS NOT NULL OR NOT claim_all(_queue, _profiles, _fronts, _seen, _most, _token, _lease, _now) THEN
        SELECT c._turn, c._dealt, api_claim._search + c._search, c._next INTO _turn, _dealt, _search, _next
        FROM claim_in_turn(_queue, _profiles, _fronts, _most, _token, _lease, _turn) c;
        _fronts := NULL;
    END IF;
END $$;

-- Enters a queue in the catalog, so that its worker shows before any push. It returns the settings that should not be off.
CREATE FUNCTION api_check(_queue text) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO queues (name) VALUES (_queue) ON CONFLICT DO NOTHING;
    RETURN ARRAY(SELECT name FROM unnest('{fsync, synchronous_commit, autovacuum}'::text[]) AS name
        WHERE current_setting(name) = 'off');
END $$;

CREATE FUNCTION api_pause(_queue text, _paused boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO queues VALUES (_queue, _paused) ON CONFLICT (name) DO UPDATE SET paused = _paused;
    PERFORM wake_workers(_queue);
END $$;
