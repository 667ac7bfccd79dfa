package adapters

// Format turns messages into the bodies that a broker stores, and back. It is
// safe for concurrent use.
type Format interface {
	// Encode writes all of a message but its Plan, or returns an error that is
	// [errors.ErrUnsupported] for what the format has no room for. With text set,
	// the body holds only characters that XML 1.0 allows, as SQS demands.
	Encode(m Message, text bool) ([]byte, error)

	// Decode reads a body. The message may share its bytes. If the body has no
	// ID, the driver supplies one.
	Decode(body []byte) (Message, error)
}

// Codec is a [Format] whose payloads are not JSON. A json.RawMessage, in either
// direction, stands for the same value as JSON.
type Codec interface {
	Marshal(payload any) ([]byte, error)
	Unmarshal(data []byte, payload any) error
}

// Shared is a [Format] whose queue another framework's workers also take from.
// A task of an unknown job is theirs, so slmq settles it with [Leave].
type Shared interface {
	// SharedWith names that framework.
	SharedWith() string
}
