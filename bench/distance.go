package main

import (
	"fmt"
	"io"
	"net"
	"time"

	"github.com/slmq/go-slmq/internal/test/testserver"
)

// distant returns an address that reaches the server a round trip later. The
// proxy is in this process, which is never the measured one.
func (t *trial) distant(address string) string {
	proxy := testserver.NewProxy(t.host, address)
	proxy.SetLatency(t.roundTrip)
	return proxy.Addr
}

// timeRoundTrip returns the milliseconds that the broker really takes to answer
// through such a proxy, which timers and the machine's load add to.
func (t *trial) timeRoundTrip() float64 {
	conn, err := net.Dial("tcp", t.distant(t.Address))
	if err != nil {
		t.host.Fatal(err)
	}
	defer conn.Close()
	trips, reply := make([]float64, 31), make([]byte, 64)
	for i := range trips {
		began := time.Now()
		if _, err = io.WriteString(conn, "PING\r\n"); err == nil { // beanstalkd's refusal serves as well
			_, err = conn.Read(reply)
		}
		if err != nil {
			t.host.Fatal(err)
		}
		trips[i] = time.Since(began).Seconds() * 1e3
	}
	return median(trips)
}

func printRoundTrip(w io.Writer, contests []*contest) {
	var trips []float64
	for _, c := range contests {
		for _, system := range c.systems {
			trips = append(trips, c.values(system, roundTrip)...)
		}
	}
	if len(trips) > 0 {
		fmt.Fprintf(w, "The round trip of 1 ms measured %s.\n", roundTrip.showAll(trips))
	}
}
