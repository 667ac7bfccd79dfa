-- Every change to a task that is not a plain push, claim or success goes through save or remove.
-- They return notices, which propagate turns into signals to the linked tasks.

-- A task has joined a group or, if vacated, the first has left it. The next is not due before a time.
CREATE TYPE group_change AS (queue text, key text, vacated boolean, lease_end bigint);

CREATE TYPE event AS ENUM (
    'ran', 'finished', 'failed', 'reopened', 'abandoned', 'deleted', 'retired', 'stuck', 'unstuck', 'dropped'
);

-- Some events have happened to a task that has links, or something has to a group.
CREATE TYPE notice AS (links link[], events event[], bytes int, cause_id text, cause_error bytea, change group_change);

CREATE FUNCTION group_notice(_queue text, _key text, _vacated boolean, _lease_end bigint) RETURNS notice IMMUTABLE
RETURN (NULL, NULL, 0, NULL, NULL, (_queue, _key, _vacated, coalesce(_lease_end, 0))::group_change)::notice;

CREATE FUNCTION signal_on(_l link, _event event) RETURNS signal IMMUTABLE
RETURN CASE _event
    WHEN 'ran' THEN (_l).ran WHEN 'finished' THEN (_l).finished WHEN 'failed' THEN (_l).failed
    WHEN 'reopened' THEN (_l).reopened WHEN 'abandoned' THEN (_l).abandoned WHEN 'deleted' THEN (_l).deleted
    WHEN 'retired' THEN (_l).retired WHEN 'stuck' THEN (_l).stuck WHEN 'unstuck' THEN (_l).unstuck
    WHEN 'dropped' THEN (_l).dropped
END;

CREATE FUNCTION linked_id(_prefix text, _number int) RETURNS text IMMUTABLE
RETURN CASE _number WHEN 0 THEN _prefix ELSE _prefix || '.' || _number::text END;

-- The sum of the signals for one task. The cause is the position of the notice that sets it.
CREATE TYPE inbox AS (
    seq bigint, unblocks int, open int, failed int, holds int, runs int, bytes bigint, cause int,
    remove boolean, remove_dormant boolean, stuck_open int, stuck_waits int
);

CREATE FUNCTION events_between(
    _old state, _old_failed int, _was_stuck boolean, _new state, _new_failed int, _is_stuck boolean
) RETURNS event[] IMMUTABLE
RETURN array_remove(ARRAY[
    CASE WHEN has_run(_new) AND NOT has_run(_old) THEN 'ran'::event END,
    CASE WHEN has_finished(_new) AND NOT has_finished(_old) THEN 'finished'::event END,
    CASE WHEN has_failed(_new, _new_failed) AND NOT has_failed(_old, _old_failed) THEN 'failed'::event END,
    CASE WHEN has_failed(_old, _old_failed) AND NOT has_failed(_new, _new_failed) THEN 'reopened'::event END,
    CASE WHEN has_retired(_new) AND NOT has_retired(_old) THEN 'retired'::event END,
    CASE WHEN _is_stuck AND NOT _was_stuck THEN 'stuck'::event WHEN _was_stuck AND NOT _is_stuck THEN 'unstuck' END
], NULL);

CREATE FUNCTION notice_of(_old task_states, _t task_states) RETURNS notice LANGUAGE plpgsql STABLE AS $$
DECLARE
    _n notice := (_t.links, NULL, _t.size, NULL, NULL, NULL);
BEGIN
    _n.events := events_between(
        _old.state, _old.failed, is_stuck(_old.state, _old.open, _old.stuck_open, _old.stuck_waits),
        _t.state, _t.failed, is_stuck(_t.state, _t.open, _t.stuck_open, _t.stuck_waits)
    );
    IF 'failed' = ANY (_n.events) AND _t.state = 'buried' THEN
        _n.cause_id := (SELECT id FROM task_bodies WHERE seq = _t.seq);
        _n.cause_error := substr(_t.error, 1, {{.MaxCause}});
    ELSIF 'failed' = ANY (_n.events) THEN
        _n.cause_id := _t.cause_id;
        _n.cause_error := _t.cause_error;
    END IF;
    RETURN _n;
END $$;

