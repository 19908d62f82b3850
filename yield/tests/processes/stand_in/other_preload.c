// Another interposer. It counts launches, and finds the driver by RTLD_NEXT or, with BY_HANDLE, by opening it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

int launches_seen;

int cuLaunchKernel(void *function, long x, long y, long z, long a, long b, long c, long shared, void *stream, void *d, void *e) {
  int (*next)() = dlsym(getenv("BY_HANDLE") ? dlopen("libcuda.so.1", RTLD_NOW) : RTLD_NEXT, "cuLaunchKernel");
  return launches_seen++, next(function, x, y, z, a, b, c, shared, stream, d, e);
}

// If RTLD_NEXT were taken from the wrong object, this would find itself, or skip a later preload.
void *malloc(size_t size) {
  static void *(*next)(size_t);
  if (!next) next = dlsym(RTLD_NEXT, "malloc");
  return next(size);
}
