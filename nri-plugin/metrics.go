//go:build linux && cgo

package nriplugin

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/serve"
)

// metrics describe live containers, where the scheduler's describe bound pods. Their names
// differ, so that no sum counts a GPU twice.
type metrics struct {
	hooks                       *prometheus.HistogramVec
	refusals, stopped, overuses prometheus.Counter

	connected, validator                                      *serve.Gauge
	healthy, capacity, granted, free, used, foreign, busy     *serve.Gauge
	sliceLimit, sliceUsed, sliceBusy                          *serve.Gauge
	hamiUsed, hamiBusy, hamiLimit, hamiSliceUsed, hamiSliceSM *serve.Gauge
}

func newMetrics(registry *prometheus.Registry, p *plugin) *metrics {
	const gpu, container = "node,uuid,index,model", "node,uuid,namespace,pod,container"
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		hooks: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gpuslice_node_hook_duration_seconds", Help: "Time in an NRI hook.", Buckets: prometheus.ExponentialBuckets(50e-6, 2, 16),
		}, []string{"hook"}),
		refusals: counter("gpuslice_node_refused_containers_total", "Containers that the plugin kept from starting."),
		stopped:  counter("gpuslice_node_stopped_containers_total", "Containers stopped because they had started without their grants."),
		overuses: counter("gpuslice_node_overuses_total", "Times that a container stayed above its grant."),

		connected:  serve.NewGauge("gpuslice_node_nri_connected", "1 while the plugin is connected to the runtime.", "node"),
		validator:  serve.NewGauge("gpuslice_node_validator_enabled", "1 if the runtime holds GPU containers back while the plugin is down.", "node"),
		healthy:    serve.NewGauge("gpuslice_node_gpu_healthy", "0 while the GPU is withdrawn after a fault.", gpu),
		capacity:   serve.NewGauge("gpuslice_node_gpu_memory_capacity_bytes", "Memory that the GPU's slices may add up to.", gpu),
		granted:    serve.NewGauge("gpuslice_node_gpu_memory_granted_bytes", "Memory that live containers hold on the GPU.", gpu),
		free:       serve.NewGauge("gpuslice_node_gpu_memory_free_bytes", "Memory that no live container or foreign process holds.", gpu),
		used:       serve.NewGauge("gpuslice_node_gpu_memory_used_bytes", "Memory in use on the GPU, from NVML.", gpu),
		foreign:    serve.NewGauge("gpuslice_node_gpu_memory_foreign_bytes", "Memory in use by processes with no slice of the GPU.", gpu),
		busy:       serve.NewGauge("gpuslice_node_gpu_utilization_percent", "Share of time that the GPU ran kernels.", gpu),
		sliceLimit: serve.NewGauge("gpuslice_container_memory_limit_bytes", "Memory limit in force for a container's slice.", container),
		sliceUsed:  serve.NewGauge("gpuslice_container_memory_used_bytes", "Memory that a container uses on a GPU, from NVML.", container),
		sliceBusy:  serve.NewGauge("gpuslice_container_utilization_percent", "Share of a GPU's time that a container's kernels ran.", container),
	}
	if p.config.HAMiMetrics {
		const d, olderD, c, olderC = serve.HAMiGPU, serve.HAMiOlderGPU, serve.HAMiSlice, serve.HAMiOlderSlice
		m.hamiUsed = serve.NewHAMiGauge("hami_host_gpu_memory_used_bytes", d, "HostGPUMemoryUsage", olderD)
		m.hamiBusy = serve.NewHAMiGauge("hami_host_gpu_utilization_ratio", d, "HostCoreUtilization", olderD)
		m.hamiLimit = serve.NewHAMiGauge("hami_vgpu_memory_limit_bytes", c, "vGPU_device_memory_limit_in_bytes", olderC)
		m.hamiSliceUsed = serve.NewHAMiGauge("hami_vgpu_memory_used_bytes", c, "vGPU_device_memory_usage_in_bytes", olderC)
		m.hamiSliceSM = serve.NewHAMiGauge("hami_container_device_utilization_ratio", c, "Device_utilization_desc_of_container", olderC)
	}
	registry.MustRegister(serve.Scrape(func(out chan<- prometheus.Metric) { m.scrape(out, p) }))
	return m
}

func (m *metrics) timeHook(name string, start time.Time) {
	m.hooks.WithLabelValues(name).Observe(time.Since(start).Seconds())
}

func (m *metrics) scrape(out chan<- prometheus.Metric, p *plugin) {
	o, node := p.offer.Load(), p.config.NodeName
	if o == nil || o.inventory == nil {
		return
	}
	bytes := func(m api.MiB) float64 { return float64(m.Bytes()) }
	m.connected.Send(out, serve.Bool(p.connected.Load()), node)
	m.validator.Send(out, serve.Bool(o.validator), node)
	granted := map[string]api.Usage{}
	for _, h := range p.hooks.holdings() {
		for i, s := range h.slices {
			granted[s.UUID] = granted[s.UUID].Plus(h.booked[i].Usage())
			u := o.usage.containers[sliceKey{h.id, s.UUID}]
			ours, hamis := []string{node, s.UUID, h.namespace, h.name, h.container}, []string{h.namespace, h.name, h.container, strconv.Itoa(i), s.UUID}
			for gauges, value := range map[[2]*serve.Gauge]float64{
				{m.sliceLimit, m.hamiLimit}: bytes(s.Memory), {m.sliceUsed, m.hamiSliceUsed}: bytes(u.memory), {m.sliceBusy, m.hamiSliceSM}: float64(u.utilization),
			} {
				gauges[0].Send(out, value, ours...)
				gauges[1].Send(out, value, hamis...)
			}
		}
	}
	for _, g := range o.inventory.GPUs {
		labels, card := []string{node, g.UUID, strconv.Itoa(g.Index), g.Model}, o.cards[g.Index]
		m.healthy.Send(out, serve.Bool(g.Healthy), labels...)
		m.capacity.Send(out, bytes(g.Memory), labels...)
		m.granted.Send(out, bytes(granted[g.UUID].Memory), labels...)
		m.free.Send(out, bytes(g.Free(granted[g.UUID]).Memory), labels...)
		if card.Err == nil {
			m.foreign.Send(out, bytes(o.usage.foreignOn(g.UUID)), labels...)
			m.used.Send(out, bytes(card.Used), labels...)
			m.hamiUsed.Send(out, bytes(card.Used), labels...)
			m.busy.Send(out, float64(card.Utilization), labels...)
			m.hamiBusy.Send(out, float64(card.Utilization), labels...)
		}
	}
}