-- Replaces tasks that the caller has locked.
CREATE FUNCTION save(_olds task_states[], _news task_states[], _now bigint) RETURNS notice[] LANGUAGE plpgsql AS $$
DECLARE
    _old task_states;
    _t task_states;
    _notices notice[];
    _ended bigint[];
    _woken text[] := '{}';
BEGIN
    IF _news IS NULL THEN
        RETURN NULL;
    END IF;
    FOR _i IN 1 .. cardinality(_news) LOOP
        _old := _olds[_i];
        _t := _news[_i];
        IF _t.state = 'in_key_line' AND _t.expires IS NULL THEN -- its key line may be gone, so it goes back in line
            _t := enqueue(_t, _now);
        END IF;
        IF has_run(_t.state) THEN
            _t.state := state_after_run(_t.open, _t.failed, _t.holds, _t.member, _t.awaited);
            IF NOT has_run(_old.state) OR has_ended(_t.state, _t.failed) <> has_ended(_old.state, _old.failed) THEN
                _t.at := _now;
            END IF;
        ELSIF _t.state IN ('ready', 'delayed') AND _t.expires IS NULL AND _t.queue <> ALL (_woken) THEN
            _woken := _woken || _t.queue;
            PERFORM wake_workers(_t.queue);
        END IF;
        _t.held_in := CASE WHEN _t.state IN ('held', 'in_key_line') THEN _t.held_in END;

        IF _t.state = 'in_group' AND _t.group_place IS NULL THEN
            _t.group_place := nextval('task_numbers');
            _notices := _notices || group_notice(_t.queue, _t.group_key, false, NULL);
        ELSIF _t.group_place IS NOT NULL AND _t.state >= 'forwarded' THEN
            _t.replaceable := false;
            _t.group_place := CASE WHEN _t.state = 'forwarded' AND _t.group_place = 0 THEN 0 END;
            IF _old.group_place = 0 AND _t.group_place IS NULL THEN -- a cancelled job may run until its lease ends
                _notices := _notices || group_notice(_t.queue, _t.group_key, true, CASE WHEN _t.lease < 0 THEN _old.expires END);
            END IF;
        END IF;
        _news[_i] := _t;

        IF _t.has_key AND has_ended(_t.state, _t.failed) THEN
            _ended := _ended || _t.seq;
        ELSIF _t.has_key AND has_ended(_old.state, _old.failed) THEN
            PERFORM take_keys(queue, ARRAY[unique_key], ARRAY[id], ARRAY[seq], NULL, _now) FROM task_bodies WHERE seq = _t.seq;
        END IF;
        IF _t.links IS NOT NULL AND (
            _t.state <> _old.state OR _t.failed <> _old.failed
            OR is_stuck(_t.state, _t.open, _t.stuck_open, _t.stuck_waits)
                <> is_stuck(_old.state, _old.open, _old.stuck_open, _old.stuck_waits)
        ) THEN
            _notices := _notices || notice_of(_old, _t);
        END IF;
    END LOOP;

    -- A join by ctid leaves the planner no choice.
    UPDATE task_states s SET
        due = n.due, at = n.at, lease = n.lease, expires = n.expires, delay = n.delay, unknown = n.unknown,
        run_bytes = n.run_bytes, progress = n.progress, state = n.state, priority = n.priority, size = n.size,
        attempts = n.attempts, lost = n.lost, waits = n.waits, open = n.open, failed = n.failed, holds = n.holds,
        tree_size = n.tree_size, runs = n.runs, last_number = n.last_number, recovered = n.recovered, awaited = n.awaited,
        profile = n.profile, held_in = n.held_in, error = n.error, result = n.result, failures = n.failures,
        links = n.links, cause_id = n.cause_id, cause_error = n.cause_error, retrying = n.retrying,
        stuck_open = n.stuck_open, stuck_waits = n.stuck_waits, group_place = n.group_place, replaceable = n.replaceable
    FROM unnest(_news) n
    WHERE s.ctid = (SELECT ctid FROM task_states WHERE seq = n.seq);

    INSERT INTO task_counts (queue, profile, state, tasks, bytes)
    SELECT queue, profile, state, sum(tasks), sum(bytes) FROM (
        SELECT queue, profile, counted(state, failed) AS state, -1 AS tasks, -size - run_bytes AS bytes FROM unnest(_olds)
        UNION ALL
        SELECT queue, profile, counted(state, failed), 1, size + run_bytes FROM unnest(_news)
    ) changes GROUP BY queue, profile, state;

    IF _ended IS NOT NULL THEN
        DELETE FROM unique_keys WHERE seq = ANY (_ended);
    END IF;
    RETURN _notices;
