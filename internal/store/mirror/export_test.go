package mirror

import "context"

// Flush does at a known moment what a forwarder does in the background.
func (d *Driver) Flush(ctx context.Context) { d.flush(ctx) }
