#include "backends/shared/options.h"

#include "base/os/cores.h"

namespace dunnock::backends {

std::size_t Options::thread_count() const { return threads != 0 ? threads : base::usable_cores(); }

std::string Options::arithmetic(std::string_view version) const {
  const std::string_view weights = quantize ? formats::type_info(*quantize).name : "stored";
  return std::string(version).append(" ").append(weights).append(quantize_kv ? ", KV Q8_0" : "");
}

}  // namespace dunnock::backends
