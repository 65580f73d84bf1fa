// A simulated libnvidia-ml.so.1: what the plugin, NVIDIA's CDI generator and the limiter call.
#include "gpus.h"

#include <stdio.h>
#include <string.h>

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9, TIMEOUT = 10, GPU_IS_LOST = 15 };

// A handle points into this, and stands for the GPU with that index.
static char handles[MAX_GPUS];
static unsigned xids_seen[MAX_GPUS];
static bool watched[MAX_GPUS];

static int index_of(nvmlDevice_t device) { return (int)((char *)device - handles); }

static nvmlReturn_t look_up(nvmlDevice_t device, struct gpu *gpu) {
	struct gpu gpus[MAX_GPUS];
	int index = index_of(device);
	if (index < 0 || index >= read_gpus(gpus))
		return INVALID_ARGUMENT;
	*gpu = gpus[index];
	return gpu->lost ? GPU_IS_LOST : NVML_SUCCESS;
}

// Defines a call that answers from the device's current line, in g.
#define QUERY(name, params, ...)                    \
	EXPORT nvmlReturn_t name params {               \
		struct gpu g;                               \
		nvmlReturn_t result = look_up(device, &g);  \
		if (result == NVML_SUCCESS) {               \
			__VA_ARGS__;                            \
		}                                           \
		return result;                              \
	}

EXPORT nvmlReturn_t nvmlInit_v2(void) {
	struct gpu gpus[MAX_GPUS];
	return read_gpus(gpus) < 0 ? DRIVER_NOT_LOADED : NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

EXPORT const char *nvmlErrorString(nvmlReturn_t result) {
	return result == GPU_IS_LOST ? "GPU is lost" : result == NOT_SUPPORTED ? "Not Supported" : result == NVML_SUCCESS ? "Success" : "Unknown Error";
}

EXPORT nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) { return snprintf(version, length, "%s", DRIVER_VERSION) < 0; }

EXPORT nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	struct gpu gpus[MAX_GPUS];
	int found = read_gpus(gpus);
	*count = found < 0 ? 0 : (unsigned)found;
	return found < 0 ? DRIVER_NOT_LOADED : NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
	struct gpu g;
	*device = (nvmlDevice_t)&handles[index % MAX_GPUS];
	return index < MAX_GPUS ? look_up(*device, &g) : INVALID_ARGUMENT;
}

EXPORT nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
	struct gpu gpus[MAX_GPUS];
	for (int i = read_gpus(gpus) - 1; i >= 0; i--)
		if (strcmp(gpus[i].uuid, uuid) == 0)
			return nvmlDeviceGetHandleByIndex_v2((unsigned)i, device);
	return NOT_FOUND;
}

QUERY(nvmlDeviceGetUUID, (nvmlDevice_t device, char *uuid, unsigned length), (void)snprintf(uuid, length, "%s", g.uuid))
QUERY(nvmlDeviceGetName, (nvmlDevice_t device, char *name, unsigned length), (void)snprintf(name, length, "%s", g.model))
QUERY(nvmlDeviceGetIndex, (nvmlDevice_t device, unsigned *index), *index = (unsigned)index_of(device))
QUERY(nvmlDeviceGetMinorNumber, (nvmlDevice_t device, unsigned *minor), *minor = g.minor)
QUERY(nvmlDeviceIsMigDeviceHandle, (nvmlDevice_t device, unsigned *is), *is = 0)
QUERY(nvmlDeviceGetMigMode, (nvmlDevice_t device, unsigned *current, unsigned *pending), *current = *pending = g.mig)
QUERY(nvmlDeviceGetMemoryAffinity, (nvmlDevice_t device, unsigned size, unsigned long *nodes, unsigned scope), (void)size, (void)scope, *nodes = 1UL << g.numa)
QUERY(nvmlDeviceGetTotalEccErrors, (nvmlDevice_t device, int type, int counter, unsigned long long *count), (void)counter, *count = type == 1 ? g.ecc : 0)

// GPUs of one island, other than 0, have NVLink between them.
QUERY(nvmlDeviceGetP2PStatus, (nvmlDevice_t device, nvmlDevice_t peer, int capability, int *status), struct gpu other;
      enum { NVLINK = 2, OK = 0, UNSUPPORTED = 5 };
      if ((result = look_up(peer, &other)) == NVML_SUCCESS) *status = capability == NVLINK && g.island && g.island == other.island ? OK : UNSUPPORTED)

struct pci {
	char legacy_id[16];
	unsigned domain, bus, device, device_id, subsystem_id;
	char id[32];
};

