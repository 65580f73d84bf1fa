//go:build cluster

package cluster

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// proxy stands between one scheduler and the API server.
type proxy struct {
	kubeconfig string
	next       http.Handler
	// intercept may answer a request itself, and then returns true.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	server    *httptest.Server
}

func (w *world) proxy() *proxy {
	config, err := clientcmd.BuildConfigFromFlags("", w.plane.Kubeconfig("admin"))
	w.Must(err)
	target, err := url.Parse(config.Host)
	w.Must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	forward.Transport, err = rest.TransportFor(config)
	w.Must(err)
	p := &proxy{next: forward, kubeconfig: filepath.Join(w.TempDir(), "kubeconfig")}
	p.server = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if intercept := p.intercept.Load(); intercept == nil || !(*intercept)(out, r) {
			forward.ServeHTTP(out, r)
		}
	}))
	w.Cleanup(p.server.Close)
	w.Must(os.WriteFile(p.kubeconfig, []byte(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+p.server.URL+`"}}]}`), 0o600))
	return p
}

// onBinding takes over every Binding. send delivers it, at any later time, and returns the answer's code.
func (p *proxy) onBinding(handle func(out http.ResponseWriter, send func() int)) {
	p.intercept.Store(new(func(out http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/binding") {
			return false
		}
		body, _ := io.ReadAll(r.Body)
		kept := r.Clone(context.Background())
		handle(out, func() int {
			kept.Body = io.NopCloser(bytes.NewReader(body))
			answer := httptest.NewRecorder()
			p.next.ServeHTTP(answer, kept)
			return answer.Code
		})
		return true
	}))
}
