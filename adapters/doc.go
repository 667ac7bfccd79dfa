// Package adapters holds the contracts between slmq and a broker.
//
// An [Adapter] turns a URL into a [Broker], which opens a [Driver] for each
// queue. A driver only moves messages: validation, retries, backoff, lease
// renewal and batching are written once, above it. What not every broker can do
// stands beside the driver, as [Inspector] and [Store].
//
// Package adaptertest checks an implementation against all of this.
package adapters
