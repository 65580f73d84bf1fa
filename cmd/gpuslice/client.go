package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func clientFlags() []cli.Flag {
	return []cli.Flag{
		stringFlag("kubeconfig", "", "the kubeconfig file; by default kubectl's, or the pod's service account"),
		stringFlag("context", "", "the kubeconfig context"),
	}
}

func kubeconfig(c *cli.Context) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.String("kubeconfig")
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.String("context")})
}

func clientFrom(c *cli.Context) (kubernetes.Interface, error) {
	config, err := kubeconfig(c).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: check --kubeconfig and --context", err)
	}
	config.UserAgent = "gpuslice/" + buildVersion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	// The number of workers bounds our load, and the API server has its own fairness.
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}
