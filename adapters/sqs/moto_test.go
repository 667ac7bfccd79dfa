package sqs_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// moto is the address of an emulator, with a test in each method.
type moto string

func TestOnMoto(t *testing.T) {
	t.Parallel()
	m := moto(testserver.Moto(t).Addr)
	together(t, map[string]func(*testing.T){
		"CheckNamesWhatIsMissing":           m.checkNamesWhatIsMissing,
		"CheckJudgesARedrivePolicy":         m.checkJudgesARedrivePolicy,
		"ADeletedQueueIsMadeAgain":          m.aDeletedQueueIsMadeAgain,
		"QueuesShareADeadLetterQueue":       m.queuesShareADeadLetterQueue,
		"WhatSQSDeadLettersCanBeRetried":    m.whatSQSDeadLettersCanBeRetried,
		"CopiesKeepAttributesAndGroup":      m.copiesKeepAttributesAndGroup,
		"AFullMessageIsBuriedWhole":         m.aFullMessageIsBuriedWhole,
		"EveryBuriedTaskOfAGroupIsListed":   m.everyBuriedTaskOfAGroupIsListed,
		"APurgedTaskDoesNotComeBack":        m.aPurgedTaskDoesNotComeBack,
		"AWorkerRunsAMessageWrittenByHand":  m.aWorkerRunsAMessageWrittenByHand,
		"AStopDuringAPollStrandsNothing":    m.aStopDuringAPollStrandsNothing,
		"AGroupRunsInOrderUnderConcurrency": m.aGroupRunsInOrderUnderConcurrency,

		"APurgeSparesOthersInADeadLetterQueueOfItsName":  m.aPurgeSparesOthersInADeadLetterQueueOfItsName,
		"ADeadLetterOfUnknownOriginIsChangedOnlyByItsID": m.aDeadLetterOfUnknownOriginIsChangedOnlyByItsID,
		"ARetryOfAllReachesAWholeGroupInOrder":           m.aRetryOfAllReachesAWholeGroupInOrder,
		"AListingSaysThatAGroupHidesTasks":               m.aListingSaysThatAGroupHidesTasks,
		"ASessionReachesWhatItHoldsOfAnotherQueue":       m.aSessionReachesWhatItHoldsOfAnotherQueue,
	})
}

func (m moto) url() string      { return urlAt(string(m)) }
func (m moto) creating() string { return m.url() + "&create=true" }

