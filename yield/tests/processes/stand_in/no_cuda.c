// A program with no driver. It prints what it can see of one, and of our threads and files.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  void *found = dlsym(RTLD_DEFAULT, "cuInit");
  printf("%d %d ", found != NULL, dlerror() != NULL);
  found = dlsym(dlopen(NULL, RTLD_NOW), "cuLaunchKernel");
  printf("%d %d ", found != NULL, dlerror() != NULL);
  found = dlsym(RTLD_NEXT, "puts");
  printf("%d %d\n", found == puts, dlerror() != NULL);
  fflush(stdout);
  return system("ls /proc/$PPID/task | wc -l; ls /proc/$PPID/fd | wc -l");
}
