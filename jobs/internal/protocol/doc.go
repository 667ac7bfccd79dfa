// Package protocol is what slmq and a job outside the process tell each other: the task, the results
// that its graph gives it, and the job's reply. Commands, warm processes and HTTP jobs share it.
package protocol
