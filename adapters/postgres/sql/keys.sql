-- Takes those of some unique keys that are free, and returns the holder of each. It waits for
-- a transaction that has taken one. A key that is held is not locked, and is no SQL error.
CREATE FUNCTION take_keys(_queue text, _keys text[], _ids text[], _seqs bigint[], _expiries bigint[], _now bigint)
RETURNS unique_keys[] LANGUAGE plpgsql AS $$
DECLARE
    _holders unique_keys[];
BEGIN
    LOOP
        DELETE FROM unique_keys WHERE queue = _queue AND key = ANY (_keys) AND coalesce(expires <= _now, false);
        INSERT INTO unique_keys (queue, key, id, seq, expires)
        SELECT _queue, key, id, seq, expires FROM unnest(_keys, _ids, _seqs, _expiries) AS wanted(key, id, seq, expires)
        ORDER BY key COLLATE "C", seq
        ON CONFLICT DO NOTHING;

        _holders := ARRAY( -- an old snapshot may also show a holder that has ended
            SELECT (SELECT k FROM unique_keys k WHERE queue = _queue AND key = wanted ORDER BY seq + 0 DESC LIMIT 1)
                FROM unnest(_keys) AS wanted
        );
        IF num_nulls(VARIADIC _holders) = 0 THEN -- or else one was freed just now
            RETURN _holders;
        END IF;
    END LOOP;
END $$;

-- Is take_keys, but rather than wait for another transaction it takes no key, and returns NULL.
CREATE FUNCTION try_keys(_queue text, _keys text[], _ids text[], _seqs bigint[], _expiries bigint[], _now bigint)
RETURNS unique_keys[] LANGUAGE plpgsql SET lock_timeout = '2ms' AS $$
BEGIN
    RETURN take_keys(_queue, _keys, _ids, _seqs, _expiries, _now);
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;

-- Returns the id of the task that holds a unique key, or an empty text.
CREATE FUNCTION api_key_holder(_queue text, _key text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT id FROM unique_keys WHERE queue = _queue AND key = _key AND coalesce(expires > now_micros(), true)
    ), '');
END $$;
