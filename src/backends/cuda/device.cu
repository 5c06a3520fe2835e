#include <mutex>

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/primitives.cuh"
#include "dunnock/error.h"

namespace dunnock::cuda {
namespace {

// Allocating and releasing may wait for the whole device, which must not happen while a stream is recorded.
std::recursive_mutex recording;

cudaStream_t native(const Stream& stream) { return static_cast<cudaStream_t>(stream.handle()); }

std::string megabytes(std::size_t bytes) { return std::to_string((bytes + 999'999) / 1'000'000) + " MB"; }

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  throw Error(status == cudaErrorMemoryAllocation ? ErrorKind::out_of_memory : ErrorKind::io,
              std::string("the GPU failed: ") + cudaGetErrorString(status));
}

std::string open_device() {
  const auto refuse = [](const std::string& reason) { throw Error(ErrorKind::unsupported, "no CUDA GPU: " + reason); };
  int driver = 0;
  check(cudaDriverGetVersion(&driver));
  if (driver == 0) refuse("NVIDIA's driver is not installed");
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) refuse(cudaGetErrorString(status));

  cudaDeviceProp device;
  check(cudaGetDeviceProperties(&device, 0));
  const std::string generation = "sm_" + std::to_string(10 * device.major + device.minor);
  if (device.major < 8) refuse(device.name + (" is " + generation) + ", and dunnock needs sm_80 or newer");
  return generation;
}

std::size_t free_memory() {
  const OwnDevice device;
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return free;
}

std::shared_ptr<std::byte> allocate(std::size_t bytes, std::size_t spare) {
  const OwnDevice device;
  const std::lock_guard lock(recording);
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  void* memory = nullptr;
  const cudaError_t status = bytes + spare <= free ? cudaMalloc(&memory, bytes) : cudaErrorMemoryAllocation;
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error(ErrorKind::out_of_memory, "the GPU has " + megabytes(free) + " of its " + megabytes(total) +
                                              " free, and " + megabytes(bytes + spare) + " more are needed");
  }
  check(status);
  return {static_cast<std::byte*>(memory), [](std::byte* own) {
            const OwnDevice its_device;
            const std::lock_guard releasing(recording);
            cudaFree(own);
          }};
}

std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) {
  const OwnDevice device;
  const std::lock_guard lock(recording);
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  return {static_cast<std::byte*>(memory), [](std::byte* own) {
            const OwnDevice its_device;
            const std::lock_guard releasing(recording);
            cudaFreeHost(own);
          }};
}

void transfer(void* to, const void* from, std::size_t bytes) {
  const OwnDevice device;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
  check(cudaStreamSynchronize(cudaStreamPerThread));
}

Stream::Stream() {
  const OwnDevice device;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  handle_ = stream;
}

Stream::~Stream() { cudaStreamDestroy(native(*this)); }

void Stream::copy(void* to, const void* from, std::size_t bytes) {
  const OwnDevice device;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native(*this)));
}

void Stream::wait() {
  const OwnDevice device;
  check(cudaStreamSynchronize(native(*this)));
}

std::function<void()> Stream::record(const std::function<void()>& launches) {
  const OwnDevice device;
  const std::lock_guard lock(recording);
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(native(*this), cudaStreamCaptureModeThreadLocal));
  try {
    launches();
  } catch (...) {
    if (cudaStreamEndCapture(native(*this), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(native(*this), &graph));
  cudaGraphExec_t ready = nullptr;
  const cudaError_t status = cudaGraphInstantiateWithFlags(&ready, graph, 0);
  cudaGraphDestroy(graph);
  check(status);
  return [owner = std::shared_ptr<CUgraphExec_st>(ready, cudaGraphExecDestroy), stream = native(*this)] {
    const OwnDevice its_device;
    check(cudaGraphLaunch(owner.get(), stream));
  };
}

Event::Event() {
  const OwnDevice device;
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  handle_ = event;
}

Event::~Event() {
  const OwnDevice device;
  cudaEventSynchronize(static_cast<cudaEvent_t>(handle_));
  cudaEventDestroy(static_cast<cudaEvent_t>(handle_));
}

void Event::record(Stream& stream) {
  const OwnDevice device;
  check(cudaEventRecord(static_cast<cudaEvent_t>(handle_), native(stream)));
}

void Event::wait() {
  const OwnDevice device;
  check(cudaEventSynchronize(static_cast<cudaEvent_t>(handle_)));
}

}  // namespace dunnock::cuda
