// Package attempt makes the settles with which a worker ends an attempt, for tests that call a driver themselves.
package attempt

import "github.com/slmq/go-slmq/adapters"

// End returns a settle that counts an attempt.
func End(d *adapters.Delivery, verb adapters.Verb) adapters.Settle {
	s := adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally}
	s.Tally.Attempts++
	return s
}

// Done returns a success with the result "result of " and the job's name.
func Done(d *adapters.Delivery, children ...adapters.Node) adapters.Settle {
	s := End(d, adapters.Done)
	s.Result, s.Children = []byte("result of "+d.Job), children
	return s
}

// Bury returns a final failure with the error "boom".
func Bury(d *adapters.Delivery) adapters.Settle {
	s := End(d, adapters.Bury)
	s.Error = "boom"
	return s
}
