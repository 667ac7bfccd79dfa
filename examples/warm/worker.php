<?php
// Counts words. Run it with: slmq work texts --warm -- php worker.php

ini_set('default_socket_timeout', '-1'); // or PHP gives up after a minute without a task
$socket = fopen('php://fd/' . getenv('SLMQ_FD'), 'r+');

function send(array $reply): void
{
    global $socket;
    fwrite($socket, json_encode($reply, JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE) . "\n");
}

function run(array $task): array
{
    if ($task['job'] === 'total') { // it waits for other tasks of a graph
        return ['result' => array_sum(array_column($task['after'], 'result'))];
    }
    if (!is_string($task['payload'] ?? null)) {
        return ['error' => 'the payload must be a string', 'bury' => true];
    }
    send(['progress' => 0.5]);
    return ['result' => preg_match_all(WORD, $task['payload'])];
}

const WORD = '/\S+/u'; // slow preparations, such as booting a framework, go here
send(['ready' => true]);

while (($line = fgets($socket)) !== false) { // until slmq ends the input
    $task = json_decode($line, true, flags: JSON_THROW_ON_ERROR);
    try {
        send(['id' => $task['id']] + run($task));
    } catch (Throwable $error) {
        send(['id' => $task['id'], 'error' => (string) $error]);
    }
}
