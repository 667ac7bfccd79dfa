package raw

import (
	"encoding/json"

	"github.com/slmq/go-slmq/adapters"
)

type notification struct {
	Type              string
	ID                string `json:"MessageId"`
	TopicArn, Subject string
	Message           *string
	MessageAttributes map[string]struct{ Value string }
}

// unwrap replaces a notification by its message. The task gets the
// notification's ID, so that a done log also catches what SNS delivers twice.
func unwrap(m *adapters.Message) {
	var n notification
	if json.Unmarshal(m.Payload, &n) != nil || n.Type != "Notification" || n.TopicArn == "" || n.Message == nil {
		return
	}
	m.ID, m.Payload = n.ID, []byte(*n.Message)
	m.Metadata = map[string]string{"sns.topic": n.TopicArn}
	if n.Subject != "" {
		m.Metadata["sns.subject"] = n.Subject
	}
	for name, attribute := range n.MessageAttributes {
		m.Metadata["sns.attribute."+name] = attribute.Value
	}
}
