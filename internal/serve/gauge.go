package serve

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gpuslice/gpuslice/internal/text"
)

// Gauge is a series that is computed at each scrape, so that it ends when its subject does.
// A nil Gauge is turned off.
type Gauge struct {
	descs []*prometheus.Desc
	// keep is how many of the label values each desc takes.
	keep []int
}

// NewGauge declares a gauge. labels is a comma list.
func NewGauge(name, help, labels string) *Gauge {
	return (&Gauge{}).add(name, help, labels, nil)
}

// NewHAMiGauge declares a gauge under HAMi's current name and its name before HAMi 2.9. The older
// one takes as many of the label values as it has labels.
func NewHAMiGauge(name, labels, olderName, olderLabels string) *Gauge {
	zone := prometheus.Labels{"zone": "vGPU"}
	return (&Gauge{}).add(name, "As in HAMi.", labels, zone).add(olderName, "As in HAMi before 2.9.", olderLabels, zone)
}

func (g *Gauge) add(name, help, labels string, constant prometheus.Labels) *Gauge {
	names := slices.DeleteFunc(strings.Split(labels, ","), func(s string) bool { return s == "" })
	g.descs, g.keep = append(g.descs, prometheus.NewDesc(name, help, names, constant)), append(g.keep, len(names))
	return g
}

// Send emits one sample.
func (g *Gauge) Send(out chan<- prometheus.Metric, value float64, labels ...string) {
	if g == nil {
		return
	}
	plain := make([]string, len(labels))
	for i, label := range labels {
		plain[i] = text.Plain(label)
	}
	for i, desc := range g.descs {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, plain[:g.keep[i]]...)
	}
}

// Bool is 1 for true.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Scrape makes a collector of a function that sends gauges.
type Scrape func(out chan<- prometheus.Metric)

// Describe declares nothing, since the series come and go.
func (Scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Scrape) Collect(out chan<- prometheus.Metric) { s(out) }

// HAMi's label sets, current and older: for a GPU, and for a container's slice.
const (
	HAMiGPU        = "node,device_uuid,device_index,device_type"
	HAMiOlderGPU   = "nodeid,deviceuuid,deviceidx,devicetype"
	HAMiSlice      = "namespace,pod,container,vdevice_index,device_uuid"
	HAMiOlderSlice = "podnamespace,podname,ctrname,vdeviceid,deviceuuid"
)
