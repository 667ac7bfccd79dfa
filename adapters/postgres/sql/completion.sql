-- A job completes its task inside its own transaction by adding a completion. It changes no other row, so
-- an open transaction holds up no other task. Whoever next takes the lease away, be it the worker, a claim
-- after a crash or an operator, first locks the task's row, and applies the completion instead.

-- Raises an error unless the task is still under that lease, so that the transaction cannot commit.
CREATE FUNCTION api_complete(_seq bigint, _token bigint, _settle json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- This lock keeps the lease from being taken away, and lets it be renewed.
    PERFORM FROM task_states WHERE seq = _seq AND lease = _token AND expires IS NOT NULL FOR KEY SHARE;
    IF FOUND THEN
        INSERT INTO completions VALUES (_seq, _settle) ON CONFLICT DO NOTHING;
    END IF;
    IF NOT FOUND THEN
        RAISE 'the task cannot be completed'
        USING ERRCODE = CASE why_not_held(_seq, _token) WHEN 'ran' THEN 'SQ001' WHEN 'cancelled' THEN 'SQ002' ELSE 'SQ003' END;
    END IF;
END $$;

CREATE FUNCTION is_completed(_seq bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM completions WHERE seq = _seq);
END $$;

-- Tells whether a task has succeeded under a lease. It locks nothing: the settle that follows applies a completion.
CREATE FUNCTION api_has_run(_seq bigint, _token bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN why_not_held(_seq, _token) = 'ran';
END $$;

-- Deletes and returns the completion of a task that the caller has locked, if there is one.
CREATE FUNCTION take_completion(_seq bigint) RETURNS settle LANGUAGE plpgsql AS $$
DECLARE
    _json json;
BEGIN
    DELETE FROM completions WHERE seq = _seq RETURNING settle INTO _json;
    RETURN json_populate_record(NULL::settle, _json);
END $$;

-- Applies a completion to a task that the caller has locked, or else the end of its delay or lease. The caller saves it.
CREATE FUNCTION complete_or_catch_up(_t task_states, _now bigint) RETURNS task_states LANGUAGE plpgsql AS $$
DECLARE
    _completion settle;
BEGIN
    IF _t.expires IS NOT NULL THEN
        _completion := take_completion(_t.seq);
    END IF;
    RETURN CASE WHEN _completion.seq IS NULL THEN catch_up(_t, _now) ELSE settled(_t, _completion, _now) END;
END $$;
