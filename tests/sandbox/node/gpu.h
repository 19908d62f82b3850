// What the containers of one pod do on their pretend GPU. They share it through the pod's /dev/shm.
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct { atomic_uint probes, kernels, mib; } Gpu;

static Gpu *pretend_gpu(void) {
  static Gpu *gpu;
  if (gpu) return gpu;
  umask(0);
  // The kernel may forbid O_CREAT on another user's file in a sticky folder.
  int file = open("/dev/shm/gpu", O_RDWR);
  if (file < 0) file = open("/dev/shm/gpu", O_RDWR | O_CREAT, 0666);
  if (file < 0 || ftruncate(file, sizeof(Gpu)) != 0) abort();
  return gpu = mmap(NULL, sizeof(Gpu), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}
