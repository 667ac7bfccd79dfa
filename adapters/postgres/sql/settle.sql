-- Renewals and plain successes take one statement for all. Their tasks' numbers come in
-- ascending order, so that width_bucket finds each row's place in the arrays.

CREATE TYPE settle AS (
    seq bigint, token bigint, verb text, attempts int, lost int, unknown bigint, retrying bigint, delay bigint,
    error bytea, result bytea, growth json, completing boolean
);

-- Returns the numbers in _all that are not in _done.
CREATE FUNCTION missing(_all bigint[], _done bigint[]) RETURNS bigint[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF cardinality(_done) = cardinality(_all) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(SELECT unnest(_all) EXCEPT SELECT unnest(_done));
END $$;

-- Tells why a holder cannot settle a task: it is cancelled or lost, or it ran or was otherwise settled
-- under that lease. If it is still leased, it is busy.
CREATE FUNCTION why_not_held(_seq bigint, _token bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((
        SELECT CASE
            WHEN lease = -_token THEN 'cancelled'
            WHEN lease IS DISTINCT FROM _token THEN 'lost'
            WHEN has_run(state) OR is_completed(seq) THEN 'ran'
            WHEN expires IS NULL THEN 'settled'
            ELSE 'busy'
        END FROM task_states WHERE seq = _seq
    ), 'lost');
END $$;

CREATE FUNCTION refusals(_seqs bigint[], _tokens bigint[], _done bigint[]) RETURNS TABLE (_position int, _reason text)
LANGUAGE plpgsql AS $$
DECLARE
    _seq bigint;
BEGIN
    FOREACH _seq IN ARRAY missing(_seqs, _done) LOOP
        _position := width_bucket(_seq, _seqs);
        _reason := why_not_held(_seq, _tokens[_position]);
        RETURN NEXT;
    END LOOP;
END $$;

-- Locks some roots in the order of their numbers. It does not wait for a job that is completing one.
CREATE FUNCTION api_lock_roots(_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM task_states WHERE seq = ANY (ARRAY(SELECT seq FROM task_bodies WHERE id = ANY (_ids))) FOR NO KEY UPDATE;
END $$;

-- Notes that tasks have been settled, given the token of each. It waits for no other settle of the
-- same claim: a row of leases that is left over goes when it expires.
CREATE FUNCTION count_settled(_queue text, _tokens bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _row tid;
    _unsettled int;
BEGIN
    IF _tokens[1] <> ANY (_tokens) THEN
        PERFORM count_settled(_queue, array_agg(token)) FROM unnest(_tokens) AS token GROUP BY token;
        RETURN;
    END IF;
    SELECT ctid, unsettled - cardinality(_tokens) INTO _row, _unsettled FROM leases
    WHERE queue = _queue AND token = _tokens[1] FOR UPDATE SKIP LOCKED;
    IF _unsettled <= 0 THEN
        DELETE FROM leases WHERE ctid = _row;
    ELSIF FOUND THEN
        UPDATE leases SET unsettled = _unsettled WHERE ctid = _row;
    END IF;
END $$;

-- A lease that has run out is renewed too, as long as no claim has noticed: the task has had no other holder.
CREATE FUNCTION api_renew(_queue text, _seqs bigint[], _tokens bigint[], _progress float8[], _lease bigint)
RETURNS TABLE (_position int, _reason text) LANGUAGE plpgsql AS $$
DECLARE
    _expires bigint := now_micros() + _lease;
    _done bigint[];
BEGIN
    WITH renewed AS (
        UPDATE task_states SET expires = _expires, progress = coalesce(nullif(_progress[width_bucket(seq, _seqs)], -1), progress)
        WHERE seq = ANY (_seqs) AND lease = _tokens[width_bucket(seq, _seqs)] AND expires IS NOT NULL
        RETURNING seq
    )
    SELECT array_agg(seq) INTO _done FROM renewed;
    UPDATE leases SET expires = _expires WHERE queue = _queue AND token = ANY (_tokens) AND expires > _expires;
    RETURN QUERY SELECT * FROM refusals(_seqs, _tokens, _done);
END $$;

-- The short way for successes that are alike and have no result. It takes only tasks that are
-- tied to nothing, and tells whether those were all.
CREATE FUNCTION finish_plain(_queue text, _seqs bigint[], _tokens bigint[], _profile text, _attempts int) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _done bigint[];
    _bytes bigint;
BEGIN
    WITH ran AS (
        UPDATE task_states SET state = 'finished', at = _now, expires = NULL, progress = 1, attempts = _attempts,
            lost = 0, unknown = 0, retrying = 0, held_in = NULL
        FROM ranges_of(_seqs)
        WHERE seq BETWEEN _first AND _last AND lease = _tokens[width_bucket(seq, _seqs)] AND expires IS NOT NULL
            AND profile = _profile AND links IS NULL AND NOT has_key AND NOT awaited AND group_key IS NULL
        RETURNING lease, size
    )
    SELECT array_agg(lease), sum(size) INTO _done, _bytes FROM ran;
    IF _done IS NULL THEN
        RETURN false;
    END IF;
    INSERT INTO task_counts (queue, profile, state, tasks, bytes)
    VALUES (_queue, _profile, 'ready', -cardinality(_done), 0), (_queue, _profile, 'finished', cardinality(_done), _bytes);
    PERFORM count_settled(_queue, _done);
    RETURN cardinality(_done) = cardinality(_seqs);
END $$;

CREATE FUNCTION api_finish_plain(_queue text, _seqs bigint[], _tokens bigint[], _profile text, _attempts int)
RETURNS TABLE (_position int, _reason text) LANGUAGE plpgsql AS $$
DECLARE
    _each int[];
BEGIN
    IF NOT finish_plain(_queue, _seqs, _tokens, _profile, _attempts) THEN
        _each := ARRAY[cardinality(_seqs)];
        RETURN QUERY SELECT * FROM api_finish(
            _queue, _seqs, _tokens, array_fill(_attempts, _each), array_fill(0, _each), array_fill(0::bigint, _each),
            array_fill(0::bigint, _each), NULL
        );
    END IF;
END $$;

CREATE FUNCTION api_finish(
    _queue text, _seqs bigint[], _tokens bigint[], _attempts int[], _lost int[], _unknown bigint[], _retrying bigint[],
    _results bytea[]
) RETURNS TABLE (_position int, _reason text) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _done bigint[];
    _holders bigint[];
    _vacated text[];
    _notices notice[];
    _settled bigint[];
BEGIN
    WITH ran AS (
        UPDATE task_states SET state = state_after_run(open, failed, holds, member, awaited), at = _now,
            expires = NULL, progress = 1, held_in = NULL, group_place = NULL,
            attempts = _attempts[width_bucket(seq, _seqs)],
            lost = _lost[width_bucket(seq, _seqs)],
            unknown = _unknown[width_bucket(seq, _seqs)],
            retrying = _retrying[width_bucket(seq, _seqs)],
            result = _results[width_bucket(seq, _seqs)],
            size = size + coalesce(length(_results[width_bucket(seq, _seqs)]), 0)
        FROM ranges_of(_seqs)
        WHERE seq BETWEEN _first AND _last AND lease = _tokens[width_bucket(seq, _seqs)] AND expires IS NOT NULL
        RETURNING seq, lease, profile, state, failed, size, run_bytes, has_key, links, group_key,
            stuck_waits > 0 AS was_stuck, is_stuck(state, open, stuck_open, stuck_waits) AS stuck
    ), counts AS (
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT _queue, profile, move.state, n * sign, bytes
        FROM (SELECT profile, state, failed, count(*) AS n, sum(size + run_bytes) AS bytes FROM ran GROUP BY profile, state, failed) sums,
            LATERAL (VALUES (counted('ready', failed), -1), (counted(sums.state, failed), 1)) AS move(state, sign)
    )
    SELECT coalesce(array_agg(seq), '{}'), array_agg(lease), array_agg(group_key) FILTER (WHERE group_key IS NOT NULL),
        array_agg(seq) FILTER (WHERE has_key AND has_finished(state)),
        array_agg((links, events_between('ready', failed, was_stuck, state, failed, stuck), size, NULL, NULL, NULL)::notice)
            FILTER (WHERE links IS NOT NULL)
    INTO _done, _settled, _vacated, _holders, _notices FROM ran;

    IF _holders IS NOT NULL THEN
        DELETE FROM unique_keys WHERE seq = ANY (_holders);
    END IF;
    IF _notices IS NOT NULL THEN
        PERFORM propagate(_notices, _now);
    END IF;
    IF _vacated IS NOT NULL THEN
        PERFORM advance_groups(_queue, _vacated, true, _now);
    END IF;
    PERFORM count_settled(_queue, _settled);
    IF cardinality(_done) < cardinality(_seqs) THEN
        RETURN QUERY SELECT * FROM refusals(_seqs, _tokens, _done);
    END IF;
END $$;

-- Returns a leased task as a settle leaves it. The caller saves it.
CREATE FUNCTION settled(_t task_states, _s settle, _now bigint) RETURNS task_states LANGUAGE plpgsql AS $$
BEGIN
    _t.expires := NULL;
    IF _s.verb = 'leave' THEN
        _t.progress := 0;
        RETURN _t;
    END IF;
    _t.attempts := _s.attempts;
    _t.lost := _s.lost;
    _t.unknown := _s.unknown;
    _t.retrying := _s.retrying;
    IF _s.verb = 'done' THEN
        RETURN succeed(_t, _s.result, _s.growth, _now);
    END IF;
    IF _s.error IS NOT NULL THEN
        _t.error := _s.error;
        _t.failures := _t.failures[greatest(cardinality(_t.failures) + 2 - {{.MaxFailures}}, 1):]
            || (_t.attempts, _now, _s.error)::failure;
    END IF;
    IF _s.verb = 'bury' THEN
        _t.state := 'buried';
        _t.at := _now;
        RETURN _t;
    END IF;
    _t.progress := 0;
    _t.due := coalesce(_now + _s.delay, _t.due);
    RETURN enqueue(_t, _now);
END $$;

-- Takes all settles but renewals and plain successes. A task that its job has completed in a transaction
-- succeeds, whatever the settle says, and the verb check does nothing but that. While that transaction
-- is open, the reason is busy.
CREATE FUNCTION api_settle(_queue text, _json json) RETURNS TABLE (_position int, _reason text) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _s settle;
    _completion settle;
    _t task_states;
    _olds task_states[];
    _news task_states[];
BEGIN
    _position := 0;
    FOR _s IN SELECT * FROM json_populate_recordset(NULL::settle, _json) LOOP
        _position := _position + 1;
        _t := NULL;
        IF NOT _s.completing OR is_completed(_s.seq) THEN
            SELECT * INTO _t FROM task_states WHERE seq = _s.seq AND lease = _s.token AND expires IS NOT NULL FOR UPDATE;
        ELSIF _s.verb <> 'check' THEN
            SELECT * INTO _t FROM task_states WHERE seq = _s.seq AND lease = _s.token AND expires IS NOT NULL
                FOR UPDATE SKIP LOCKED;
        END IF;
        IF _t.seq IS NULL THEN
            _reason := why_not_held(_s.seq, _s.token);
            RETURN NEXT;
            CONTINUE;
        END IF;
        _completion := take_completion(_t.seq);
        IF _completion.seq IS NOT NULL THEN
            _s := _completion;
            _reason := 'ran';
            RETURN NEXT;
        END IF;
        _olds := _olds || _t;
        _news := _news || settled(_t, _s, _now);
    END LOOP;
    PERFORM count_settled(_queue, array_agg(lease)) FROM unnest(_olds);
    PERFORM propagate(save(_olds, _news, _now), _now);
END $$;