func (m moto) create(t *testing.T, name string, attributes map[string]string) (url string) {
	t.Helper()
	out, err := clientAt(string(m)).CreateQueue(t.Context(), &awssqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	expect.NoError(t, err)
	return *out.QueueUrl
}

// withRedrive makes a queue whose redrive policy leads to one that exists.
func (m moto) withRedrive(t *testing.T, dead string, receives int) (name string) {
	name = uniqueName()
	m.create(t, name, map[string]string{
		"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":"arn:aws:sqs:eu-west-1:123456789012:%s","maxReceiveCount":%d}`, dead, receives),
	})
	return name
}

func (m moto) checkNamesWhatIsMissing(t *testing.T) {
	name := uniqueName()
	_, err := open(t, m.url(), name).Check(t.Context())
	expect.ErrorIs(t, err, adapters.ErrNotFound)
	says(t, err, "create=true")

	url := m.create(t, name, nil)
	_, err = open(t, m.url(), url).Check(t.Context())
	says(t, err, name+"-dead was not found")
	expect.Equal(t, "the verdict", verdict(err), "refused")

	report, err := open(t, m.creating(), name).Check(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "the report", report, adapters.Report{
		Location: url,
		Warnings: []string{"SQS deletes the tasks in " + url + " after 96h0m0s: raise its MessageRetentionPeriod to 14 days"},
	})
	_, err = open(t, m.url(), url).Check(t.Context())
	expect.NoError(t, err)
}

func (m moto) checkJudgesARedrivePolicy(t *testing.T) {
	dead := uniqueName()
	m.create(t, dead, nil)
	for receives, warned := range map[int]bool{5: true, 6: false} {
		report, err := open(t, m.url(), m.withRedrive(t, dead, receives)).Check(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "the warning", strings.Contains(strings.Join(report.Warnings, ""), "raise maxReceiveCount to 6"), warned)
	}
	_, err := openWith(t, sqs.Adapter{}, m.url(), adapters.QueueSpec{Name: m.withRedrive(t, dead, 1000), Format: shared{}}).Check(t.Context())
	expect.ErrorIs(t, err, errors.ErrUnsupported)
	says(t, err, "left for PHP")
}

func (m moto) aDeletedQueueIsMadeAgain(t *testing.T) {
	q := open(t, m.creating(), uniqueName())
	report, err := q.Check(t.Context())
	expect.NoError(t, err)
	_, err = clientAt(string(m)).DeleteQueue(t.Context(), &awssqs.DeleteQueueInput{QueueUrl: &report.Location})
	expect.NoError(t, err)
	expect.ErrorIs(t, q.Send(t.Context(), messages(1))[0], adapters.ErrNotFound)
	q.send(message("a"))
	expect.Equal(t, "the task", q.take(1)[0].ID, "a")
}

func (m moto) queuesShareADeadLetterQueue(t *testing.T) {
	dead := uniqueName()
	m.create(t, dead, nil)
	mine, theirs := open(t, m.url(), m.withRedrive(t, dead, 10)), open(t, m.url(), m.withRedrive(t, dead, 10))
	for id, q := range map[string]*queue{"mine": mine, "theirs": theirs} {
		q.send(message(id))
		q.settle(ended(q.take(1)[0], adapters.Bury, "hopeless"))
	}
	expect.ErrorIs(t, mine.Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{"theirs"})[0], adapters.ErrNotFound)
	expect.NoError(t, mine.Purge(t.Context()))
	expect.Equal(t, "my buried tasks", len(mine.buried()), 0)
	expect.Equal(t, "their buried task", theirs.buried()[0].ID, "theirs")
}

func (m moto) whatSQSDeadLettersCanBeRetried(t *testing.T) {
	dead := uniqueName()
	m.create(t, dead, nil)
	q := open(t, m.url(), m.withRedrive(t, dead, 1))
	q.send(message("a"))
	q.settle(adapters.Settle{Delivery: q.take(1)[0], Verb: adapters.Leave})
	expect.Eventually(t, "the redrive", func() bool { return len(q.claim(1)) == 0 && len(q.buried()) == 1 })
	says(t, errors.New(q.buried()[0].Error), "moved to the dead-letter queue")
	expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{"a"})...)
	expect.Equal(t, "the task", q.take(1)[0].Message, message("a"))
}

func (m moto) copiesKeepAttributesAndGroup(t *testing.T) {
	name := uniqueName()
	url := m.create(t, name, nil)
	attributes := map[string]types.MessageAttributeValue{"origin": {DataType: new("String"), StringValue: new("billing")}}
	writeRaw(t, string(m), name, awssqs.SendMessageInput{MessageBody: new("slmq/1 job=a\n{}"), MessageAttributes: attributes, MessageGroupId: new("acme")})

	q := open(t, m.creating(), name)
	first := q.take(1)[0]
	q.settle(ended(first, adapters.Release, "again"))
	q.settle(ended(q.take(1)[0], adapters.Bury, "hopeless"))
	expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{first.ID})...)

	out, err := clientAt(string(m)).ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{
		QueueUrl: &url, WaitTimeSeconds: 20, MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
	})
	expect.NoError(t, err)
	expect.Equal(t, "the attributes", out.Messages[0].MessageAttributes, attributes)
	expect.Equal(t, "the group", out.Messages[0].Attributes["MessageGroupId"], "acme")
}

func (m moto) aFullMessageIsBuriedWhole(t *testing.T) {
	name := uniqueName()
	m.create(t, name, nil)
	q := open(t, m.creating(), name)
	const header = "slmq/1 job=a&id=full\n"
	payload := strings.Repeat("x", 1<<20-len(header))
	writeRaw(t, string(m), name, awssqs.SendMessageInput{MessageBody: new(header + payload)})
	q.settle(ended(q.take(1)[0], adapters.Release, "there is no room to say this"))
	q.settle(ended(q.take(1)[0], adapters.Bury, "nor this"))
	task, err := q.Find(t.Context(), "full")
	expect.NoError(t, err)
	expect.Equal(t, "the payload", string(task.Payload), payload)
}

func (m moto) everyBuriedTaskOfAGroupIsListed(t *testing.T) {
	q := open(t, m.creating(), uniqueName()+".fifo")
	q.send(messages(13)...)
	for range 13 {
		q.settle(ended(q.take(1)[0], adapters.Bury, "hopeless"))
	}
	expect.Equal(t, "the buried tasks", len(q.buried()), 13)

	// They return to their group, so they run one by one again.
	expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{"m001", "m002"})...)
	expect.Equal(t, "the first", q.take(1)[0].ID, "m001")
	expect.Equal(t, "the tasks beside it", len(q.claim(10)), 0)
}

func (m moto) aPurgedTaskDoesNotComeBack(t *testing.T) {
	q := open(t, m.creating(), uniqueName())
	q.send(message("a"))
	d := q.take(1)[0]
	expect.NoError(t, q.Purge(t.Context()))
	expect.ErrorIs(t, q.try(ended(d, adapters.Release, "again"))[0], adapters.ErrLeaseLost)
	expect.Equal(t, "the tasks", len(q.claim(1)), 0)
}
