-- Replaces the changes to a queue's counts by their sums. The caller holds the queue's history lock.
CREATE FUNCTION fold_counts(_queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH changes AS (DELETE FROM task_counts WHERE queue = _queue RETURNING *)
    INSERT INTO task_counts (queue, profile, state, tasks, bytes)
    SELECT _queue, profile, state, sum(tasks), sum(bytes) FROM changes GROUP BY profile, state HAVING sum(tasks) <> 0;
    IF NOT FOUND THEN -- an empty queue stays in the catalog
        INSERT INTO queues (name) VALUES (_queue) ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Wakes a queue's idle workers when the transaction commits.
--
-- Transactions that notify commit one at a time, across the whole server. So one that finds
-- another about to do it for the same queue leaves it at that, and the workers' poll makes up for
-- what they miss. The lock changes with time, lest one long transaction silence all others.
CREATE FUNCTION wake_workers(_queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock(lock_key('wake ' || _queue) # (now_micros() / 100000 % 16)) THEN
        PERFORM pg_notify(current_schema(), _queue);
    END IF;
END $$;

-- Returns, for each queue, a fingerprint that changes whenever the queue does.
CREATE FUNCTION api_watch(_queues text[]) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('transaction_read_only') = 'on' THEN -- an idle worker must notice a failover too
        RAISE read_only_sql_transaction;
    END IF;
    RETURN QUERY
    SELECT concat_ws(' ',
        (SELECT count(*) || ' ' || sum(n) FROM task_counts WHERE queue = watched.name),
        (SELECT min(expires) FROM leases WHERE queue = watched.name),
        (SELECT xmin FROM queues WHERE name = watched.name),
        (SELECT count(*) FROM limit_slots WHERE queue = watched.name))
    FROM unnest(_queues) AS watched(name);
END $$;
