openapi: 3.0.3
info:
  title: slmq
  version: "1"
  description: Push tasks, wait for them, cancel them, and read the depths of queues.
servers:
  - url: http://127.0.0.1:8078
security:
  - token: []
  - {} # a server that has no token

paths:
  /queues/{queue}/tasks:
    parameters:
      - $ref: "#/components/parameters/queue"
    post:
      operationId: push
      summary: Push one task, or one for each line
      description: Every line is checked before any is pushed.
      parameters:
        - name: Idempotency-Key
          in: header
          description: Makes a repeat of the same request add nothing, and give the same ids. The queue needs a store.
          schema: {type: string, minLength: 1, maxLength: 255}
        - name: keep-result
          in: query
          description: Keeps the finished tasks for the age of the queue's history, however many finish after them.
          schema: {type: boolean}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewTask"}
          application/x-ndjson:
            schema: {type: string, description: "A NewTask on each line, up to 10,000."}
      responses:
        "200":
          description: Every task was pushed.
          headers:
            Idempotent-Replayed:
              description: Set if an earlier request with this key had pushed them all.
              schema: {type: boolean}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pushed"}
        "400": {$ref: "#/components/responses/Error"}
        "401": {$ref: "#/components/responses/Error"}
        "403": {$ref: "#/components/responses/Error"}
        "404": {$ref: "#/components/responses/Error"}
        "413": {$ref: "#/components/responses/Error"}
        "422": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Error"}
        "500": {$ref: "#/components/responses/Error"}
        "503": {$ref: "#/components/responses/Error"}

  /queues/{queue}/tasks/{id}:
    parameters:
      - $ref: "#/components/parameters/queue"
      - $ref: "#/components/parameters/id"
    get:
      operationId: getTask
      summary: Get a task with its payload, errors, result and tree
      parameters:
        - name: wait
          in: query
          description: Answer once the task has finished or failed, or after this long, whichever is first. At most 5m.
          schema: {type: string, example: 30s}
      responses:
        "200":
          description: The task, whether or not it has ended.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Task"}
        "400": {$ref: "#/components/responses/Error"}
        "401": {$ref: "#/components/responses/Error"}
        "403": {$ref: "#/components/responses/Error"}
        "404": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Error"}
        "500": {$ref: "#/components/responses/Error"}
        "503": {$ref: "#/components/responses/Error"}

  /queues/{queue}/tasks/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/queue"
      - $ref: "#/components/parameters/id"
    post:
      operationId: cancelTask
      summary: Fail a pending, waiting or running task
      responses:
        "200":
          description: The task is cancelled.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [id, status]
                properties:
                  id: {type: string}
                  status: {$ref: "#/components/schemas/Status"}
        "400": {$ref: "#/components/responses/Error"}
        "401": {$ref: "#/components/responses/Error"}
        "403": {$ref: "#/components/responses/Error"}
        "404": {$ref: "#/components/responses/Error"}
        "409": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Error"}
        "500": {$ref: "#/components/responses/Error"}
        "503": {$ref: "#/components/responses/Error"}

  /queues/{queue}/stats:
    parameters:
      - $ref: "#/components/parameters/queue"
    get:
      operationId: getStats
      summary: Count a queue's tasks
      responses:
        "200":
          description: The counts.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Stats"}
        "400": {$ref: "#/components/responses/Error"}
        "401": {$ref: "#/components/responses/Error"}
        "403": {$ref: "#/components/responses/Error"}
        "404": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Error"}
        "500": {$ref: "#/components/responses/Error"}
        "503": {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: getMetrics
      summary: Get the depths of queues, for Prometheus or an autoscaler
      parameters:
        - name: queue
          in: query
          description: Only these queues.
          schema: {type: array, items: {type: string}}
      responses:
        "200":
          description: The gauges. A queue that could not be read has only slmq_queue_up, which is 0.
          content:
            text/plain:
              schema: {type: string}
        "400": {$ref: "#/components/responses/Error"}
        "401": {$ref: "#/components/responses/Error"}
        "403": {$ref: "#/components/responses/Error"}
        "404": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Error"}
        "500": {$ref: "#/components/responses/Error"}
        "503": {$ref: "#/components/responses/Error"}

  /openapi.yaml:
    get:
      operationId: getDescription
      summary: Get this file
      responses:
        "200":
          description: This file.
          content:
            application/yaml:
              schema: {type: object}
        "400": {$ref: "#/components/responses/Error"}
        "401": {$ref: "#/components/responses/Error"}
        "403": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    queue: {name: queue, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}}

  responses:
    Error:
      description: The request failed. After a 503 or a 429, it may be repeated once Retry-After has passed.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  schemas:
    NewTask:
      type: object
      description: A task as in a task file. Durations are texts such as 90s, 1h30m or 2 days.
      additionalProperties: false
      properties:
        job: {type: string, description: "Required, unless the task only groups its children."}
        payload: {nullable: true, description: "Any JSON, which is sent as it is written."}
        payload-base64: {type: string, format: byte, description: "In its place, bytes that are not JSON."}
        metadata: {type: object, additionalProperties: {type: string}}
        queue: {type: string, description: "Another queue than the path's, or than the parent's."}
        delay: {type: string}
        at: {type: string, description: "Run no sooner than this time. Without a zone it is the server's local time."}
        priority: {type: integer, format: int32, description: Higher runs first.}
        profile: {type: string}
        attempts: {type: integer, minimum: 1}
        retry-for: {type: string, description: "In place of attempts: retry until this long after the first run."}
        timeout: {type: string}
        backoff: {type: string, description: The wait after the first failure.}
        unique: {type: string, description: Push nothing while an unfinished task holds this key.}
        unique-for: {type: string, description: "Hold the unique key for this long, whatever becomes of the task."}
        debounce: {type: string, description: Replace the task with this key if it has not started. Needs a delay.}
        max-delay: {type: string, description: Put a debounced task off for at most this long.}
        key: {type: string, description: "Whose task it is, for limits and fair queues."}
        group: {type: string, description: "The tasks of a group run one at a time, in order."}
        dedup: {type: string, description: The deduplication id on an SQS FIFO queue.}
        name: {type: string, description: A child's name among its siblings.}
        after: {type: array, items: {type: string}, description: The siblings that must finish first.}
        children: {type: array, items: {$ref: "#/components/schemas/NewTask"}}
        on-finished: {$ref: "#/components/schemas/NewTask"}
        on-failed: {$ref: "#/components/schemas/NewTask"}
        on-ended: {$ref: "#/components/schemas/NewTask"}

    Pushed:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: {type: array, items: {type: string}, description: "One for each task, in order."}
        duplicate_lines: {$ref: "#/components/schemas/DuplicateLines"}

    DuplicateLines:
      type: array
      items: {type: integer}
      description: The lines that added nothing. Their ids are of the tasks that hold their unique keys.

    Error:
      type: object
      additionalProperties: false
      required: [error, code]
      properties:
        error: {type: string}
        code:
          type: string
          enum:
            - invalid
            - unsupported
            - unauthorized
            - forbidden
            - refused
            - not_found
            - wrong_method
            - wrong_status
            - too_large
            - key_reused
            - too_many_guesses
            - internal
            - unavailable
        line: {type: integer, description: "The line of the body that the error is about, from 1."}
        ids:
          type: array
          items: {type: string, nullable: true}
          description: Set if a push failed after its lines were checked. A task that failed has null.
        duplicate_lines: {$ref: "#/components/schemas/DuplicateLines"}
        failures:
          type: array
          items: {$ref: "#/components/schemas/Error"}
          description: The errors of the first 100 tasks that failed.

    Status:
      type: string
      enum: [pending, waiting, running, success, finished, failed]

    Task:
      type: object
      additionalProperties: false
      required: [id, queue, job, status, attempt, progress, error, priority, profile]
      properties:
        id: {type: string}
        queue: {type: string}
        job: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        attempt: {type: integer, description: "The number of the run under way, or else of the last."}
        progress: {type: number, minimum: 0, maximum: 1}
        error: {type: string, description: That of the last failed attempt.}
        skipped: {type: boolean}
        superseded: {type: boolean, description: 'It has failed, and a later task has its debounce key.'}
        priority: {type: integer}
        profile: {type: string}
        key: {type: string}
        group: {type: string}
        metadata: {type: object, additionalProperties: {type: string}}
        max_attempts: {type: integer}
        retry_for_seconds: {type: number}
        retrying_seconds: {type: number}
        timeout_seconds: {type: number}
        lost_leases: {type: integer}
        pushed_at: {type: string, format: date-time}
        due_at: {type: string, format: date-time}
        ended_at: {type: string, format: date-time}
        encrypted: {type: boolean, description: The server lacks the key to the payload and the result.}
        payload: {nullable: true}
        payload_base64: {type: string, format: byte, description: A payload that is not JSON.}
        result: {nullable: true}
        result_base64: {type: string, format: byte, description: A result that is not JSON.}
        failures:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [attempt, error]
            properties:
              attempt: {type: integer}
              at: {type: string, format: date-time}
              error: {type: string}
        name: {type: string}
        parent: {type: string}
        follows: {type: string}
        child_count: {type: integer}
        children: {type: array, items: {$ref: "#/components/schemas/Task"}}
        follow_ups: {type: array, items: {$ref: "#/components/schemas/Task"}}
        kind: {type: string, enum: [on-finished, on-failed, on-ended], description: Only on a follow-up.}
        queued: {type: boolean, description: Only on a follow-up.}
        waits_for:
          type: object
          additionalProperties: false
          properties:
            tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
            deleted: {type: integer, description: How many more were deleted.}
            group: {type: boolean, description: It waits for an earlier task of its group.}

    Stats:
      type: object
      description: What the broker cannot tell is left out.
      additionalProperties: false
      required: [queue, paused]
      properties:
        queue: {type: string}
        pending: {type: integer}
        waiting: {type: integer}
        running: {type: integer}
        success: {type: integer}
        finished: {type: integer}
        failed: {type: integer}
        oldest_seconds: {type: number, description: How long the longest-waiting task has been due.}
        paused: {type: boolean}
        profiles:
          type: object
          description: The counts of each profile, by status.
          additionalProperties: {type: object, additionalProperties: {type: integer}}
        workers: {type: array, items: {type: object}, description: The live workers.}
        unserved_profiles: {type: array, items: {type: string}, description: Those that have waiting tasks and no worker.}
        spooled: {type: integer, description: The tasks in the server's spool.}
        estimated: {type: boolean, description: The pending and the waiting tasks were told apart by a sample. Their sum is exact.}
        spool_refused: {type: integer, description: Those that stay there because the broker has refused them.}
        backlog: {$ref: "#/components/schemas/Backlog"}

    Backlog:
      type: object
      description: The tasks that are yet to start, by what each waits for.
      additionalProperties: false
      properties:
        ready: {type: integer, description: "Free workers could start them now, all at once."}
        limited: {type: integer, description: A limit has no room.}
        paused: {type: integer, description: Their queue or their key is paused.}
        in_group: {type: integer, description: They wait for an earlier task of their group.}
        blocked: {type: integer, description: They wait for their parent or their dependencies.}
        delayed: {type: integer, description: They are not due yet.}
        unknown: {type: integer, description: "They are due, and may or may not be ready."}
