-- The push for applications that do not use the Go package.

CREATE FUNCTION api_route(_name text, _queue text, _outbox boolean, _encrypted boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF _queue = _name AND NOT _encrypted THEN
        DELETE FROM routes WHERE name = _name;
    ELSE
        INSERT INTO routes VALUES (_name, _queue, _outbox, _encrypted)
        ON CONFLICT (name) DO UPDATE SET queue = _queue, outbox = _outbox, encrypted = _encrypted
        WHERE (routes.queue, routes.outbox, routes.encrypted) <> (_queue, _outbox, _encrypted);
    END IF;
END $$;

-- Returns what is wrong with a name, or NULL if nothing is or there is none.
CREATE FUNCTION name_mistake(_what text, _name text) RETURNS text IMMUTABLE
RETURN CASE WHEN _name = '' OR octet_length(_name) > 200 OR _name ~ '[\x01-\x1f\x7f-\x9f]'
    THEN 'the ' || _what || ' must be 1 to 200 bytes of text without control characters'
END;

CREATE FUNCTION metadata_mistake(_metadata jsonb) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF jsonb_typeof(_metadata) <> 'object' OR _metadata @? 'strict $.* ? (@.type() != "string")' THEN
        RETURN 'the metadata must be a JSON object of strings';
    END IF;
    RETURN (
        SELECT CASE
            WHEN sum(octet_length(key) + octet_length(value)) > 65536
                THEN 'the metadata is over the limit of 65536 bytes; put the data in the payload'
            ELSE max(name_mistake('metadata key', key))
        END FROM jsonb_each_text(_metadata)
    );
END $$;

CREATE FUNCTION escape(_text text) RETURNS text STABLE
RETURN CASE WHEN _text ~ '^[A-Za-z0-9._~-]*$' THEN _text
    ELSE regexp_replace(encode(convert_to(_text, 'UTF8'), 'hex'), '..', '%\&', 'g') END;

-- One field of an envelope's header, or NULL if it has no value.
CREATE FUNCTION field(_name text, _value text) RETURNS text STABLE RETURN '&' || _name || '=' || escape(_value);

CREATE FUNCTION micros(_length interval) RETURNS bigint IMMUTABLE RETURN extract(epoch FROM _length) * 1000000;
CREATE FUNCTION millis(_length interval) RETURNS bigint IMMUTABLE RETURN ceil(extract(epoch FROM _length) * 1000);

CREATE FUNCTION metadata_fields(_metadata jsonb) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT string_agg(field('meta.' || escape(key), value), '') FROM jsonb_each_text(_metadata));
END $$;

CREATE FUNCTION payload_bytes(_payload anyelement) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    IF pg_typeof(_payload) = 'bytea'::regtype THEN
        RETURN _payload;
    ELSIF pg_typeof(_payload) IN ('text'::regtype, 'varchar'::regtype) THEN
        RETURN convert_to(_payload::text::json::text, 'UTF8');
    END IF;
    RETURN convert_to(to_json(_payload)::text, 'UTF8');
END $$;

