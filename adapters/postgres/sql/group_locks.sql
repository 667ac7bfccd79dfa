-- A transaction of the application locks the groups that it pushes to before it numbers its tasks, so that
-- they run in the order of both the pushes and the commits. Only producers take these locks, and the retry
-- of a debounced task.
--
-- A lock is a row that is added and at once deleted. Whoever adds the same row waits for that transaction to
-- end, under any isolation level. Advisory locks would do the same, but the server has room for only thousands.

CREATE FUNCTION lock_groups(_groups group_locks[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _rows tid[];
BEGIN
    WITH added AS (INSERT INTO group_locks SELECT * FROM unnest(_groups) ORDER BY queue, key RETURNING ctid)
    SELECT array_agg(ctid) INTO _rows FROM added;
    DELETE FROM group_locks WHERE ctid = ANY (_rows);
END $$;

-- Is lock_groups for a transaction that may push many times. To lock a group again takes longer each time,
-- so it remembers its latest locks, in a setting that a rollback undoes along with them.
CREATE FUNCTION lock_groups_once(_groups group_locks[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _held text := coalesce(current_setting('slmq.groups', true), '');
    _taken text;
BEGIN
    SELECT array_agg(g), string_agg(tag, '') INTO _groups, _taken
    FROM unnest(_groups) g, format('<%s>', to_hex(lock_key(g.queue || E'\n' || g.key))) AS tag
    WHERE strpos(_held, tag) = 0;
    IF _groups IS NOT NULL THEN
        PERFORM lock_groups(_groups);
        PERFORM set_config('slmq.groups', left(_taken || _held, 4000), true);
    END IF;
END $$;

-- Is lock_groups for slmq's own transactions, and raises lock_not_available rather than wait for a long one.
-- Unless _keep, it frees the locks at once, since pushes that overlap have no order.
CREATE FUNCTION try_groups(_groups group_locks[], _keep boolean) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '10ms' AS $$
BEGIN
    IF _keep THEN
        PERFORM lock_groups(_groups);
        RETURN;
    END IF;
    BEGIN
        INSERT INTO group_locks SELECT * FROM unnest(_groups) ORDER BY queue, key;
        RAISE SQLSTATE 'SQ004';
    EXCEPTION WHEN SQLSTATE 'SQ004' THEN
        RETURN;
    END;
END $$;
