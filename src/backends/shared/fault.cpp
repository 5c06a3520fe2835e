#include "backends/shared/fault.h"

#include <memory>
#include <string>
#include <vector>

#include "base/fail.h"

namespace dunnock::backends {
namespace {

std::string name_of(Part part) {
  if (part == embedding_part) return "the embedding layer";
  return part == head_part ? "the output layer" : "layer " + std::to_string(part);
}

}  // namespace

void report(Fault fault) {
  fail(ErrorKind::bad_output, "{} gave {}: the model's weights may be damaged", name_of(fault.part),
       fault.kind == Fault::Kind::outside_f16 ? "its attention a NaN or a value too large for F16"
                                              : "a NaN or a value too large to compute with");
}

formats::Matrix convert_checked(const formats::Matrix& rows, formats::TensorType type, Part part) {
  if (rows.type == type && !rows.transposed) return rows.in_memory();
  const std::size_t stride = formats::stored_bytes(type, rows.columns);
  const auto bytes = std::make_shared<std::vector<std::byte>>(rows.rows * stride);
  rows.encode(type, bytes->data());
  const formats::TypeInfo& info = formats::type_info(type);
  if (info.block_values > 1 && !formats::all_finite(type, bytes->data(), rows.rows * rows.columns)) {
    fail(ErrorKind::bad_file, "cannot quantize {}: it has a weight that is NaN or too large for {}", name_of(part),
         info.name);
  }
  return {type, rows.rows, rows.columns, bytes->data(), stride, false, bytes};
}

}  // namespace dunnock::backends
