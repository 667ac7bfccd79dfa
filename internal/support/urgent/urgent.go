// Package urgent marks the calls to a store that an outcome has to wait for, while its lease runs out.
// A store with few connections does not put them behind its other calls.
package urgent

import "context"

type key struct{}

// With returns a context whose calls are urgent.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Is tells whether a context comes from [With].
func Is(ctx context.Context) bool { return ctx.Value(key{}) != nil }
