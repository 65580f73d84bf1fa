package constraint

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuslice/gpuslice/scheduler/internal/ledger"
)

func newPorts(wanted []corev1.ContainerPort) Rule {
	if len(wanted) == 0 {
		return nil
	}
	return ruleFunc(func(n *ledger.Node) Miss {
		for _, p := range n.Pods {
			for _, taken := range p.Ports {
				for _, want := range wanted {
					if conflict(taken, want) {
						return Miss(fmt.Sprintf("host port %d/%s in use", want.HostPort, want.Protocol))
					}
				}
			}
		}
		return ""
	})
}

func conflict(a, b corev1.ContainerPort) bool {
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol &&
		(a.HostIP == b.HostIP || a.HostIP == ledger.AnyIP || b.HostIP == ledger.AnyIP)
}
