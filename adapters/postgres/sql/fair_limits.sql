-- The steps of a fair claim under limits. A limit holds back a refused task's key line, and the task stays in that.

-- Fills the key lines, and tells whether tasks are left for the next claim. _jobs are those that have limits.
CREATE FUNCTION api_fill_key_lines(_queue text, _profiles text[], _jobs bytea[], _now bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    _profiles := profiles_of(_queue, _profiles);
    RETURN fill_key_lines(_queue, _profiles, before_fronts(_profiles), _jobs, _now);
END $$;

-- Is api_candidates for a fair claim, but returns the tasks of one deal, which may not be all.
CREATE FUNCTION api_deal(_queue text, _profiles text[], _most int) RETURNS TABLE (_seq bigint, _profile text, _lane bytea)
LANGUAGE plpgsql AS $$
DECLARE
    _chosen text[] := profiles_of(_queue, _profiles);
    _rows tid[] := (deal(_queue, _chosen, _most, now_micros(), NULL))._rows;
BEGIN
    IF _rows IS NULL AND has_task_at(find_fronts(_queue, _chosen, 0)) THEN
        RETURN QUERY VALUES (0::bigint, '', ''::bytea);
    END IF;
    RETURN QUERY
    SELECT t.* FROM unnest(_rows) AS place, LATERAL (SELECT seq, profile, lane FROM task_states WHERE ctid = place OFFSET 0) t;
END $$;

-- Sends the key lines of some tasks that have started to the back.
CREATE FUNCTION api_rotate(_queue text, _seqs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM rotate(_queue, ARRAY(
        SELECT (SELECT ctid FROM key_lines WHERE queue = _queue AND name = (SELECT held_in FROM task_states WHERE seq = number))
        FROM unnest(_seqs) AS number
    ));
END $$;

-- Is api_hold for tasks in key lines. One that was put into its line under other limits first moves to its own.
CREATE FUNCTION api_hold_key_lines(_queue text, _seqs bigint[], _lanes bytea[], _untils bigint[], _digest text, _jobs bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _strays tid[] := ARRAY(
        SELECT ctid FROM task_states
        WHERE seq = ANY (_seqs) AND held_in IS DISTINCT FROM key_line_name(lane, profile, priority, _jobs)
    );
BEGIN
    IF cardinality(_strays) > 0 THEN
        PERFORM move_to_key_lines(_queue, _strays, _jobs, now_micros());
    END IF;
    UPDATE key_lines l SET held_in = refused.lane, task_lane = refused.task_lane FROM (
        SELECT DISTINCT ON (t.held_in) t.held_in AS name, r.lane, t.lane AS task_lane
        FROM unnest(_seqs, _lanes) AS r(seq, lane), LATERAL (SELECT * FROM task_states WHERE seq = r.seq OFFSET 0) t
    ) refused
    WHERE l.ctid = (SELECT ctid FROM key_lines WHERE queue = _queue AND name = refused.name) AND l.opens IS NULL;
    PERFORM close_lanes(_queue, _lanes, _untils, _digest);
END $$;

-- Returns the first key lines in a lane, with the lane of the task for which each was held back.
CREATE FUNCTION key_lines_in_lane(_queue text, _lane bytea, _most int) RETURNS TABLE (_row tid, _profile text, _task_lane bytea)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT ctid, profile, task_lane FROM key_lines WHERE queue || '' = _queue AND held_in = _lane
    ORDER BY rank, turn LIMIT _most;
END $$;

-- Puts up to _most key lines of a lane back in their old places in the rotation, and tells whether any are left.
CREATE FUNCTION release_key_lines(_queue text, _lane bytea, _most int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _rows tid[] := ARRAY(SELECT _row FROM key_lines_in_lane(_queue, _lane, _most + 1));
BEGIN
    UPDATE key_lines SET held_in = NULL WHERE ctid = ANY (_rows[:_most]);
    RETURN cardinality(_rows) > _most;
END $$;