END $$;

-- Deletes rows, or with _only those of them that are still in that state.
CREATE FUNCTION remove(_rows tid[], _only state) RETURNS notice[] LANGUAGE plpgsql AS $$
DECLARE
    _seqs bigint[];
    _open bigint[];
    _leased bigint[];
    _notices notice[];
BEGIN
    WITH gone AS (
        DELETE FROM task_states WHERE ctid = ANY (_rows) AND state = coalesce(_only, state)
        RETURNING seq, queue, profile, state, counted(state, failed), size + run_bytes AS bytes, links,
            has_ended(state, failed) AS ended, is_stuck(state, open, stuck_open, stuck_waits) AS stuck,
            group_key, group_place, expires
    ), counts AS (
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT queue, profile, counted, -count(*), -sum(bytes) FROM gone GROUP BY queue, profile, counted
    )
    SELECT array_agg(seq), array_agg(seq) FILTER (WHERE NOT ended), array_agg(seq) FILTER (WHERE expires IS NOT NULL), array_agg((
        links,
        array_remove(ARRAY[
            CASE WHEN NOT ended THEN 'abandoned'::event END, 'deleted', CASE WHEN NOT has_retired(state) THEN 'retired'::event END,
            CASE WHEN NOT has_finished(state) AND NOT stuck THEN 'dropped'::event END
        ], NULL),
        0, CASE WHEN NOT ended THEN (SELECT id FROM task_bodies WHERE seq = gone.seq) END, NULL, NULL
    )::notice) FILTER ( -- a finished leaf has nobody to tell
        WHERE links IS NOT NULL AND (state <> 'kept' OR EXISTS (SELECT FROM unnest(links) WHERE num_nonnulls(deleted, retired) > 0))
    ) || array_agg(group_notice(queue, group_key, true, expires)) FILTER (WHERE group_place = 0)
    INTO _seqs, _open, _leased, _notices FROM gone;

    DELETE FROM task_bodies USING ranges_of(_seqs) WHERE seq BETWEEN _first AND _last;
    IF _open IS NOT NULL THEN
        DELETE FROM unique_keys WHERE seq = ANY (_open) AND expires IS NULL;
    END IF;
    IF _leased IS NOT NULL THEN
        DELETE FROM completions WHERE seq = ANY (_leased);
    END IF;
    RETURN _notices;
END $$;

-- Locks tasks in the order of their numbers, and returns where their rows are.
CREATE FUNCTION lock_rows(_seqs bigint[]) RETURNS tid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT ctid FROM task_states WHERE seq = ANY (_seqs) FOR UPDATE);
END $$;

CREATE FUNCTION inboxes_of(_notices notice[]) RETURNS inbox[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (
            seq, unblocks, open, failed, holds, runs, bytes, cause, remove, remove_dormant, stuck_open, stuck_waits
        )::inbox FROM (
            SELECT (SELECT seq FROM task_bodies b WHERE b.id = target.id AND b.queue = sent.queue) AS seq,
                count(*) FILTER (WHERE signal = 'unblock') AS unblocks,
                -count(*) FILTER (WHERE signal = 'subtract_open') AS open,
                sum(CASE signal WHEN 'add_failed' THEN 1 WHEN 'subtract_failed' THEN -1 ELSE 0 END) AS failed,
                -count(*) FILTER (WHERE signal = 'subtract_hold') AS holds,
                count(*) FILTER (WHERE signal = 'add_run') AS runs,
                sum(CASE signal WHEN 'add_run' THEN bytes ELSE 0 END) AS bytes,
                max(notice) FILTER (WHERE signal IN ('add_failed', 'subtract_failed')) AS cause,
                bool_or(signal = 'remove') AS remove,
                bool_or(signal = 'remove_dormant') AS remove_dormant,
                sum(CASE signal WHEN 'add_stuck_open' THEN 1 WHEN 'subtract_stuck_open' THEN -1 ELSE 0 END) AS stuck_open,
                sum(CASE signal WHEN 'add_stuck_wait' THEN 1 WHEN 'subtract_stuck_wait' THEN -1 ELSE 0 END) AS stuck_waits
            FROM (
                SELECT notice, bytes, signal_on(link, event) AS signal, (link).queue, (link).prefix,
                    generate_series((link).first, (link).last) AS number
                FROM (
                    SELECT notice, bytes, link, unnest(events) AS event FROM (
                        SELECT ordinality AS notice, bytes, events, unnest(links) AS link FROM unnest(_notices) WITH ORDINALITY
                    ) links
                ) events WHERE signal_on(link, event) IS NOT NULL
            ) sent, LATERAL (SELECT linked_id(prefix, number) AS id) target
            GROUP BY queue, id OFFSET 0
        ) sums WHERE seq IS NOT NULL ORDER BY seq
    );
