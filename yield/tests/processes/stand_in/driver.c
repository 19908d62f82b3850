// Stands in for libcuda.so.1. A thread is its GPU, and runs one queue for all streams. A kernel's "function" is its
// name, and its grid's width is how many microseconds it takes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_FOUND = 500, NOT_READY = 600, NOT_SUPPORTED = 801, INVALIDATED = 901 };
enum { KERNEL = 0, WAIT = 1, WRITE = 2, EVENT = 3, QUEUE = 1 << 16, NODES = 256, UNTIL_TOLD = 0 };

typedef struct { uint32_t kind; void *address; uint64_t value, rest[3]; } Operation;
typedef struct { _Atomic uint64_t at; } Event;
typedef struct Node { struct Graph *graph; struct Node *after; Operation operations[2]; int count; } Node;
typedef struct Graph { Node *nodes[NODES]; size_t count; } Graph;
typedef struct { Operation operations[2 * NODES]; size_t count; } Executable;

static Operation queue[QUEUE];
static _Atomic size_t head, tail;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int capturing, spoilt, retained;
static _Atomic uint64_t next_address = 1 << 20, pool_reserved, pool_used;

// What a test looks at.
_Atomic int kernels_done, waits_passed, is_waiting, may_finish;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void *gpu(void *unused) {
  // Events see only the kernels' own time, however late this thread is woken.
  for (uint64_t clock = 1;; head++) {
    while (head == tail) usleep(200);
    Operation *next = &queue[head % QUEUE];
    if (next->kind == KERNEL) {
      while (next->value == UNTIL_TOLD && !may_finish) usleep(200);
      for (uint64_t end = now() + 1000 * next->value; now() < end;) usleep(next->value);
      clock += 1000 * next->value, kernels_done++;
    } else if (next->kind == WAIT) {
      while (*(_Atomic uint32_t *)next->address) is_waiting = 1, usleep(200);
      is_waiting = 0, waits_passed++;
    } else if (next->kind == WRITE) {
      *(_Atomic uint32_t *)next->address = next->value;
    } else {
      ((Event *)next->address)->at = clock;
    }
  }
  return unused;
}

static int submit(const Operation *operations, size_t count) {
  pthread_mutex_lock(&lock);
  while (count-- && !capturing) queue[tail % QUEUE] = *operations++, tail++;
  pthread_mutex_unlock(&lock);
  return 0;
}

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

int cuInit(unsigned flags) {
  static pthread_t thread;
  const char *injected = getenv("CUDA_INJECTION64_PATH");
  if (injected) ((int (*)(void))dlsym(dlopen(injected, RTLD_NOW), "InitializeInjection"))();
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && !*visible) return NO_DEVICE;
  return thread ? 0 : pthread_create(&thread, NULL, gpu, NULL);
}

#define SUCCEEDS(name) int name(void) { return 0; }
#define GIVES(name, type, value) int name(type *result) { *result = value; return 0; }
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
SUCCEEDS(cuMemHostRegister_v2)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemRelease)
SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemUnmap)
GIVES(cuDriverGetVersion, int, setting("STAND_IN_VERSION", 13000))
GIVES(cuCtxGetCurrent, uintptr_t, 7)
GIVES(cuCtxGetDevice, int, 0)
GIVES(cuCtxGetLimit, uint64_t, 1024)
GIVES(cuDeviceGetMemPool, uintptr_t, 9)
GIVES(cuEventCreate, Event *, calloc(1, sizeof(Event)))
GIVES(cuGraphCreate, Graph *, calloc(1, sizeof(Graph)))
GIVES(cuMemAlloc_v2, uint64_t, next_address++)
GIVES(cuMemAllocManaged, uint64_t, next_address++)
GIVES(cuMemCreate, uint64_t, next_address++)

// Under a real kubelet, it is the GPU that the container was given.
int cuDeviceGetUuid_v2(unsigned char *uuid) {
  const char *given = getenv("NVIDIA_VISIBLE_DEVICES");
  uuid[0] = setting("STAND_IN_GPU", 1);
  if (given && !strncmp(given, "GPU-", 4)) uuid[15] = atoi(strrchr(given, '-') + 1);
  return 0;
}

// With these, a context counts as 128 MiB of stacks and 384 MiB more.
int cuDeviceGetAttribute(int *value, int attribute) {
  *value = attribute == 16 ? 64 : attribute == 39 ? 2048 : setting("STAND_IN_MPS", 0);
  return 0;
}

int cuDevicePrimaryCtxRetain(uintptr_t *context) { return retained++, cuCtxGetCurrent(context); }
int cuDevicePrimaryCtxRelease_v2(void) { return retained--, 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *active = retained > 0, 0; }
int cuMemGetInfo_v2(uint64_t *free, uint64_t *total) { return *free = *total = 80ull << 30, 0; }
int cuMemHostGetDevicePointer_v2(void **on_gpu, void *host) { return *on_gpu = host, 0; }
int cuMemPoolGetAttribute(void *pool, int what, uint64_t *value) { return *value = what == 5 ? pool_reserved : pool_used, 0; }
int cuFuncGetName(const char **name, const char *function) { return *name = function, 0; }

