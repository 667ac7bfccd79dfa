-- A write to a record. Those with one txn apply together. No two writes of a call name the same record.
CREATE TYPE record_write AS (
    txn int, part bytea, name bytea, expect bigint, value bytea, delete boolean, version bigint, ttl bigint, idx bytea, due bigint
);

-- Locks the partitions of some writes, and returns the txns with a record that is not at the expected
-- version. Partitions share a few locks, since the server has room for only so many.
CREATE FUNCTION conflicts(_writes record_write[]) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    _now bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(lock_key('records') # stripe)
    FROM (SELECT DISTINCT hashtext(encode(part, 'hex')) & 15 AS stripe FROM unnest(_writes) ORDER BY 1) stripes;
    _now := now_micros();
    RETURN ARRAY(
        SELECT DISTINCT txn FROM unnest(_writes) w
        WHERE expect <> -1 AND expect <> coalesce((
            SELECT version FROM store_records WHERE part = w.part AND name = w.name AND coalesce(expires > _now, true)
        ), 0)
    );
END $$;

CREATE FUNCTION write_records(_writes record_write[], _except int[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
BEGIN
    WITH writes AS (
        SELECT * FROM unnest(_writes) WHERE txn NOT IN (SELECT unnest(_except))
    ), deleted AS (
        DELETE FROM store_records WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM store_records WHERE part = w.part AND name = w.name) FROM writes w WHERE delete
        ))
    )
    INSERT INTO store_records (part, name, version, expires, idx, due, value)
    SELECT part, name, coalesce(version, nextval('record_versions')), _now + ttl, idx, _now + due, value
    FROM writes WHERE NOT delete
    ON CONFLICT (part, name) DO UPDATE
    SET version = excluded.version, expires = excluded.expires, idx = excluded.idx, due = excluded.due, value = excluded.value;
END $$;

-- Returns the txns that it refused.
CREATE FUNCTION api_commit(_json json) RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE
    _writes record_write[] := ARRAY(SELECT w FROM json_populate_recordset(NULL::record_write, _json) w);
    _refused int[] := conflicts(_writes);
BEGIN
    PERFORM write_records(_writes, _refused);
    RETURN QUERY SELECT unnest(_refused);
END $$;

-- Returns a row for the time, and then the records in order. One that is missing has version zero.
CREATE FUNCTION api_get(_parts bytea[], _names bytea[]) RETURNS TABLE (_now bigint, _version bigint, _value bytea)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    _now := now_micros();
    _version := 0;
    RETURN NEXT;
    RETURN QUERY
    SELECT _now, coalesce(r.version, 0), r.value FROM unnest(_parts, _names) AS k(part, name) LEFT JOIN LATERAL (
        SELECT * FROM store_records WHERE part = k.part AND name = k.name AND coalesce(expires > _now, true) LIMIT 1
    ) r ON true;
END $$;

CREATE FUNCTION api_due(_index bytea, _within bigint, _most int)
RETURNS TABLE (_part bytea, _name bytea, _version bigint, _value bytea)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _now bigint := now_micros();
BEGIN
    RETURN QUERY
    SELECT part, name, version, value FROM store_records
    WHERE idx = _index AND due <= _now + _within AND coalesce(expires > _now, true) ORDER BY due LIMIT _most;
END $$;
