package adapters

import "time"

// CensusQuery asks a [Table] to count rows by their jobs, keys and groups. No table keeps
// such counts, since they would slow every push and claim, so it reads the rows.
type CensusQuery struct {
	Kind CensusKind

	// Most bounds the rows that are read, from each of the table's indexes. Only [CensusAll] has no bound.
	Most int
}

// CensusKind tells which rows a census reads. None counts a row that is dormant, forwarded, has
// run or counts as failed.
type CensusKind string

// The kinds of census.
const (
	CensusAll    CensusKind = "all"    // every row, however long that takes
	CensusFirst  CensusKind = "first"  // those that come first in each index
	CensusSample CensusKind = "sample" // all that are leased, and others at random: few, if the store has mostly other rows
	CensusDue    CensusKind = "due"    // the first that are ready

	// CensusLanes is [CensusDue], but reads only the first row of each lane and key line, of at
	// most [MaxCensusLanes], and takes the others there to have the same job and key.
	CensusLanes CensusKind = "lanes"
)

// MaxCensusLanes bounds the lanes and key lines that [CensusLanes] counts.
const MaxCensusLanes = 1000

// Census is the answer to a [CensusQuery].
type Census struct {
	Buckets []Bucket // in no order; several may differ only in their counts

	// Partial means that rows may be missing, other than from the buckets that are Capped.
	Partial bool
}

// Bucket counts rows that are alike.
type Bucket struct {
	Lane  string // see [Message.Lane]
	Group string // see [Row.GroupKey]
	State State  // a row whose delay or lease has run out is [StateReady]

	Count  int64
	Capped bool          // its lane has more rows, which were not counted
	Waited time.Duration // since the first of them was due; zero unless they are ready
}