// An address in the pool is its size.
int cuMemAllocAsync(uint64_t *address, uint64_t bytes) {
  if ((pool_used += *address = bytes) > pool_reserved) pool_reserved = pool_used;
  return 0;
}
int cuMemFreeAsync(uint64_t address) { return pool_used -= address, 0; }

int cuStreamGetCtx(void *stream, uintptr_t *context) { return cuCtxGetCurrent(context); }
int cuStreamIsCapturing(void *stream, int *status) { return *status = capturing, 0; }
int cuStreamBeginCapture_v2(void) { return capturing = 1, 0; }
int cuStreamEndCapture(void) { return capturing = 0, spoilt ? INVALIDATED : 0; }
int cuStreamQuery(void) { return spoilt |= capturing, head == tail ? 0 : NOT_READY; }

int cuStreamSynchronize(void) {
  while (head != tail) usleep(200);
  return 0;
}

int cuStreamBatchMemOp_v2(void *stream, unsigned count, Operation *operations) {
  return setting("STAND_IN_NO_WAITS", 0) ? NOT_SUPPORTED : submit(operations, count);
}

int cuEventRecord(Event *event) { return event->at = 0, submit(&(Operation){EVENT, event}, 1); }

int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
  return end->at ? (*milliseconds = (end->at - start->at) / 1e6, 0) : NOT_READY;
}

int cuLaunchKernel(void *function, unsigned width) {
  if (width == UNTIL_TOLD) may_finish = 0;
  return submit(&(Operation){KERNEL, function, width}, 1);
}

int cuLaunchKernel_ptsz(void *function, unsigned width) { return submit(&(Operation){KERNEL, function, width}, 1); }
static int newer_launch(void) { return 0; }

int cuMemcpyHtoDAsync_v2(char *to, const char *from, size_t bytes) {
  memcpy(to, from, bytes);
  return submit(&(Operation){KERNEL, NULL, 1}, 1);
}

// A graph is a chain: a node depends on one other at most.
static int add(Node **node, Graph *graph, Node **after, size_t count, const Operation *operations, int length) {
  *node = graph->nodes[graph->count++] = calloc(1, sizeof(Node));
  **node = (Node){graph, count ? *after : NULL, .count = length};
  memcpy((*node)->operations, operations, length * sizeof *operations);
  return 0;
}

int cuGraphAddKernelNode(Node **node, Graph *graph, Node **after, size_t count, unsigned width) {
  return add(node, graph, after, count, &(Operation){KERNEL, "kernel", width}, 1);
}

int cuGraphAddBatchMemOpNode(Node **node, Graph *graph, Node **after, size_t count, uintptr_t *parameters) {
  return add(node, graph, after, count, (Operation *)parameters[2], (unsigned)parameters[1]);
}

int cuGraphGetNodes(Graph *graph, Node **nodes, size_t *count) {
  if (nodes) memcpy(nodes, graph->nodes, graph->count * sizeof *nodes);
  return *count = graph->count, 0;
}

int cuGraphNodeGetDependencies(Node *node, Node **after, size_t *count) {
  if (after) *after = node->after;
  return *count = node->after != NULL, 0;
}

int cuGraphNodeGetType(Node *node, int *type) { return *type = node->count == 1 ? 0 : 12, 0; }
int cuGraphAddDependencies(Graph *graph, Node **from, Node **to) { return (*to)->after = *from, 0; }
int cuGraphRemoveDependencies(Graph *graph, Node **from, Node **to) { return (*to)->after = NULL, 0; }

int cuGraphDestroyNode(Node *node) {
  Graph *graph = node->graph;
  size_t kept = 0;
  for (size_t i = 0; i < graph->count; i++) {
    if (graph->nodes[i]->after == node) graph->nodes[i]->after = NULL;
    if (graph->nodes[i] != node) graph->nodes[kept++] = graph->nodes[i];
  }
  return graph->count = kept, 0;
}

static void flatten(Executable *executable, Graph *graph, Node *after) {
  for (size_t i = 0; i < graph->count; i++) {
    Node *node = graph->nodes[i];
    if (node->after != after) continue;
    for (int j = 0; j < node->count; j++) executable->operations[executable->count++] = node->operations[j];
    flatten(executable, graph, node);
  }
}

int cuGraphInstantiateWithFlags(Executable **executable, Graph *graph) {
  return flatten(*executable = calloc(1, sizeof(Executable)), graph, NULL), 0;
}

int cuGraphExecUpdate_v2(Executable *executable, Graph *graph) {
  Executable updated = {0};
  flatten(&updated, graph, NULL);
  return updated.count == executable->count ? (*executable = updated, 0) : 910;
}

int cuGraphLaunch(Executable *executable) { return submit(executable->operations, executable->count); }

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
  if (!strcmp(name, "cuInit")) *function = cuInit;
  else if (strcmp(name, "cuLaunchKernel")) return NOT_FOUND;
  else *function = version > 13000 ? (void *)newer_launch : flags & 2 ? (void *)cuLaunchKernel_ptsz : (void *)cuLaunchKernel;
  return 0;
}
