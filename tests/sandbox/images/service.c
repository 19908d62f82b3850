// A user's workload on the pretend GPU, and the only file of its image. Its first argument says what it is:
//
//     embeddings  a server with OpenAI's API
//     predict     a server with an API of its own
//     greedy      a server that runs out of memory under load
//     stuck       a server that never listens
//     batch       a job
#define _GNU_SOURCE
#include <netinet/in.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "../node/gpu.h"

static const char *kind;

static int is(const char *name) { return strcmp(kind, name) == 0; }

static void work(void) {
  usleep(6000);
  if (++pretend_gpu()->kernels > 20 && is("greedy")) {
    puts("CUDA out of memory");
    exit(3);
  }
}

static void *answer(void *socket) {
  FILE *requests = fdopen((intptr_t)socket, "r");
  char first[256], line[256];
  while (fgets(first, sizeof first, requests)) {
    int length = 0;
    while (fgets(line, sizeof line, requests) && *line != '\r') sscanf(line, "content-length: %d", &length);
    while (length-- > 0) fgetc(requests);
    int is_work = strstr(first, is("predict") ? "POST /predict " : "POST /v1/embeddings ") != NULL;
    if (is_work) work();
    int status = is_work || strstr(first, "GET /healthz ") ? 200 : 404;
    dprintf(fileno(requests), "HTTP/1.1 %d -\r\ncontent-length: 0\r\n\r\n", status);
  }
  fclose(requests);
  return NULL;
}

int main(int count, char **arguments) {
  kind = count > 1 ? arguments[1] : "embeddings";
  setlinebuf(stdout);
  printf("its token has %zu characters\n", getenv("TOKEN") ? strlen(getenv("TOKEN")) : 0);
  printf("/data is %s\n", access("/data", W_OK) == 0 ? "writable" : "not writable");
  pretend_gpu()->mib += 1500;
  while (is("batch")) work();
  while (is("stuck")) pause();

  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(8123)};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 128) != 0) return 1;
  for (pthread_t thread;; pthread_detach(thread)) {
    if (pthread_create(&thread, NULL, answer, (void *)(intptr_t)accept(listener, NULL, NULL)) != 0) return 1;
  }
}
