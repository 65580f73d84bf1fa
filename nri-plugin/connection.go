//go:build linux && cgo

package nriplugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/containerd/nri/pkg/stub"
	"golang.org/x/sys/unix"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/logs"
)

const (
	// pluginIndex puts us after most plugins, so that our variables are the ones that stand.
	pluginIndex = "90"
	// reconnectPause is short because every moment away is one in which containers can slip by.
	reconnectPause = 200 * time.Millisecond
	// registerTimeout bounds the stub's wait for the runtime to configure it, which has no end.
	registerTimeout = 15 * time.Second
)

// stayConnected serves the hooks, and reconnects for as long as ctx lasts.
func (p *plugin) stayConnected(ctx context.Context) {
	var problem logs.Latch
	for ctx.Err() == nil {
		err := serveNRI(ctx, p.config.NRISocket, p.hooks)
		p.setConnected(false)
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, errDisconnected):
			problem.Set(slog.LevelWarn, nil)
			slog.Warn("NRI has disconnected, so reconnecting")
		case p.hasGPUs.Load():
			if problem.Set(slog.LevelError, err) {
				p.warnNode("NRIUnavailable", err.Error())
			}
		default:
			problem.Set(slog.LevelInfo, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconnectPause):
		}
	}
}

var errDisconnected = errors.New("disconnected")

// serveNRI runs one connection. A stub isn't reused, since a failed start leaves it half open.
func serveNRI(ctx context.Context, socket string, h stub.Plugin) error {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", socket)
	if err != nil {
		return noNRI(err)
	}
	defer conn.Close()
	closed := make(chan struct{})
	s, err := stub.New(h, stub.WithPluginName(api.PluginName), stub.WithPluginIdx(pluginIndex), stub.WithConnection(conn),
		stub.WithLogger(logs.NRI{}), stub.WithOnClose(func() { close(closed) }))
	if err != nil {
		return fmt.Errorf("making the NRI plugin: %w", err)
	}
	started := make(chan error, 1)
	go func() { started <- s.Start(ctx) }()
	select {
	case err = <-started:
	case <-time.After(registerTimeout):
		err = errors.New("no answer")
	case <-ctx.Done():
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("can't register with NRI at %s (%w): see the runtime's log", socket, err)
	}
	select {
	case <-closed:
	case <-ctx.Done():
		s.Stop()
	}
	return errDisconnected
}

func noNRI(err error) error {
	return fmt.Errorf("no NRI socket (%w): run containerd 2.0 or later with disable = false under [plugins.'io.containerd.nri.v1.nri'], or set --nri-socket", err)
}

// setConnected also holds a lock on a file while connected, which is how doctor can tell. The
// kernel drops it however we end.
func (p *plugin) setConnected(connected bool) {
	p.connectedMu.Lock()
	defer p.connectedMu.Unlock()
	if p.connected.Swap(connected) == connected {
		return
	}
	if connected {
		slog.Info("connected to NRI")
		if f, err := os.OpenFile(p.config.connectedFile(), os.O_CREATE|os.O_RDONLY, 0o600); err == nil {
			p.connectedLock = f
			_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
		}
	} else if p.connectedLock != nil {
		_ = p.connectedLock.Close()
	}
	p.leaseDue.fire()
	p.probeDue.fire()
}

func (h Host) connectedFile() string { return filepath.Join(h.StateDir, "connected") }

func (h Host) pluginConnected() bool {
	f, err := os.Open(h.connectedFile())
	if err != nil {
		return false
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
