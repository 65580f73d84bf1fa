package scheduler

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gpuslice/gpuslice/api"
	"github.com/gpuslice/gpuslice/internal/serve"
	"github.com/gpuslice/gpuslice/scheduler/internal/placement"
)

// metrics about the cluster come from the leader alone, so that sums don't count it twice.
type metrics struct {
	decision, bound       prometheus.Histogram
	refusals, preemptions prometheus.Counter

	leader, pending                                        *serve.Gauge
	available                                              *serve.Gauge
	memoryCapacity, memoryGranted, memoryFree              *serve.Gauge
	coresGranted, coresFree                                *serve.Gauge
	slotsCapacity, slotsGranted, slotsFree                 *serve.Gauge
	containerMemory, containerCores                        *serve.Gauge
	hamiLimit, hamiMemory, hamiShared, hamiCores, hamiFill *serve.Gauge
}

func newMetrics(registry *prometheus.Registry, hami bool, leading func() *term) *metrics {
	const gpu, container = "node,uuid,index,model", "node,uuid,namespace,pod,container"
	with := promauto.With(registry)
	m := &metrics{
		decision: with.NewHistogram(prometheus.HistogramOpts{
			Name: "gpuslice_scheduler_decision_duration_seconds", Help: "Time to decide on one pod.", Buckets: prometheus.ExponentialBuckets(25e-6, 2, 14),
		}),
		bound: with.NewHistogram(prometheus.HistogramOpts{
			Name: "gpuslice_scheduler_scheduling_duration_seconds", Help: "Time from seeing a pod to binding it.", Buckets: prometheus.ExponentialBuckets(0.002, 2, 18),
		}),
		refusals:    with.NewCounter(prometheus.CounterOpts{Name: "gpuslice_scheduler_refused_writes_total", Help: "Bindings, evictions and volume writes that failed."}),
		preemptions: with.NewCounter(prometheus.CounterOpts{Name: "gpuslice_scheduler_preemptions_total", Help: "Pods evicted for pods of higher priority."}),

		leader:          serve.NewGauge("gpuslice_scheduler_leader", "1 while this replica schedules.", ""),
		pending:         serve.NewGauge("gpuslice_pending_pods", "Waiting pods, by the reason in their condition.", "reason"),
		available:       serve.NewGauge("gpuslice_gpu_available", "1 if the GPU is healthy, not cordoned, and its plugin is alive.", gpu),
		memoryCapacity:  serve.NewGauge("gpuslice_gpu_memory_capacity_bytes", "Memory that the GPU's slices may add up to.", gpu),
		memoryGranted:   serve.NewGauge("gpuslice_gpu_memory_granted_bytes", "Memory that pods hold on the GPU.", gpu),
		memoryFree:      serve.NewGauge("gpuslice_gpu_memory_free_bytes", "Memory that nothing holds on the GPU.", gpu),
		coresGranted:    serve.NewGauge("gpuslice_gpu_cores_granted", "Percent of the GPU's compute that pods hold.", gpu),
		coresFree:       serve.NewGauge("gpuslice_gpu_cores_free", "Percent of the GPU's compute that no pod holds.", gpu),
		slotsCapacity:   serve.NewGauge("gpuslice_gpu_slots_capacity", "Slices that the GPU can take.", gpu),
		slotsGranted:    serve.NewGauge("gpuslice_gpu_slots_granted", "Slices on the GPU.", gpu),
		slotsFree:       serve.NewGauge("gpuslice_gpu_slots_free", "Further slices that the GPU can take.", gpu),
		containerMemory: serve.NewGauge("gpuslice_container_memory_granted_bytes", "Memory of a container's slice.", container),
		containerCores:  serve.NewGauge("gpuslice_container_cores_granted", "Cores of a container's slice. 0 means no cap.", container),
	}
	if hami {
		const d, older = serve.HAMiGPU, serve.HAMiOlderGPU
		m.hamiLimit = serve.NewHAMiGauge("hami_gpu_memory_limit_bytes", d, "GPUDeviceMemoryLimit", older)
		m.hamiMemory = serve.NewHAMiGauge("hami_gpu_memory_allocated_bytes", d+",device_cores", "GPUDeviceMemoryAllocated", older+",devicecores")
		m.hamiShared = serve.NewHAMiGauge("hami_gpu_shared_count", d, "GPUDeviceSharedNum", older)
		m.hamiCores = serve.NewHAMiGauge("hami_gpu_core_allocated_ratio", d, "GPUDeviceCoreAllocated", older)
		m.hamiFill = serve.NewHAMiGauge("hami_node_gpu_memory_allocated_ratio", d, "nodeGPUMemoryPercentage", "nodeid,deviceuuid,deviceidx")
	}
	registry.MustRegister(serve.Scrape(func(out chan<- prometheus.Metric) {
		t := leading()
		if m.leader.Send(out, serve.Bool(t != nil)); t != nil {
			m.scrape(out, t)
		}
	}))
	return m
}

func (m *metrics) scrape(out chan<- prometheus.Metric, t *term) {
	pending := map[placement.Reason]int{
		placement.Unschedulable: 0, placement.QuotaExceeded: 0, placement.InvalidRequest: 0, placement.Unsupported: 0, writeRefused: 0,
	}
	t.mu.Lock()
	for _, e := range t.queue.entries {
		if e.binding == nil && e.status.reason != "" {
			pending[e.status.reason]++
		}
	}
	nodes := snapshot(t.cluster)
	t.mu.Unlock()

	for reason, count := range pending {
		m.pending.Send(out, float64(count), string(reason))
	}
	for _, n := range nodes {
		node := nodeStatus(n)
		for i := range node.GPUs {
			m.sendGPU(out, node.Name, &node.GPUs[i])
		}
	}
}

func (m *metrics) sendGPU(out chan<- prometheus.Metric, node string, g *GPUStatus) {
	labels := []string{node, g.UUID, strconv.Itoa(g.Index), g.Model}
	bytes := func(m api.MiB) float64 { return float64(m.Bytes()) }
	for gauge, value := range map[*serve.Gauge]float64{
		m.available:      serve.Bool(g.Unavailable == ""),
		m.memoryCapacity: bytes(g.Capacity.Memory), m.memoryGranted: bytes(g.Granted.Memory), m.memoryFree: bytes(g.Free.Memory),
		m.coresGranted: float64(g.Granted.Cores), m.coresFree: float64(g.Free.Cores),
		m.slotsCapacity: float64(g.Capacity.Slots), m.slotsGranted: float64(g.Granted.Slots), m.slotsFree: float64(g.Free.Slots),
	} {
		gauge.Send(out, value, labels...)
	}
	m.hamiLimit.Send(out, bytes(g.Capacity.Memory), labels...)
	m.hamiMemory.Send(out, bytes(g.Granted.Memory), append(slices.Clip(labels), "100")...)
	m.hamiShared.Send(out, float64(g.Granted.Slots), labels...)
	m.hamiCores.Send(out, float64(g.Granted.Cores), labels...)
	m.hamiFill.Send(out, float64(g.Granted.Memory)/float64(g.Capacity.Memory), labels...)
	for _, h := range g.Holders {
		m.containerMemory.Send(out, bytes(h.Memory), node, g.UUID, h.Namespace, h.Pod, h.Container)
		m.containerCores.Send(out, float64(h.Cores), node, g.UUID, h.Namespace, h.Pod, h.Container)
	}
}
