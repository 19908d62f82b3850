// Plain CUDA C++, built with per-thread default streams and linked to the driver. Usage: programs NAME
//
// The names in `main` that have a step speak as those of programs.py do. The others each show one thing.
#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call) \
  if (int error = (call)) fprintf(stderr, "line %d: error %d\n", __LINE__, error), exit(1)

using Step = std::function<void()>;
constexpr size_t MIB = 1 << 20, PIECE = 64 * MIB;
static unsigned *sum;

// Counts cycles of its own, so that it does not advance while it is switched out.
__global__ void work(unsigned *sum, unsigned microseconds) {
  for (unsigned i = 0; i < microseconds; i++)
    for (long long start = clock64(); clock64() - start < 1900;) {}
  if (blockIdx.x == 0 && threadIdx.x == 0) atomicAdd(sum, microseconds);
}

static double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

static void launch(int count, unsigned microseconds) {
  while (count--) work<<<132, 64>>>(sum, microseconds);
}

static unsigned fetch() {
  unsigned value;
  CHECK(cudaMemcpy(&value, sum, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

static cudaKernelNodeParams kernel_node(unsigned *microseconds, void **arguments) {
  arguments[0] = &sum, arguments[1] = microseconds;
  return {(void *)work, 132, 64, 0, arguments, nullptr};
}

static cudaGraph_t chain(unsigned microseconds, cudaGraphNode_t *last) {
  cudaGraph_t graph;
  void *arguments[2];
  CHECK(cudaGraphCreate(&graph, 0));
  cudaKernelNodeParams kernel = kernel_node(&microseconds, arguments);
  for (int i = 0; i < 50; i++) {
    cudaGraphNode_t before = *last;
    CHECK(cudaGraphAddKernelNode(last, graph, &before, i > 0, &kernel));
  }
  return graph;
}

// Built node by node with a child graph, and then updated in each of the three ways.
static Step built_graph() {
  cudaGraphNode_t last{}, child{}, other{};
  auto whole = [&](unsigned microseconds, cudaGraphNode_t *last, cudaGraphNode_t *child) {
    cudaGraph_t graph = chain(microseconds, last);
    CHECK(cudaGraphAddChildGraphNode(child, graph, last, 1, chain(microseconds, &other)));
    return graph;
  };
  cudaGraph_t graph = whole(10, &last, &child);
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph));
  size_t nodes, edges;
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  CHECK(nodes != 51 || edges != 50);
  cudaGraphNode_t unused[2]{};
  cudaGraphExecUpdateResultInfo result;
  CHECK(cudaGraphExecUpdate(executable, whole(100, unused, unused + 1), &result));
  CHECK(cudaGraphExecChildGraphNodeSetParams(executable, child, chain(90, &other)));
  unsigned microseconds = 400;
  void *arguments[2];
  cudaKernelNodeParams kernel = kernel_node(&microseconds, arguments);
  CHECK(cudaGraphExecKernelNodeSetParams(executable, last, &kernel));
  return [=] { CHECK(cudaGraphLaunch(executable, 0)); };
}

static cudaError_t capture_allocation(size_t bytes, cudaGraphExec_t *executable) {
  cudaGraph_t graph;
  void *memory;
  CHECK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  CHECK(cudaMallocAsync(&memory, bytes, 0));
  launch(100, 100);
  CHECK(cudaFreeAsync(memory, 0));
  CHECK(cudaStreamEndCapture(0, &graph));
  return cudaGraphInstantiate(executable, graph);
}

static Step allocating_graph() {
  cudaGraphExec_t executable;
  CHECK(capture_allocation(PIECE, &executable));
  return [=] { CHECK(cudaGraphLaunch(executable, 0)); };
}

static void linked() {
  CUfunction function;
  unsigned microseconds = 100;
  void *arguments[] = {&sum, &microseconds};
  CHECK(cudaGetFuncBySymbol(&function, (void *)work));
  for (int i = 0; i < 100; i++) CHECK(cuLaunchKernel(function, 132, 1, 1, 64, 1, 1, 0, 0, arguments, nullptr));
}

// Three streams that wait for each other's events, and a copy on a fourth. Alone, their kernels run side by side.
static Step streams() {
  static cudaStream_t streams[4];
  static cudaEvent_t event;
  static void *host, *device;
  for (auto &stream : streams) CHECK(cudaStreamCreate(&stream));
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming) || cudaMallocHost(&host, PIECE) || cudaMalloc(&device, PIECE));
  return [] {
    for (int round = 0; round < 5; round++) {
      CHECK(cudaMemcpyAsync(device, host, PIECE / 4, cudaMemcpyHostToDevice, streams[3]) || cudaEventRecord(event, streams[3]));
      for (int i = 0; i < 3; i++) CHECK(cudaStreamWaitEvent(streams[i], event));
      for (int i = 0; i < 30; i++) work<<<132, 64, 0, streams[i % 3]>>>(sum, 100);
      for (int i = 0; i < 3; i++) CHECK(cudaEventRecord(event, streams[i]) || cudaStreamWaitEvent(streams[3], event));
    }
    CHECK(cudaEventRecord(event, streams[3]) || cudaStreamWaitEvent(0, event));
  };
}

