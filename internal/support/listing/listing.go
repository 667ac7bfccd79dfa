// Package listing ties together the calls of a change to many tasks.
//
// SQS shows a task only by receiving it. Without a session, every page and every
// change would receive the dead-letter queue anew, and never get past its front.
// The session travels in the context, so the layers above the driver need not know of it.
package listing

import (
	"context"
	"sync"
)

// Session is one pass over a listing, whose caller changes the tasks of each page
// before it asks for the next. A driver may then keep what it has listed hidden
// from others, give the pages in an order of its own, and ignore the cursor.
type Session struct {
	mu       sync.Mutex
	releases []func()
}

type contextKey struct{}

// Begin returns a session, and a context for the calls that belong to it.
func Begin(ctx context.Context) (context.Context, *Session) {
	session := &Session{}
	return context.WithValue(ctx, contextKey{}, session), session
}

// From returns the session that a call belongs to, or nil.
func From(ctx context.Context) *Session {
	session, _ := ctx.Value(contextKey{}).(*Session)
	return session
}

// Hold records that a driver keeps tasks hidden until release is called.
func (s *Session) Hold(release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases = append(s.releases, release)
}

// Holding tells whether a driver has called [Session.Hold]. If none has, the
// listing is an ordinary one, and the changes may wait until it is complete.
func (s *Session) Holding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.releases) > 0
}

// End releases what the drivers hold.
func (s *Session) End() {
	s.mu.Lock()
	releases := s.releases
	s.releases = nil
	s.mu.Unlock()
	for _, release := range releases {
		release()
	}
}
