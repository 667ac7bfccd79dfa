-- Creates slmq's schema, or does nothing if it is up to date. It is one statement, so it
-- applies wholly or not at all, and several processes may run it at once.
DO $slmq$
DECLARE
    _search_path text := current_setting('search_path');
    _version int;
    _function regprocedure;
BEGIN
IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
    RAISE 'slmq needs a database with the encoding UTF8, and this one has %', current_setting('server_encoding');
END IF;
PERFORM pg_advisory_xact_lock(hashtextextended('slmq {{.Schema}}', 0));
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{{.Schema}}') THEN
    CREATE SCHEMA "{{.Schema}}";
END IF;
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = '{{.Schema}}' AND tablename = 'slmq_version') THEN
    SELECT version INTO _version FROM "{{.Schema}}".slmq_version;
    IF _version <> {{.Version}} THEN
        RAISE 'the schema "{{.Schema}}" has version %, and this is the SQL for version {{.Version}}', _version;
    END IF;
    RETURN;
END IF;
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = '{{.Schema}}') THEN
    RAISE 'the schema "{{.Schema}}" has tables that are not slmq''s: give slmq a schema of its own';
END IF;
PERFORM set_config('search_path', '"{{.Schema}}", pg_temp', true);

CREATE TABLE slmq_version (version int PRIMARY KEY);
INSERT INTO slmq_version VALUES ({{.Version}});

{{.Objects}}
-- The functions that are called from outside bring their own settings, so they work in any
-- session and through a pooler. A queue's statistics are always stale, so no plan is left to them.
FOR _function IN
    SELECT oid FROM pg_proc WHERE pronamespace = '"{{.Schema}}"'::regnamespace AND (proname LIKE 'api\_%' OR proname = 'push')
LOOP
    EXECUTE format('ALTER FUNCTION %s SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
        SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off', _function);
END LOOP;
PERFORM set_config('search_path', _search_path, true);
END
$slmq$;