// It never waits for the GPU in a way that the driver would see.
static void sleeper() {
  launch(1, 10000);
  usleep(20000);
}

static void run(const Step &step) {
  for (int i = 0; i < 5; i++) step();
  printf("%u\n", fetch());
  for (double seconds; scanf("%lf", &seconds) == 1;) {
    double began = now(), steps = 0;
    for (; now() - began < seconds; steps += 4, fetch())
      for (int i = 0; i < 4; i++) step();
    printf("%f\n", steps / (now() - began));
  }
}

// A request copies, runs for 0.2 ms and copies back, three times. Prints the median and the p99 in ms.
static void serve() {
  puts("ready");
  for (double seconds; scanf("%lf", &seconds) == 1;) {
    std::vector<double> latencies;
    std::mt19937 random;
    for (double end = now() + seconds; now() < end;) {
      usleep(2000 + random() % 4000);
      double began = now();
      for (int i = 0; i < 3; i++) launch(1, 200), fetch();
      latencies.push_back(1e3 * (now() - began));
    }
    std::sort(latencies.begin(), latencies.end());
    printf("%.2f %.2f\n", latencies[latencies.size() / 2], latencies[latencies.size() * 99 / 100]);
  }
}

static bool map_piece() {
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr address;
  if (cuMemCreate(&handle, PIECE, &properties, 0)) return false;
  CHECK(cuMemAddressReserve(&address, PIECE, 0, 0, 0));
  CHECK(cuMemMap(address, PIECE, 0, handle, 0));
  CHECK(cuMemRelease(handle));
  return true;
}

// Takes memory until it is refused, or has 8 GiB. Prints the MiB that it got, and the GPU's size as it sees that.
static void fill(const std::string &how) {
  auto take = [&] {
    void *memory;
    cudaArray_t array;
    cudaGraphExec_t executable;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    if (how == "pool") return !cudaMallocAsync(&memory, PIECE, 0);
    if (how == "virtual") return map_piece();
    if (how == "array") return !cudaMallocArray(&array, &format, 4096, 4096);
    if (how == "graph") return !capture_allocation(PIECE, &executable);
    if (how == "managed") return !cudaMallocManaged(&memory, PIECE);
    return !cudaMalloc(&memory, PIECE);
  };
  size_t got = 0, free, total;
  while (got < 8192 * MIB && take()) got += PIECE;
  if (how == "reset") {
    CHECK(cudaDeviceReset());
    CHECK(cudaMalloc(&sum, 4));
    launch(100, 100), fetch();
    return fill("plain");
  }
  cudaDeviceProp properties;
  CHECK(cudaMemGetInfo(&free, &total));
  CHECK(cudaGetDeviceProperties(&properties, 0));
  printf("%zu %zu %zu\n", got / MIB, total / MIB, properties.totalGlobalMem / MIB);
  getchar();
}

// Prints the time at each step, and its result when it is asked to end.
static void tick() {
  static volatile sig_atomic_t ending;
  signal(SIGTERM, [](int) { ending = 1; });
  while (!ending) launch(10, 100), fetch(), printf("%f\n", now());
  printf("saved %u\n", fetch());
}

int main(int, char **arguments) {
  std::string name = arguments[1];
  setlinebuf(stdout);
  CHECK(cudaMalloc(&sum, 4));
  CHECK(cudaMemset(sum, 0, 4));
  if (name == "runtime") run([] { launch(100, 100); });
  else if (name == "streams") run(streams());
  else if (name == "linked") run(linked);
  else if (name == "built-graph") run(built_graph());
  else if (name == "allocating-graph") run(allocating_graph());
  else if (name == "long-kernel") run([] { launch(2, 5000); });
  else if (name == "sleeper") run(sleeper);
  else if (name == "serve") serve();
  else if (name == "tick") tick();
  else if (name == "fault") work<<<1, 1>>>(nullptr, 1), fetch();
  else fill(name);
}
