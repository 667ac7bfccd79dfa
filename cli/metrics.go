package cli

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/strategies/prometheus"
)

// serveMetrics serves /metrics and /healthz until stop is called.
func serveMetrics(app *application, metrics *prometheus.Metrics, address string) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	server := &http.Server{Handler: metrics.Handler(app.queues), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			app.log.Error("serving metrics failed", zap.Error(err))
		}
	}()
	app.log.Info("serving /metrics and /healthz", zap.String("url", "http://"+listener.Addr().String()))
	return func() { server.Close() }, nil
}

// listenAddress reads the value of a flag that says where to listen.
func listenAddress(text string) (string, error) {
	if _, _, err := net.SplitHostPort(text); err != nil {
		return "", errors.New("write HOST:PORT, such as 127.0.0.1:9090")
	}
	return text, nil
}
