-- A task as a worker gets it. earlier is what earlier deliveries have left, and NULL for most tasks.
CREATE TYPE delivery AS (
    seq bigint, due bigint, waited bigint, priority int, profile text, awaited boolean, plain boolean,
    earlier json, id text, header bytea, payload bytea
);

CREATE FUNCTION earlier_deliveries(_t task_states) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object(
        'recovered', _t.recovered, 'attempts', _t.attempts, 'lost', _t.lost, 'unknown', _t.unknown,
        'retrying', _t.retrying, 'error', encode(_t.error, 'base64')
    );
END $$;

{{define "delivered state" -}}
seq, due, priority, profile, awaited, links IS NULL AND NOT has_key AND NOT awaited AND group_key IS NULL AS plain,
                    CASE WHEN recovered OR (attempts | lost | unknown | retrying) <> 0 OR error IS NOT NULL
                        THEN earlier_deliveries(task_states)
                    END AS earlier
{{- end -}}

{{/* Only a full join is sure to read each table once. */ -}}
{{define "deliveries" -}}
SELECT seq, due, _now - due, priority, profile, awaited, plain, earlier, id, header, payload FROM (
            SELECT * FROM (
                SELECT {{template "delivered state"}}
                FROM task_states WHERE {{.}} AND lease = _token AND expires IS NOT NULL ORDER BY seq
            ) s FULL JOIN (
                SELECT seq, id, header, payload FROM task_bodies WHERE {{.}} ORDER BY seq
            ) b USING (seq) OFFSET 0
        ) t WHERE due IS NOT NULL
{{- end -}}

-- Returns the tasks of a claim. It runs after their commit, so that a worker which stops reading holds no lock.
-- Tasks that lie close are read as a range.
CREATE FUNCTION api_deliveries(_queue text, _token bigint) RETURNS SETOF delivery
LANGUAGE plpgsql STABLE SET enable_hashjoin = off AS $$
DECLARE
    _now bigint := now_micros();
    _seqs bigint[];
    _first bigint;
    _last bigint;
BEGIN
    SELECT seqs, bounds.* INTO _seqs, _first, _last
    FROM leases, LATERAL (SELECT min(seq), max(seq) FROM unnest(seqs) AS seq) bounds
    WHERE queue = _queue AND token = _token;
    IF _last - _first < 3 * cardinality(_seqs) THEN
        RETURN QUERY {{template "deliveries" "seq BETWEEN _first AND _last"}};
    ELSIF FOUND THEN
        RETURN QUERY {{template "deliveries" "seq = ANY (_seqs)"}};
    END IF;
END $$;

-- The short way for a small claim from the front of one profile, which is api_claim and api_deliveries in one
-- statement. Since it answers before the commit, its answer must not have to wait for the worker to read it.
-- So a task of more than _largest bytes is leased, but comes back as a row of NULLs.
CREATE FUNCTION api_claim_few(
    _queue text, _most int, _token bigint, _lease bigint, _profiles text[], _fronts bigint[], _largest int
) RETURNS SETOF delivery LANGUAGE plpgsql AS $$
DECLARE
    _i constant int := 1;
    _now bigint := now_micros();
    _expires bigint := _now + _lease;
BEGIN
    RETURN QUERY
    WITH leased AS (
        {{template "lease"}}
        WHERE NOT EXISTS (SELECT FROM queues WHERE name = _queue AND paused) AND ctid = ANY (ARRAY(
            {{template "lock the next of a profile"}}
        )) RETURNING size + 2 * coalesce(length(error), 0) AS bytes, {{template "delivered state"}}
    ), recorded AS (
        {{template "record the lease"}}
    )
    SELECT d.* FROM leased l LEFT JOIN LATERAL (
        SELECT seq, due, _now - due, priority, profile, awaited, plain, earlier, id, header, payload
        FROM task_bodies WHERE seq = l.seq AND bytes + length(id) <= _largest OFFSET 0
    ) d ON true;
END $$;
