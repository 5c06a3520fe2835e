#include "backends/shared/options.h"

#include "base/os/cores.h"

namespace dunnock::backends {
namespace {

using formats::TensorType;

TensorType where_it_fits(TensorType type, const formats::Matrix& matrix) {
  return matrix.columns % formats::type_info(type).block_values == 0 ? type : matrix.type;
}

}  // namespace

std::size_t Options::thread_count() const { return threads != 0 ? threads : base::usable_cores(); }

TensorType Options::layer_type(const formats::Matrix& matrix) const {
  return quantize ? where_it_fits(*quantize, matrix) : matrix.type;
}

TensorType Options::head_type(const formats::Matrix& matrix) const {
  const bool stored_quantized = formats::type_info(matrix.type).block_values > 1;
  return quantize && !stored_quantized ? where_it_fits(TensorType::q8_0, matrix) : matrix.type;
}

std::string Options::arithmetic(std::string_view version) const {
  return std::string(version).append(" ").append(quantize ? formats::type_info(*quantize).name : "stored");
}

}  // namespace dunnock::backends