-- Pushes a task, which exists if the caller's transaction commits, and returns its id. If another task
-- holds the unique key, or a debounced push replaces one, it adds no task and returns that one's id.
--
-- A payload of type text must be JSON, bytea is taken as it is, and anything else goes through to_json.
CREATE FUNCTION push(
    queue text, job text, payload anycompatible DEFAULT NULL::text,
    delay interval DEFAULT NULL, run_at timestamptz DEFAULT NULL, priority int DEFAULT 0, profile text DEFAULT NULL,
    key text DEFAULT NULL, unique_key text DEFAULT NULL, unique_for interval DEFAULT NULL,
    attempts int DEFAULT NULL, timeout interval DEFAULT NULL, backoff interval DEFAULT NULL,
    metadata jsonb DEFAULT NULL, keep_result boolean DEFAULT false, group_id text DEFAULT NULL, dedup text DEFAULT NULL,
    debounce text DEFAULT NULL, max_delay interval DEFAULT NULL, retry_for interval DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _id text := '{{.IDPrefix}}' || to_hex(now_micros()) || right(replace(gen_random_uuid()::text, '-', ''), 12);
    _due timestamptz := greatest(run_at, clock_timestamp() + delay, clock_timestamp());
    _delay interval := greatest(least(_due, now() + '101 years') - clock_timestamp(), '0');
    _payload bytea := payload_bytes(payload);
    _route routes;
    _header text;
    _state json;
    _guards json;
    _group text;
    _debounce text;
    _mistake text;
BEGIN
    SELECT * INTO _route FROM routes r WHERE r.name = push.queue;
    _mistake := coalesce(
        name_mistake('queue name', queue), name_mistake('job name', job), name_mistake('profile', profile),
        name_mistake('key', key),
        name_mistake('unique key', unique_key), name_mistake('group', group_id), name_mistake('deduplication id', dedup),
        name_mistake('debounce key', debounce), metadata_mistake(metadata),
        CASE
            WHEN queue IS NULL OR job IS NULL THEN 'a task needs a queue and a job'
            WHEN queue LIKE 'outgoing/%' OR queue LIKE 'outbox/%'
                THEN 'that is the name of an outbox; push to the queue that it belongs to'
            WHEN _route.encrypted
                THEN 'the queue is encrypted, and SQL has no key; push from Go, with "slmq push" or through "slmq serve"'
            WHEN profile LIKE '%,%' THEN 'a profile cannot have a comma, which separates the profiles that a worker takes'
            WHEN delay IS NOT NULL AND run_at IS NOT NULL THEN 'give delay or run_at, not both'
            WHEN delay < '0' THEN 'the delay is negative'
            WHEN greatest(_delay, unique_for, timeout, backoff, max_delay, retry_for) > '100 years'
                THEN 'no delay or period may be over 100 years'
            WHEN least(unique_for, timeout, backoff, max_delay, retry_for) <= '0' OR attempts < 1
                THEN 'attempts, retry_for, timeout, backoff, unique_for and max_delay must be above zero'
            WHEN attempts IS NOT NULL AND retry_for IS NOT NULL THEN 'give attempts or retry_for, not both'
            WHEN debounce IS NOT NULL AND unique_key IS NOT NULL THEN 'a task cannot be both debounced and unique'
            WHEN max_delay IS NOT NULL AND debounce IS NULL THEN 'max_delay needs a debounce key'
            WHEN max_delay < coalesce(delay, _delay) THEN 'max_delay is shorter than the delay'
            WHEN unique_for IS NOT NULL AND unique_key IS NULL THEN 'unique_for needs a unique_key'
            WHEN length(_payload) > {{.MaxPayload}} THEN 'the payload is over the limit of {{.MaxPayload}} bytes'
            WHEN dedup IS NOT NULL AND _route.outbox IS NOT TRUE THEN 'dedup is for a FIFO queue that has its outbox here'
        END
    );
    IF _mistake IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'slmq push: ' || _mistake;
    END IF;

    _route.queue := coalesce(_route.queue, queue);
    _header := concat(
        'slmq/1 job=', escape(job), field('key', key), field('group', group_id), field('dedup', dedup),
        field('max-attempts', attempts::text), field('retry-for', millis(retry_for)::text),
        field('timeout', millis(timeout)::text), field('backoff', millis(backoff)::text),
        metadata_fields(metadata)
    );

    IF _route.outbox THEN -- the entry's payload is the task's envelope, and its metadata has the rest
        _payload := convert_to(concat(
            _header, field('id', _id), field('profile', profile), field('priority', priority::text),
            field('delay', millis(_delay)::text),
            CASE WHEN keep_result THEN '&awaited=1' END, E'\n'
        ), 'UTF8') || coalesce(_payload, '');
        _header := concat(
            'slmq/1 job=', escape(job), '&meta.spool=1',
            field('meta.due', to_char((clock_timestamp() + _delay) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')),
            CASE WHEN coalesce(unique_key, debounce) IS NOT NULL THEN
                field('meta.plan', json_strip_nulls(json_build_object(
                    'unique', unique_key, 'unique_for', micros(unique_for) * 1000,
                    'debounce', debounce, 'max_delay', micros(max_delay) * 1000
                ))::text)
            END
        );
        _state := json_build_object('queue', _route.queue);
        key := NULL;
        unique_key := NULL;
    ELSE
        _debounce := coalesce(group_id, '') || E'\n' || debounce; -- as package tasks has both
        _group := coalesce(group_id, _debounce);
        _state := json_build_object(
            'queue', _route.queue, 'profile', coalesce(profile, 'default'), 'priority', coalesce(priority, 0),
            'delay', micros(_delay), 'group_key', _group,
            'awaited', keep_result IS TRUE, 'has_key', unique_key IS NOT NULL AND unique_for IS NULL
        );
    END IF;

    IF unique_key IS NOT NULL THEN
        _guards := json_build_array(json_build_object('first', 1, 'last', 1, 'key', unique_key, 'period', micros(unique_for)));
    END IF;
    RETURN coalesce(api_insert(
        _route.queue, _guards, true, json_build_array(_state), '{1}', ARRAY[_id],
        ARRAY[convert_to(concat_ws(E'\n', job, key), 'UTF8')],
        ARRAY[CASE WHEN unique_for IS NULL THEN unique_key END], ARRAY[convert_to(_header || E'\n', 'UTF8')], ARRAY[_payload],
        nullif(ARRAY[_group], '{NULL}'), nullif(ARRAY[_debounce], '{NULL}'), ARRAY[micros(max_delay)]
    ) -> 0 ->> 'holder', _id);
END $$;
