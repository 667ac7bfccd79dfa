package adaptertest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func brokerTests() []test {
	return []test{
		{"DescribesItself", describesItself},
		{"KeepsQueuesApart", keepsQueuesApart},
		{"KeepsTasksAfterClose", keepsTasksAfterClose},
		{"CatalogsItsQueues", catalogsItsQueues},
		{"CreatesNothingThatMustExist", createsNothingThatMustExist},
		{"UsesOrRefusesAFormat", usesOrRefusesAFormat},
		{"HidesThePasswordOfABadURL", hidesThePasswordOfABadURL},
		{"IsUnreachableIfTheServerHangsUp", func(q *queue) { isUnreachable(q, func(net.Conn) {}) }},
		{"ObeysDeadlinesIfTheServerIsSilent", func(q *queue) {
			isUnreachable(q, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		}},
	}
}

func describesItself(q *queue) {
	scheme, _, _ := strings.Cut(q.url, ":")
	if !slices.Contains(q.Adapter.Schemes(), scheme) {
		q.Errorf("the schemes %v lack %q", q.Adapter.Schemes(), scheme)
	}
	report, err := q.driver.Check(q.ctx())
	q.ok("Check", err)
	if report.Location == "" {
		q.Error("Check reports no location")
	}
	q.equal("the capabilities after use", q.driver.Capabilities(), q.can)
}

func keepsQueuesApart(q *queue) {
	other := *q
	other.spec.Name = strings.TrimSuffix(q.spec.Name, q.Suffix) + "-2" + q.Suffix
	var err error
	other.driver, err = q.broker.Open(other.spec)
	q.ok("Open", err)

	mine, theirs := q.push(), other.push()
	q.settle(done(q.next(mine.ID)))
	q.nothingToClaim()
	other.settle(done(other.next(theirs.ID)))
}

func keepsTasksAfterClose(q *queue) {
	m := q.push()
	q.ok("Close", q.close())
	q.rival().next(m.ID)
}

func catalogsItsQueues(q *queue) {
	catalog, ok := q.rival().broker.(adapters.Catalog)
	q.needs(ok, "a catalog")
	q.push()
	q.eventually("the queue in the catalog", func() bool {
		names, err := catalog.Queues(q.ctx())
		q.ok("Queues", err)
		return slices.Contains(names, q.spec.Name)
	})
}

func createsNothingThatMustExist(q *queue) {
	q.needs(q.CreatesQueues, "a broker that creates queues")
	q.url = q.URL(q.T)
	reader := q.connect(q.url, adapters.ConnectOptions{MustExist: true})
	_, err := reader.inspector.Stats(q.ctx())
	q.is("Stats", err, adapters.ErrNotFound)
	q.each("Send", reader.driver.Send(q.ctx(), []adapters.Message{q.message()}), adapters.ErrNotFound)

	m := q.rival().push()
	q.connect(q.url, adapters.ConnectOptions{MustExist: true}).next(m.ID)
}

// jsonFormat has no room for a key, and marks what it has decoded.
type jsonFormat struct{}

func (jsonFormat) Encode(m adapters.Message, _ bool) ([]byte, error) {
	if m.Key != "" {
		return nil, adapters.Unsupported("this format has no keys")
	}
	return json.Marshal(m)
}

func (jsonFormat) Decode(body []byte) (m adapters.Message, err error) {
	err = json.Unmarshal(body, &m)
	m.Metadata = map[string]string{"format": "json"}
	return m, err
}

func usesOrRefusesAFormat(q *queue) {
	q.spec.Name, q.spec.Format = uniqueName()+q.Suffix, jsonFormat{}
	if _, err := q.broker.Open(q.spec); err != nil {
		q.is("Open", err, errors.ErrUnsupported)
		return
	}
	q = q.rival()
	refused, stored := q.message(lane("job", "key")), q.message()
	q.each("Send", q.driver.Send(q.ctx(), []adapters.Message{refused, stored}), errors.ErrUnsupported, nil)
	q.equal("the format that decoded the body", q.next(stored.ID).Metadata["format"], "json")
	q.nothingToClaim()
}

func hidesThePasswordOfABadURL(q *queue) {
	q.needs(q.URLAt != nil, "a network")
	scheme, _, _ := strings.Cut(q.url, ":")
	broker, err := q.Adapter.Connect(scheme+"://user:"+Password+"@127.0.0.1:port/%zz", adapters.ConnectOptions{})
	if err == nil {
		q.Fatal("Connect accepts a malformed URL", broker.Close())
	}
	q.hidesPassword(err)
}

func (q *queue) hidesPassword(err error) {
	q.Helper()
	if strings.Contains(err.Error(), Password) {
		q.Errorf("the error repeats the password: %v", err)
	}
}

func isUnreachable(q *queue, serve func(net.Conn)) {
	q.needs(q.URLAt != nil, "a network")
	q = q.connect(q.URLAt(q.listen(serve)), adapters.ConnectOptions{})
	for name, call := range map[string]func(context.Context) error{
		"Check": func(ctx context.Context) error {
			_, err := q.driver.Check(ctx)
			return err
		},
		"Send": func(ctx context.Context) error {
			return errors.Join(q.driver.Send(ctx, []adapters.Message{q.message()})...)
		},
		"Exchange": func(ctx context.Context) error {
			_, err := q.driver.Exchange(ctx, nil, adapters.Claim{Max: 1, Lease: longLease})
			return err
		},
	} {
		ctx, result := q.within(300*time.Millisecond), make(chan error, 1)
		go func() { result <- call(ctx) }()
		select {
		case err := <-result:
			q.is(name, err, adapters.ErrUnreachable)
			q.hidesPassword(err)
		case <-time.After(testTimeout):
			q.Fatalf("%s ignores its deadline", name)
		}
	}
}

// listen serves a loopback port until the test ends, and returns its address.
func (c checker) listen(serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.ok("Listen", err)
	c.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(c.Context(), func() { _ = conn.Close() })
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func inlineTests() []test { return []test{{"SendRunsTheTasks", sendRunsTheTasks}} }

func sendRunsTheTasks(q *queue) {
	good, bad, failure := q.message(), q.message(), errors.New("the job failed")
	var ran []adapters.Message
	q = q.connect(q.url, adapters.ConnectOptions{Run: func(_ context.Context, _ string, m adapters.Message) error {
		if ran = append(ran, m); m.ID == bad.ID {
			return failure
		}
		return nil
	}})
	q.each("Send", q.driver.Send(q.ctx(), []adapters.Message{bad, good}), failure, nil)
	q.equal("the tasks that ran", ran, []adapters.Message{bad, good})
}
