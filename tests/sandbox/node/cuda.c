// Stands in for libcuda.so.1, with the calls that the profiler's probe makes. Its one kernel is that probe.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "gpu.h"

// In nanoseconds: a turn, a switch, and what a workload runs in its turn.
enum { QUANTUM = 2000000, SWITCH = 100000, KERNEL = 300000 };

#define SUCCEEDS(name) int name(void) { return 0; }
#define GIVES(name, type, value) int name(type *result) { *result = value; return 0; }
SUCCEEDS(cuInit)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuStreamSynchronize)
GIVES(cuCtxGetCurrent, uintptr_t, 1)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDeviceGetAttribute, int, 0)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDevicePrimaryCtxRetain, uintptr_t, 1)
GIVES(cuModuleGetFunction, uintptr_t, 1)
GIVES(cuModuleLoadData, uintptr_t, 1)

// A container sees only the GPU that it was given.
int cuDeviceGetUuid_v2(unsigned char *uuid) {
  const char *text = getenv("NVIDIA_VISIBLE_DEVICES") + strlen("GPU");
  for (int i = 0; i < 16; i++, text += 2) {
    if (*text == '-') text++;
    sscanf(text, "%2hhx", &uuid[i]);
  }
  return 0;
}

int cuMemAlloc_v2(void **memory, size_t size) {
  *memory = calloc(1, size);
  return 0;
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size) {
  memcpy(to, from, size);
  return 0;
}

// After each turn the probe waits for the other probes, and for the workload if that has launched a kernel.
int cuLaunchKernel(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, uint64_t **arguments) {
  uint64_t *log = (uint64_t *)*arguments[0], room = *arguments[1], length = *arguments[2], count = 0;
  Gpu *gpu = pretend_gpu();
  struct timespec start;
  clock_gettime(CLOCK_MONOTONIC, &start);
  unsigned seen = gpu->kernels;
  gpu->probes++;
  for (uint64_t now = QUANTUM; now < length && count < room; now += QUANTUM) {
    uint64_t wake = start.tv_nsec + now;
    struct timespec until = {start.tv_sec + wake / 1000000000, wake % 1000000000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    unsigned kernels = gpu->kernels;
    uint64_t others = (gpu->probes - 1) * (QUANTUM + SWITCH) + (kernels != seen ? KERNEL + SWITCH : 0);
    seen = kernels;
    if (others == 0) continue;
    log[1 + 2 * count] = now;
    log[2 + 2 * count++] = now += others + SWITCH;
  }
  gpu->probes--;
  log[0] = count;
  return 0;
}
