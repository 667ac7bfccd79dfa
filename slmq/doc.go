// Package slmq is what applications import to define jobs, push tasks and work
// queues.
//
// A job is code under a name ([Define], [Job]). A task is one request to run it
// ([Task]). A [Pusher] sends tasks to queues, and a [Worker] runs them, at least
// once each. The error that a job returns decides what becomes of its task: see
// [Bury], [RetryAfter] and [Release]. [Current] tells a job about its run.
//
// Package queuemanager makes pushers and workers from a configuration, and
// package slmqfx does so in an fx application.
package slmq
