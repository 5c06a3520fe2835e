#include "backends/shared/fault.h"

#include <string>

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

void report_unfit_weight(Part part, formats::TensorType type) {
  fail(ErrorKind::bad_file, "cannot quantize {}: it has a weight that is NaN or too large for {}", name_of(part),
       formats::type_info(type).name);
}

}  // namespace dunnock::backends
