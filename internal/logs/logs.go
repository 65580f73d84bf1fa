// Package logs fits slog to the libraries that want loggers of their own.
package logs

import (
	"context"
	"fmt"
	"log/slog"
)

// NVIDIA takes the toolkit's log. It warns of every optional file that a driver lacks, and
// returns its real errors, so all of it is debug output.
type NVIDIA struct{}

func debugf(format string, args ...any) { slog.Debug(fmt.Sprintf(format, args...)) }

func (NVIDIA) Debugf(format string, args ...any)   { debugf(format, args...) }
func (NVIDIA) Infof(format string, args ...any)    { debugf(format, args...) }
func (NVIDIA) Warningf(format string, args ...any) { debugf(format, args...) }
func (NVIDIA) Errorf(format string, args ...any)   { debugf(format, args...) }
func (NVIDIA) Tracef(string, ...any)               {}

// NRI takes the stub's log, which would repeat itself at every attempt to connect.
type NRI struct{}

func (NRI) Debugf(_ context.Context, format string, args ...any) { debugf(format, args...) }
func (NRI) Infof(_ context.Context, format string, args ...any)  { debugf(format, args...) }
func (NRI) Warnf(_ context.Context, format string, args ...any)  { debugf(format, args...) }
func (NRI) Errorf(_ context.Context, format string, args ...any) { debugf(format, args...) }

// Latch logs a lasting problem once, however often it is met. One goroutine owns it.
type Latch struct{ last string }

// Set reports whether err is a new problem. Nil clears the latch.
func (l *Latch) Set(level slog.Level, err error) bool {
	message := ""
	if err != nil {
		message = err.Error()
	}
	isNew := message != "" && message != l.last
	if l.last = message; isNew {
		slog.Log(context.Background(), level, message)
	}
	return isNew
}
