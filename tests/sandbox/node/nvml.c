// Stands in for libnvidia-ml.so.1, with the calls that the agent and the profiler make. GPUS, MODEL and MIB are
// defined when it is compiled.
//
// Each line of /run/gpus/processes has a GPU's UUID, a process id, its MiB and its percent of the GPU's time.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "gpu.h"

enum { SUCCESS = 0, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { MOST_PROCESSES = 256, UUID_SIZE = 96 };

// A GPU's index plus one, since a handle is never null.
typedef uintptr_t Device;
typedef struct { unsigned pid, mib, percent; } Load;
typedef struct { unsigned version; uint64_t total, reserved, free, used; } Memory;
typedef struct { unsigned pid; uint64_t bytes; unsigned gpu_instance, compute_instance; } ProcessInfo;
typedef struct { unsigned pid; uint64_t timestamp; unsigned sm, memory, encoder, decoder; } UtilizationSample;

int nvmlInit_v2(void) { return SUCCESS; }

int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
  *count = GPUS;
  return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
  *device = index + 1;
  return SUCCESS;
}

int nvmlDeviceGetUUID(Device device, char *uuid, unsigned size) {
  snprintf(uuid, size, "GPU-00000000-0000-4000-8000-%012u", (unsigned)device - 1);
  return SUCCESS;
}

// A container sees only the GPUs that it was given.
int nvmlDeviceGetHandleByUUID(const char *uuid, Device *device) {
  *device = atoi(strrchr(uuid, '-') + 1) + 1;
  return strstr(getenv("NVIDIA_VISIBLE_DEVICES"), uuid) ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetIndex(Device device, unsigned *index) {
  *index = device - 1;
  return SUCCESS;
}

int nvmlDeviceGetName(Device device, char *name, unsigned size) {
  snprintf(name, size, MODEL);
  return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Device device, Memory *memory) {
  memory->total = (uint64_t)MIB << 20;
  memory->used = (uint64_t)pretend_gpu()->mib << 20;
  return SUCCESS;
}

static unsigned read_loads(Device device, Load *loads) {
  FILE *table = fopen("/run/gpus/processes", "r");
  if (!table) return 0;
  char wanted[UUID_SIZE], uuid[UUID_SIZE];
  nvmlDeviceGetUUID(device, wanted, sizeof wanted);
  unsigned count = 0;
  Load load;
  while (count < MOST_PROCESSES && fscanf(table, "%95s %u %u %u", uuid, &load.pid, &load.mib, &load.percent) == 4) {
    if (strcmp(uuid, wanted) == 0) loads[count++] = load;
  }
  fclose(table);
  return count;
}

// In both of these, `count` brings the size of the caller's array and takes back the size that is needed.

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, ProcessInfo *processes) {
  Load loads[MOST_PROCESSES];
  unsigned size = processes ? *count : 0;
  *count = read_loads(device, loads);
  if (*count > size) return INSUFFICIENT_SIZE;
  for (unsigned i = 0; i < *count; i++) {
    processes[i] = (ProcessInfo){loads[i].pid, (uint64_t)loads[i].mib << 20, UINT32_MAX, UINT32_MAX};
  }
  return SUCCESS;
}

int nvmlDeviceGetProcessUtilization(Device device, UtilizationSample *samples, unsigned *count, uint64_t since) {
  Load loads[MOST_PROCESSES];
  unsigned size = samples ? *count : 0;
  *count = read_loads(device, loads);
  if (*count == 0) return NOT_FOUND;
  if (*count > size) return INSUFFICIENT_SIZE;
  for (unsigned i = 0; i < *count; i++) {
    samples[i] = (UtilizationSample){.pid = loads[i].pid, .timestamp = since + 1, .sm = loads[i].percent};
  }
  return SUCCESS;
}