// The domain is one that no real device has, so that the host's sysfs says nothing about it.
QUERY(nvmlDeviceGetPciInfo_v3, (nvmlDevice_t device, struct pci *pci), *pci = (struct pci){.domain = 0xfffe, .bus = (unsigned)g.line};
      (void)snprintf(pci->id, sizeof pci->id, "0000FFFE:%02X:00.0", pci->bus))

QUERY(nvmlDeviceGetMemoryInfo_v2, (nvmlDevice_t device, nvmlMemory_v2_t *memory), if (g.unified) return NOT_SUPPORTED;
      uint64_t used = used_bytes(&g, true);
      *memory = (nvmlMemory_v2_t){memory->version, g.memory * MIB, g.reserved * MIB, (g.memory - g.reserved) * MIB - used, used})

QUERY(nvmlDeviceGetMemoryInfo, (nvmlDevice_t device, nvmlMemory_t *memory), if (g.unified) return NOT_SUPPORTED;
      uint64_t used = used_bytes(&g, true) + g.reserved * MIB; *memory = (nvmlMemory_t){g.memory * MIB, g.memory * MIB - used, used})

struct process_info {
	unsigned pid;
	unsigned long long bytes;
	unsigned gpu_instance, compute_instance;
};

struct sample {
	unsigned pid;
	unsigned long long time;
	unsigned sm, memory, encoder, decoder;
};

static unsigned busy(const struct process *p, const struct gpu *g) { return now_ns() - p->measured[g->line] < 1000000000 ? (unsigned)p->percent[g->line] : 0; }

// Fills in either list, as far as there is room, and returns the GPU's utilization.
static unsigned list(const struct gpu *g, unsigned *count, struct process_info *infos, struct sample *samples) {
	unsigned room = *count, total = 0;
	*count = 0;
	for (int row = 0, pid = 0; row < MAX_PROCESSES; row++) {
		const struct process *p = live_process(row, &pid);
		if (!p || pid <= 0 || !(p->bytes[g->line] || busy(p, g)))
			continue;
		total += busy(p, g);
		if (infos && *count < room)
			infos[*count] = (struct process_info){(unsigned)pid, p->bytes[g->line], ~0U, ~0U};
		if (samples && *count < room)
			samples[*count] = (struct sample){.pid = (unsigned)pid, .time = (unsigned long long)now_ns() / 1000, .sm = busy(p, g)};
		++*count;
	}
	return total < 100 ? total : 100;
}

QUERY(nvmlDeviceGetComputeRunningProcesses_v3, (nvmlDevice_t device, unsigned *count, struct process_info *infos), unsigned room = *count;
      list(&g, count, infos, NULL); if (*count > room) result = INSUFFICIENT_SIZE)

QUERY(nvmlDeviceGetProcessUtilization, (nvmlDevice_t device, struct sample *samples, unsigned *count, unsigned long long since), (void)since;
      unsigned room = *count; list(&g, count, NULL, samples); result = *count == 0 ? NOT_FOUND : *count > room ? INSUFFICIENT_SIZE : NVML_SUCCESS;
      if (samples && *count > room) *count = room)

QUERY(nvmlDeviceGetUtilizationRates, (nvmlDevice_t device, unsigned *rates), unsigned count = 0; rates[0] = list(&g, &count, NULL, NULL); rates[1] = 0)

struct event {
	nvmlDevice_t device;
	unsigned long long type, data;
	unsigned gpu_instance, compute_instance;
};

EXPORT nvmlReturn_t nvmlEventSetCreate(void **set) {
	*set = watched;
	return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlEventSetFree(void *set) {
	memset(set, 0, sizeof watched);
	return NVML_SUCCESS;
}

QUERY(nvmlDeviceRegisterEvents, (nvmlDevice_t device, unsigned long long types, void *set), (void)types, (void)set;
      watched[index_of(device)] = true; xids_seen[index_of(device)] = g.xids)

// An XID is raised by counting up a GPU's xids. This never waits.
EXPORT nvmlReturn_t nvmlEventSetWait_v2(void *set, struct event *event, unsigned timeout) {
	(void)set, (void)timeout;
	struct gpu gpus[MAX_GPUS];
	for (int i = read_gpus(gpus) - 1; i >= 0; i--) {
		if (watched[i] && xids_seen[i] != gpus[i].xids) {
			xids_seen[i] = gpus[i].xids;
			*event = (struct event){.device = (nvmlDevice_t)&handles[i], .type = 8, .data = gpus[i].xid};
			return NVML_SUCCESS;
		}
	}
	return TIMEOUT;
}
