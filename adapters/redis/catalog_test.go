package redis

import (
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestAQueueInUseIsListedAgainIfOnlyTheCatalogIsLost(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	b, err := Adapter{}.Connect("redis://"+server.Addr, adapters.ConnectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	d, err := b.Open(adapters.QueueSpec{Name: "mail"})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if _, err := d.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Hour}); err != nil {
			t.Fatal(err)
		}
		if listed := server.RedisCLI("spop", "slmq:{catalog}:queues"); listed != "mail" {
			t.Fatalf("the catalog has %q", listed)
		}
		b.(*broker).listed.Store("mail", time.Now().Add(-2*relist))
	}
}