END $$;

-- The short way for inboxes that only unblock, given their tasks in ascending order and the number of signals for
-- each. It takes the tasks that go on waiting or straight into line, and returns inboxes for the others, or NULL.
CREATE FUNCTION unblock(_seqs bigint[], _signals int[], _now bigint) RETURNS inbox[] LANGUAGE plpgsql AS $$
DECLARE
    _blocked state := 'blocked'; -- a constant would let the planner choose an index of states
    _done bigint[];
    _queues text[];
BEGIN
    WITH changed AS (
        UPDATE task_states SET waits = waits - _signals[width_bucket(seq, _seqs)],
            state = CASE waits WHEN _signals[width_bucket(seq, _seqs)] THEN 'ready' ELSE state END,
            due = CASE waits WHEN _signals[width_bucket(seq, _seqs)] THEN _now ELSE due END,
            at = CASE WHEN waits > _signals[width_bucket(seq, _seqs)] THEN at END
        WHERE seq = ANY (_seqs) AND state = _blocked AND waits >= _signals[width_bucket(seq, _seqs)]
            AND delay IS NULL AND due <= _now AND failed = 0 AND NOT no_job AND group_key IS NULL
        RETURNING seq, queue, profile, waits
    ), counts AS (
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT queue, profile, move.state, n * move.sign, 0
        FROM (SELECT queue, profile, count(*) AS n FROM changed WHERE waits = 0 GROUP BY queue, profile) sums,
            (VALUES ('blocked'::state, -1), ('ready', 1)) AS move(state, sign)
        RETURNING queue
    )
    SELECT ARRAY(SELECT seq FROM changed), ARRAY(SELECT DISTINCT queue FROM counts) INTO _done, _queues;
    PERFORM wake_workers(queue) FROM unnest(_queues) AS queue;
    IF cardinality(_done) = cardinality(_seqs) THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(
        SELECT (seq, _signals[width_bucket(seq, _seqs)], 0, 0, 0, 0, 0, NULL, false, false, 0, 0)::inbox
        FROM unnest(missing(_seqs, _done)) AS seq ORDER BY seq
    );
END $$;

-- The short way for inboxes that only count the progress of a tree, given in ascending order of their tasks. It locks
-- all of those in that order, changes the ones that go on waiting for a child that can run, and returns the other inboxes.
CREATE FUNCTION count_progress(_inboxes inbox[]) RETURNS inbox[] LANGUAGE plpgsql AS $$
DECLARE
    _seqs bigint[];
    _open int[];
    _runs int[];
    _bytes bigint[];
    _rows tid[];
BEGIN
    SELECT array_agg(seq), array_agg(runs), array_agg(bytes), array_agg(CASE
        WHEN (unblocks, failed, holds, stuck_open, stuck_waits) = (0, 0, 0, 0, 0) AND cause IS NULL AND NOT remove_dormant THEN open
    END) INTO _seqs, _runs, _bytes, _open FROM unnest(_inboxes);
    _rows := ARRAY(SELECT ctid FROM task_states WHERE seq = ANY (_seqs) FOR NO KEY UPDATE);
    WITH counted AS (
        UPDATE task_states SET open = open + _open[width_bucket(seq, _seqs)], runs = runs + _runs[width_bucket(seq, _seqs)],
            run_bytes = run_bytes + _bytes[width_bucket(seq, _seqs)]
        WHERE ctid = ANY (_rows) AND open + _open[width_bucket(seq, _seqs)] > greatest(stuck_open, 0) RETURNING seq
    )
    SELECT array_agg(i) INTO _inboxes FROM unnest(_inboxes) i WHERE seq NOT IN (SELECT seq FROM counted);
    RETURN _inboxes;
