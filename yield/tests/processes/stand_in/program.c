// A CUDA program that does what each line of its input says, and answers with one number. Usage: program WAY DRIVER
//
// WAY is how it comes by cuInit and cuLaunchKernel. It is built a second time with LINKED, against the driver.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int (*Call)();
static void *driver;
static Call init, launch;
static volatile sig_atomic_t terminations;
static struct sigaction earlier;

#define CALL(name, ...) ((Call)dlsym(driver, #name))(__VA_ARGS__)
#define IS(word) (!strcmp(command, word))

static void count_termination(int signal) { terminations++; }
static void count_and_chain(int signal) { terminations++, earlier.sa_handler(signal); }

static void *chain(long kernels, long microseconds) {
  void *graph, *last = NULL;
  CALL(cuGraphCreate, &graph);
  for (long i = 0; i < kernels; i++) {
    void *before = last;
    CALL(cuGraphAddKernelNode, &last, graph, &before, (size_t)(i > 0), microseconds);
  }
  return graph;
}

static long copy(size_t bytes) {
  char *from = malloc(bytes), *to = calloc(1, bytes);
  for (size_t i = 0; i < bytes; i++) from[i] = i % 251;
  return CALL(cuMemcpyHtoDAsync_v2, to, from, bytes, NULL) || memcmp(to, from, bytes);
}

static long obey(const char *command, long a, long b) {
  static uint64_t memory, free, total;
  static void *graph, *executable;
  uint32_t on_the_gpu[4] = {1, 0, 1, 0};
  int error = 0;
  if (IS("init")) return (error = init(0)) ? error : CALL(cuDevicePrimaryCtxRetain, &free, 0);
  if (IS("release")) return CALL(cuDevicePrimaryCtxRelease_v2, 0);
  if (IS("launch") || IS("ncclDevKernel_Generic")) {
    const char *name = IS("launch") ? "kernel" : "_Z21ncclDevKernel_Generic";
    while (a-- && !error) error = launch(name, b, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    return error;
  }
  if (IS("sync")) return CALL(cuStreamSynchronize, NULL);
  if (IS("finish")) return *(int *)dlsym(driver, "may_finish") = 1, 0;
  if (IS("copy")) return copy(a);
  if (IS("begin-capture")) return CALL(cuStreamBeginCapture_v2, NULL, 0);
  if (IS("end-capture")) return CALL(cuStreamEndCapture, NULL, NULL);
  if (IS("instantiate")) return CALL(cuGraphInstantiateWithFlags, &executable, graph = chain(a, b), 0L);
  if (IS("update")) return CALL(cuGraphExecUpdate_v2, executable, chain(a, b), NULL);
  if (IS("nodes")) return CALL(cuGraphGetNodes, graph, NULL, &total), total;
  if (IS("replay")) return CALL(cuGraphLaunch, executable, NULL);
  if (IS("allocate")) return CALL(cuMemAlloc_v2, &memory, a << 20);
  if (IS("free")) return CALL(cuMemFree_v2, memory);
  if (IS("allocate-managed")) return CALL(cuMemAllocManaged, &memory, a << 20, 1);
  if (IS("allocate-async")) return CALL(cuMemAllocAsync, &memory, a << 20, NULL);
  if (IS("free-async")) return CALL(cuMemFreeAsync, memory, NULL);
  if (IS("create")) return CALL(cuMemCreate, &memory, a << 20, on_the_gpu, 0L);
  if (IS("map-and-release")) return CALL(cuMemMap, 4096L, 4096L, 0L, memory, 0L) || CALL(cuMemRelease, memory);
  if (IS("unmap")) return CALL(cuMemUnmap, 4096L, 4096L);
  if (IS("free-mib")) return CALL(cuMemGetInfo_v2, &free, &total), free >> 20;
  if (IS("total-mib")) return CALL(cuMemGetInfo_v2, &free, &total), total >> 20;
  if (IS("handle-sigterm")) return signal(SIGTERM, count_termination) == SIG_ERR;
  if (IS("chain-sigterm")) return sigaction(SIGTERM, &(struct sigaction){.sa_handler = count_and_chain, .sa_flags = SA_RESTART}, &earlier);
  if (IS("terminations")) return terminations;
  if (IS("fork-and-exit")) return fork() ? wait(NULL) < 0 : (exit(0), 0);
  // One of the driver's counters, or of another preload's.
  return *(int *)(dlsym(driver, command) ?: dlsym(RTLD_DEFAULT, command));
}

int main(int count, char **arguments) {
  driver = dlopen(arguments[2], RTLD_NOW);
#ifdef LINKED
  int cuInit(), cuLaunchKernel();
  init = cuInit, launch = cuLaunchKernel;
#else
  const char *command = arguments[1];
  if (IS("dlsym")) {
    init = dlsym(driver, "cuInit"), launch = dlsym(driver, "cuLaunchKernel");
  } else {
    CALL(cuGetProcAddress, "cuInit", &init, 13000, 0L);
    CALL(cuGetProcAddress, "cuLaunchKernel", &launch, IS("newer") ? 99000 : 13000, IS("per-thread") ? 2L : 0L);
  }
#endif
  setlinebuf(stdout);
  for (char line[99], word[99]; fgets(line, sizeof line, stdin);) {
    long a = 0, b = 0;
    sscanf(line, "%s %ld %ld", word, &a, &b);
    printf("%ld\n", obey(word, a, b));
  }
}
