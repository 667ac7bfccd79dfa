-- Rows to add. The arrays from ids on have an entry for each. Rows that follow each other and
-- differ in nothing else share one of the states, which is for the rows up to its entry in lasts.
CREATE TYPE new_rows AS (states json, lasts int[], ids text[], lanes bytea[], unique_keys text[], headers bytea[],
    payloads bytea[], groups text[]);

-- What must hold for the rows from first to last to be added. The first must be new, too.
CREATE TYPE guard AS (first int, last int, key text, period bigint, record record_write);

-- Why the rows from first to last were not added, and the id of the task that is the reason.
CREATE TYPE refusal AS (first int, last int, reason text, holder text);

CREATE FUNCTION next_numbers(_count int) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT nextval('task_numbers') FROM generate_series(1, _count));
END $$;

-- Gives a new task the state and the times that it lacks.
CREATE FUNCTION place(_t task_states, _now bigint) RETURNS task_states LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _placed task_states := enqueue(_t, _now);
BEGIN
    _placed.pushed := coalesce(_t.pushed, _now);
    IF _t.state IS NULL THEN
        RETURN _placed;
    END IF;
    _placed.state := _t.state;
    _placed.at := coalesce(_t.at, _now);
    IF has_run(_t.state) THEN
        _placed.state := state_after_run(_t.open, _t.failed, _t.holds, _t.member, _t.awaited);
        _placed.progress := 1;
    END IF;
    RETURN _placed;
END $$;

CREATE FUNCTION place_all(_states json, _now bigint) RETURNS task_states[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT place(t, _now) FROM json_populate_recordset(blank_task(), _states) t);
END $$;

-- Returns the groups that new rows join.
CREATE FUNCTION groups_of(_states task_states[], _lasts int[], _groups text[]) RETURNS group_locks[] LANGUAGE plpgsql AS $$
DECLARE
    _befores int[] := 0 || trim_array(_lasts, 1);
BEGIN
    RETURN ARRAY(
        SELECT (queue, key)::group_locks FROM (
            SELECT DISTINCT t.queue, _groups[generate_series(_befores[t.ordinality] + 1, _lasts[t.ordinality])] AS key
            FROM unnest(_states) WITH ORDINALITY t WHERE t.state = 'in_group'
        ) joined
    );
END $$;