END $$;

-- Applies each inbox to its task. _notices are those that the inboxes came from.
CREATE FUNCTION deliver(_inboxes inbox[], _notices notice[], _now bigint) RETURNS notice[] LANGUAGE plpgsql AS $$
DECLARE
    _in inbox;
    _t task_states;
    _olds task_states[];
    _news task_states[];
    _unwanted bigint[];
BEGIN
    FOREACH _in IN ARRAY _inboxes LOOP
        -- A signal takes no lease away, so it need not wait for a job that is completing the task.
        SELECT * INTO _t FROM task_states WHERE seq = _in.seq FOR NO KEY UPDATE;
        CONTINUE WHEN NOT FOUND;
        IF _in.remove_dormant AND _t.state = 'dormant' AND _in.unblocks < _t.waits THEN
            _unwanted := _unwanted || _t.seq;
            CONTINUE;
        END IF;
        _olds := _olds || _t;
        _t.open := _t.open + _in.open;
        _t.failed := _t.failed + _in.failed;
        _t.holds := _t.holds + _in.holds;
        _t.stuck_open := _t.stuck_open + _in.stuck_open;
        _t.stuck_waits := _t.stuck_waits + _in.stuck_waits;
        _t.runs := _t.runs + _in.runs;
        _t.run_bytes := _t.run_bytes + _in.bytes;
        IF _in.cause IS NOT NULL THEN
            _t.cause_id := _notices[_in.cause].cause_id;
            _t.cause_error := _notices[_in.cause].cause_error;
        END IF;
        IF _in.unblocks > 0 AND _t.waits > 0 THEN
            _t.waits := greatest(_t.waits - _in.unblocks, 0);
            IF _t.waits = 0 AND _t.state IN ('blocked', 'dormant') THEN
                _t.delay := coalesce(_t.delay, 0);
                -- The caller may have waited for a lock since _now, while the job that this task waits for was still running.
                _t := enqueue(_t, CASE WHEN _t.delay > 0 THEN now_micros() ELSE _now END);
            END IF;
        END IF;
        _news := _news || _t;
    END LOOP;
    RETURN save(_olds, _news, _now) || CASE WHEN _unwanted IS NOT NULL THEN remove(lock_rows(_unwanted), NULL) END;
END $$;

-- Applies the signals of some notices, and those that follow from them, and then advances the groups
-- that have changed. It takes short ways for the signals that are sent most.
CREATE FUNCTION propagate(_notices notice[], _now bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _removed bigint[];
    _unblocked bigint[];
    _signals int[];
    _others inbox[];
    _next notice[];
    _changes group_change[];
BEGIN
    WHILE cardinality(_notices) > 0 LOOP
        SELECT array_agg(seq) FILTER (WHERE remove),
            array_agg(seq) FILTER (WHERE only_unblocks), array_agg(unblocks) FILTER (WHERE only_unblocks),
            array_agg(i) FILTER (WHERE NOT remove AND NOT only_unblocks),
            _changes || ARRAY(SELECT change FROM unnest(_notices) WHERE (change).key IS NOT NULL)
        INTO _removed, _unblocked, _signals, _others, _changes
        FROM unnest(inboxes_of(_notices)) i,
            LATERAL (SELECT unblocks > 0 AND open = 0 AND holds = 0 AND runs = 0 AND cause IS NULL
                AND stuck_open = 0 AND stuck_waits = 0 AND NOT remove AND NOT remove_dormant AS only_unblocks) kind;

        _next := NULL;
        _others := CASE WHEN _others IS NOT NULL THEN count_progress(_others) END;
        IF _others IS NOT NULL THEN
            _next := deliver(_others, _notices, _now);
        END IF;
        _others := CASE WHEN _unblocked IS NOT NULL THEN unblock(_unblocked, _signals, _now) END;
        IF _others IS NOT NULL THEN
            _next := _next || deliver(_others, NULL, _now);
        END IF;
        IF _removed IS NOT NULL THEN
            _next := _next || remove(lock_rows(_removed), NULL);
        END IF;
        _notices := _next;
    END LOOP;
    IF cardinality(_changes) > 0 THEN
        PERFORM apply_group_changes(_changes, _now);
    END IF;
END $$;
