// Package plane configures a real etcd, kube-apiserver and their companions.
package plane

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/gpuslice/gpuslice/test/internal/tools"
)

// ServiceIP is where pods look for the API server.
const ServiceIP = "10.96.0.1"

// Plane is one control plane. Its files are in Dir.
type Plane struct {
	Tools tools.Set
	Dir   string
	// Bind is the API server's address, and Advertise what it tells the cluster.
	Bind, Advertise          string
	Port, EtcdPort, PeerPort int
}

func (p Plane) path(name string) string { return filepath.Join(p.Dir, name) }

// Kubeconfig returns the file of the user "admin" or "kubelet".
func (p Plane) Kubeconfig(user string) string { return p.path(user + ".kubeconfig") }

// WriteFiles makes the keys, tokens and kubeconfigs.
func (p Plane) WriteFiles(node string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(ServiceIP)}, nil)
	accountKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	if err = errors.Join(err, keyErr, os.MkdirAll(p.Dir, 0o700)); err != nil {
		return err
	}
	content := map[string][]byte{"tls.crt": certificate, "tls.key": key, "account.key": accountKey}
	for user, identity := range map[string]string{"admin": "admin,admin,system:masters", "kubelet": "system:node:" + node + ",kubelet,system:nodes"} {
		token := rand.Text()
		content["tokens.csv"] = fmt.Appendf(content["tokens.csv"], "%s,%s\n", token, identity)
		content[user+".kubeconfig"] = fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://127.0.0.1:%d", certificate-authority: %q}}]
users: [{name: lab, user: {token: %s}}]
`, p.Port, p.path("tls.crt"), token)
	}
	for name, data := range content {
		err = errors.Join(err, os.WriteFile(p.path(name), data, 0o600))
	}
	return err
}

// Client returns the admin's client, with no rate limit.
func (p Plane) Client() (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", p.Kubeconfig("admin"))
	if err != nil {
		return nil, err
	}
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}

// Etcd returns its command line.
func (p Plane) Etcd(dataDir string) []string {
	client, peer := fmt.Sprint("http://127.0.0.1:", p.EtcdPort), fmt.Sprint("http://127.0.0.1:", p.PeerPort)
	return []string{
		p.Tools.Path("etcd"), "--data-dir=" + dataDir, "--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}
}

// APIServer returns its command line.
func (p Plane) APIServer() []string {
	args := []string{
		p.Tools.Path("kube-apiserver"), fmt.Sprint("--etcd-servers=http://127.0.0.1:", p.EtcdPort),
		"--bind-address=" + p.Bind, "--advertise-address=" + p.Advertise, "--secure-port=" + strconv.Itoa(p.Port), "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + p.path("tls.crt"), "--tls-private-key-file=" + p.path("tls.key"),
		"--token-auth-file=" + p.path("tokens.csv"), "--authorization-mode=Node,RBAC", "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/24",
		"--service-account-key-file=" + p.path("account.key"), "--service-account-signing-key-file=" + p.path("account.key"),
		"--kubelet-preferred-address-types=InternalIP",
	}
	if !p.Tools.Built {
		args = append(args, "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	}
	return args
}

// ControllerManager returns its command line.
func (p Plane) ControllerManager(controllers string) []string {
	return []string{
		p.Tools.Path("kube-controller-manager"), "--kubeconfig=" + p.Kubeconfig("admin"), "--leader-elect=false", "--secure-port=0", "--controllers=" + controllers,
		"--root-ca-file=" + p.path("tls.crt"), "--service-account-private-key-file=" + p.path("account.key"),
		"--flex-volume-plugin-dir=" + p.path("flex"), "--kube-api-qps=200", "--kube-api-burst=200",
	}
}

// KubeScheduler returns its command line, with its rate limit lifted.
func (p Plane) KubeScheduler() []string {
	return []string{p.Tools.Path("kube-scheduler"), "--kubeconfig=" + p.Kubeconfig("admin"), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=100000", "--kube-api-burst=100000"}
}
