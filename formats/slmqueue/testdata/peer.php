<?php
// The PHP side of the tests. It reads a line of JSON for each request and writes
// one for each answer. Messages are read and written in SlmQueue's steps.
//
// Values cross the pipe in a form that owes nothing to serialize(): a list of a
// type and a text, or of "array" and pairs of a key and a value.

set_error_handler(function ($level, $text) { throw new ErrorException($text); });

function build(array $form) {
    [$type, $data] = $form;
    switch ($type) {
        case 'null': return null;
        case 'bool': return $data === 'true';
        case 'int': return (int) $data;
        case 'float': return unpack('E', hex2bin($data))[1];
        case 'string': return hex2bin($data);
        case 'date':
            [$time, $zone] = explode(' ', $data);
            return DateTime::createFromFormat('U.u', $time)->setTimezone(new DateTimeZone($zone));
    }
    $array = [];
    foreach ($data as [$key, $member]) {
        $array[hex2bin($key)] = build($member);
    }
    return $array;
}

function describe($value): array {
    if ($value === null) return ['null', ''];
    if (is_bool($value)) return ['bool', json_encode($value)];
    if (is_int($value)) return ['int', (string) $value];
    if (is_float($value)) return ['float', bin2hex(pack('E', $value))];
    if (is_string($value)) return ['string', bin2hex($value)];
    if ($value instanceof DateTimeInterface) return ['date', $value->format('U.u P')];
    $pairs = [];
    foreach ($value as $key => $member) {
        $pairs[] = [bin2hex((string) $key), describe($member)];
    }
    return ['array', $pairs];
}

while (($line = fgets(STDIN)) !== false) {
    $request = json_decode($line, true, 512, JSON_THROW_ON_ERROR);
    if (isset($request['Value'])) {
        $content = serialize(build($request['Value']));
        $content = $request['Binary'] ? base64_encode($content) : $content;
        $answer = ['Body' => json_encode(['content' => $content, 'metadata' => ['__name__' => 'App\Job']], JSON_THROW_ON_ERROR)];
    } else {
        $body = json_decode($request['Body'], true, 512, JSON_THROW_ON_ERROR);
        $content = $request['Binary'] ? base64_decode($body['content'], true) : $body['content'];
        $answer = ['Job' => $body['metadata']['__name__'], 'Value' => describe(unserialize($content))];
    }
    echo json_encode($answer, JSON_THROW_ON_ERROR), "\n";
}
