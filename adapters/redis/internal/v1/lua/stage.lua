#!lua flags=no-writes
-- Returns the stage of the migration, and the queues that it copies.
return redis.call('HMGET', KEYS[2], 'stage', 'queues')
