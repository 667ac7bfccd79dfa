// Package logs makes the logger that slmq uses when it is given none.
package logs

import (
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Stderr returns a logger of lines for people, from the info level up.
func Stderr() *zap.Logger {
	return zap.New(zapcore.NewCore(Console(), zapcore.Lock(os.Stderr), zap.InfoLevel))
}

// Console returns the encoder of lines for people.
func Console() zapcore.Encoder {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.TimeEncoderOfLayout("2006-01-02 15:04:05.000")
	config.EncodeLevel = zapcore.CapitalLevelEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	config.ConsoleSeparator = " "
	return zapcore.NewConsoleEncoder(config)
}
