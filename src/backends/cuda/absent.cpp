#include "backends/cuda/cuda.h"
#include "base/fail.h"

namespace dunnock::cuda {

void require_device() {
  fail(ErrorKind::unsupported,
       "this build of dunnock has no CUDA: use the device cpu, or build with -DDUNNOCK_CUDA=ON");
}

std::size_t available_memory() {
  require_device();
  return 0;
}

std::unique_ptr<Executor> make_executor(const models::Description& /*model*/, const backends::Options& /*options*/) {
  require_device();
  return nullptr;
}

}  // namespace dunnock::cuda