-- Adds the rows that have a number in _seqs, but for those whose ids their queues have. The caller advances their groups.
CREATE FUNCTION add_rows(
    _seqs bigint[], _states task_states[], _lasts int[], _ids text[], _lanes bytea[], _keys text[], _headers bytea[],
    _payloads bytea[], _groups text[], _debounces text[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _befores int[] := 0 || trim_array(_lasts, 1);
    _added int;
    _queues text[];
    _queue text;
BEGIN
    INSERT INTO task_bodies (seq, id, queue, unique_key, header, payload)
    SELECT _seqs[i], _ids[i], queue, nullif(_keys[i], ''), _headers[i], _payloads[i] FROM (
        SELECT t.queue, generate_series(_befores[t.ordinality] + 1, _lasts[t.ordinality]) AS i
            FROM unnest(_states) WITH ORDINALITY t
    ) numbered WHERE _seqs[i] IS NOT NULL
    ON CONFLICT (id, queue) DO NOTHING;

    GET DIAGNOSTICS _added = ROW_COUNT;
    IF _added < num_nonnulls(VARIADIC _seqs) THEN
        DELETE FROM unique_keys k WHERE seq = ANY (_seqs) AND (SELECT seq FROM task_bodies WHERE seq = k.seq) IS NULL;
        _seqs := ARRAY(SELECT (SELECT seq FROM task_bodies WHERE seq = number) FROM unnest(_seqs) AS number);
    END IF;

    -- A FOR loop over this would copy the arrays to a cursor, where each subscript walks its array from the start.
    WITH added AS (
        INSERT INTO task_states
        SELECT _seqs[i], due, state, priority, failed,
            length(_headers[i]) + coalesce(length(_payloads[i]), 0) + coalesce(length(result), 0),
            queue, profile, at, CASE WHEN state = 'in_group' THEN _seqs[i] END, pushed, NULL, NULL, delay, unknown,
            retrying, run_bytes, progress, attempts, lost, waits, open, holds, stuck_open, stuck_waits, tree_size,
            runs, last_number, false, awaited, member, no_job, has_key, coalesce(_debounces[i] <> '', false), false,
            _lanes[i], NULL, nullif(_groups[i], ''), nullif(_debounces[i], ''), error, result, failures, links, cause_id, cause_error
        FROM (
            SELECT t.*, generate_series(_befores[t.ordinality] + 1, _lasts[t.ordinality]) AS i
                FROM unnest(_states) WITH ORDINALITY t
        ) numbered WHERE _seqs[i] IS NOT NULL
        RETURNING queue, profile, counted(state, failed), size + run_bytes AS bytes
    ), counts AS (
        INSERT INTO task_counts (queue, profile, state, tasks, bytes)
        SELECT queue, profile, counted, count(*), sum(bytes) FROM added GROUP BY queue, profile, counted
        RETURNING queue, state
    )
    SELECT ARRAY(SELECT queue FROM counts WHERE state IN ('ready', 'delayed')) INTO _queues;
    FOREACH _queue IN ARRAY _queues LOOP
        PERFORM wake_workers(_queue);
    END LOOP;
END $$;

{{define "add plain tasks" -}}
WITH bodies AS (
            INSERT INTO task_bodies (seq, id, queue, header, payload)
            SELECT nextval('task_numbers'), unnest(_ids), _queue, unnest(_headers), unnest(_payloads)
            {{.}} RETURNING seq, length(header) + coalesce(length(payload), 0) AS size
        )
        INSERT INTO task_states (seq, size, pushed, due, at, state, priority, awaited, queue, profile, lane)
        SELECT seq, size, _now, _now + _delay, _at, _state, _priority, _awaited, _queue, _profile, _lane FROM bodies;
        GET DIAGNOSTICS _added = ROW_COUNT;
{{- end -}}

-- The short way for plain tasks that share a state, which is most pushes. It returns what api_insert does.
-- For _many it first takes all ids to be new, which spares it a search for each and costs a subtransaction.
CREATE FUNCTION api_insert_plain(
    _queue text, _profile text, _priority int, _delay bigint, _awaited boolean, _lane bytea, _ids text[],
    _headers bytea[], _payloads bytea[], _many boolean
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _state state := CASE WHEN _delay > 0 THEN 'delayed' ELSE 'ready' END;
    _at bigint := _now + nullif(_delay, 0);
    _added int;
BEGIN
    IF _many THEN
        BEGIN
            {{template "add plain tasks" ""}}
        EXCEPTION WHEN unique_violation THEN
            _added := NULL;
        END;
    END IF;
    IF _added IS NULL THEN
        {{template "add plain tasks" "ON CONFLICT (id, queue) DO NOTHING"}}
    END IF;
    INSERT INTO task_counts (queue, profile, state, tasks, bytes) VALUES (_queue, _profile, _state, _added, 0);
    PERFORM wake_workers(_queue);
    RETURN '[]';
END $$;

CREATE FUNCTION has_task(_queue text, _id text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM task_bodies WHERE id = _id AND queue = _queue);
END $$;

-- Returns a row for each guard that does not hold. The reason is conflict, repeat, duplicate, or
-- busy for all with a key if one would have to wait and may not. It takes the keys and writes the records of the others.
CREATE FUNCTION check_guards(_queue text, _guards guard[], _ids text[], _seqs bigint[], _may_wait boolean, _now bigint)
RETURNS TABLE (_first int, _last int, _reason text, _holder text) LANGUAGE plpgsql AS $$
DECLARE
    _writes record_write[] := ARRAY(SELECT record FROM unnest(_guards) WHERE (record).name IS NOT NULL);
    _refused int[] := '{}'; -- by the first row, which is also a write's txn
    _keyed guard[];
    _keys text[];
    _first_ids text[];
    _first_seqs bigint[];
    _expiries bigint[];
    _holders unique_keys[];
    _g guard;
    _repeats int[];
BEGIN
    IF cardinality(_writes) > 0 THEN
        _refused := conflicts(_writes);
    END IF;
    _repeats := ARRAY(
        SELECT first FROM unnest(_guards) WHERE (SELECT seq FROM task_bodies WHERE id = _ids[first]
            AND queue = _queue) IS NOT NULL
    );
    FOREACH _g IN ARRAY _guards LOOP
        IF _g.first = ANY (_refused) THEN
            RETURN QUERY VALUES (_g.first, _g.last, 'conflict', NULL);
        ELSIF _g.first = ANY (_repeats) THEN
            RETURN QUERY VALUES (_g.first, _g.last, 'repeat', NULL);
        ELSIF _g.key IS NOT NULL THEN
            _keyed := _keyed || _g;
        END IF;
    END LOOP;

    IF _keyed IS NOT NULL THEN
        SELECT array_agg(key), array_agg(_ids[first]), array_agg(_seqs[first]), array_agg(_now + period)
        INTO _keys, _first_ids, _first_seqs, _expiries FROM unnest(_keyed);
        _holders := CASE
            WHEN _may_wait THEN take_keys(_queue, _keys, _first_ids, _first_seqs, _expiries, _now)
            ELSE try_keys(_queue, _keys, _first_ids, _first_seqs, _expiries, _now)
        END;
        FOR _i IN 1 .. cardinality(_keyed) LOOP
            CONTINUE WHEN _holders[_i].seq = _first_seqs[_i];
            _first := _keyed[_i].first;
            _last := _keyed[_i].last;
            _holder := _holders[_i].id;
            _reason := CASE
                WHEN _holder IS NULL THEN 'busy'
                WHEN _holder = _ids[_first] AND has_task(_queue, _holder) THEN 'repeat'
                ELSE 'duplicate'
            END;
            IF _reason <> 'repeat' THEN
                _refused := _refused || _first;
            END IF;
            RETURN NEXT;
        END LOOP;
    END IF;
    IF cardinality(_writes) > 0 THEN
        PERFORM write_records(_writes, _refused);
    END IF;
END $$;

-- Adds rows, and returns a JSON array of refusals. With _may_wait it locks nothing that a claim or a settle
-- needs, so it may run in a long transaction. Without, it raises lock_not_available if rows of groups would have
-- to wait, so that none overtakes another.
CREATE FUNCTION api_insert(
    _queue text, _guards json, _may_wait boolean,
    _states json, _lasts int[], _ids text[], _lanes bytea[], _keys text[], _headers bytea[], _payloads bytea[],
    _groups text[], _debounces text[], _max_delays bigint[]
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := now_micros();
    _placed task_states[] := place_all(_states, _now);
    _joined group_locks[];
    _seqs bigint[];
    _refusals refusal[] := '{}';
    _r refusal;
BEGIN
    IF _debounces IS NOT NULL AND _guards IS NULL AND NOT _may_wait THEN -- the short way, which locks no group
        _refusals := replace_tasks(_queue, _placed, _lasts, _ids, _lanes, _headers, _payloads, _debounces, _max_delays, _now);
        IF cardinality(_refusals) = cardinality(_ids) THEN
            RETURN to_json(_refusals);
        END IF;
    END IF;
    IF _groups IS NOT NULL THEN
        _joined := groups_of(_placed, _lasts, _groups);
        IF _may_wait THEN
            PERFORM lock_groups_once(_joined);
            _now := now_micros();
            _placed := place_all(_states, _now); -- their delays start after the wait
        ELSE
            PERFORM try_groups(_joined, _debounces IS NOT NULL);
        END IF;
    END IF;
    _seqs := next_numbers(cardinality(_ids));
    IF _guards IS NOT NULL THEN
        _refusals := ARRAY(SELECT r::refusal FROM check_guards(
            _queue, ARRAY(SELECT g FROM json_populate_recordset(NULL::guard, _guards) g), _ids, _seqs, _may_wait, _now
        ) r);
    END IF;
    FOREACH _r IN ARRAY _refusals LOOP
        IF _r.reason = 'busy' AND cardinality(_joined) > 0 THEN
            RAISE lock_not_available;
        END IF;
        FOR _i IN _r.first .. _r.last LOOP
            _seqs[_i] := NULL;
            IF _debounces[_i] IS NOT NULL THEN
                _debounces[_i] := NULL;
            END IF;
        END LOOP;
    END LOOP;

    IF _debounces IS NULL THEN
        PERFORM add_rows(_seqs, _placed, _lasts, _ids, _lanes, _keys, _headers, _payloads, _groups, NULL);
    ELSE
        _refusals := _refusals || add_debounced(
            _queue, _seqs, _placed, _lasts, _ids, _lanes, _keys, _headers, _payloads, _groups, _debounces, _max_delays, _may_wait, _now
        );
    END IF;
    IF _joined IS NOT NULL AND cardinality(_refusals) < cardinality(_ids) THEN
        PERFORM join_groups(_joined, _may_wait, _now);
    END IF;
    RETURN to_json(_refusals);
END $$;

-- What a success adds to a row of its tree.
CREATE TYPE addition AS (queue text, id text, open int, holds int, tree_size int, last_number int, links link[]);

CREATE TYPE growth AS (rows new_rows, own addition, top addition);

CREATE FUNCTION with_addition(_t task_states, _a addition) RETURNS task_states LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    _t.open := _t.open + _a.open;
    _t.holds := _t.holds + _a.holds;
    _t.tree_size := _t.tree_size + _a.tree_size;
    _t.last_number := _t.last_number + _a.last_number;
    _t.links := _t.links || _a.links;
    RETURN _t;
END $$;

CREATE FUNCTION lock_task(_queue text, _id text) RETURNS task_states LANGUAGE plpgsql AS $$
DECLARE
    _t task_states;
BEGIN
    SELECT * INTO _t FROM task_states WHERE seq = (SELECT seq FROM task_bodies WHERE id = _id AND queue = _queue) FOR UPDATE;
    RETURN _t;
END $$;

-- Records that a task's job has run, and adds what the job has added to its tree. The caller saves the task.
CREATE FUNCTION succeed(_t task_states, _result bytea, _json json, _now bigint) RETURNS task_states LANGUAGE plpgsql AS $$
DECLARE
    _g growth;
    _r new_rows;
    _top task_states;
    _placed task_states[];
BEGIN
    _t.state := 'success';
    _t.expires := NULL;
    _t.progress := 1;
    _t.result := coalesce(_result, _t.result);
    _t.size := _t.size + coalesce(length(_result), 0);
    IF _json IS NULL THEN
        RETURN _t;
    END IF;
    _g := json_populate_record(NULL::growth, _json);
    _top := lock_task((_g.top).queue, (_g.top).id);
    IF _top.seq IS NOT NULL THEN
        PERFORM propagate(save(ARRAY[_top], ARRAY[with_addition(_top, _g.top)], _now), _now);
    END IF;
    _r := _g.rows;
    IF _r.ids IS NOT NULL THEN
        _placed := place_all(_r.states, _now);
        PERFORM add_rows(next_numbers(cardinality(_r.ids)), _placed, _r.lasts, _r.ids, _r.lanes, _r.unique_keys,
            _r.headers, _r.payloads, _r.groups, NULL);
    END IF;
    IF _r.groups IS NOT NULL THEN
        PERFORM join_groups(groups_of(_placed, _r.lasts, _r.groups), false, _now);
    END IF;
    RETURN with_addition(_t, _g.own);
END $$;
