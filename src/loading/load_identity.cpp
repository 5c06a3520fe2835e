#include <set>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/os/input_file.h"
#include "loading/load_source.h"

namespace dunnock::loading {
namespace {

template <class T>
void add(base::Hash64& hash, const std::vector<T>& values) {
  hash.update(std::as_bytes(std::span(values)));
}

void add(base::Hash64& hash, const std::string& text) { hash.update({text.c_str(), text.size() + 1}); }

template <class T>
  requires std::is_arithmetic_v<T>
void add(base::Hash64& hash, T value) {
  hash.update(std::as_bytes(std::span(&value, 1)));
}

/// Training changes a matrix throughout, so its ends and its middle stand for it.
void add(base::Hash64& hash, const models::GgufPlan::Weights& weights) {
  const formats::Matrix& matrix = weights.matrix;
  const std::size_t lines = matrix.transposed ? matrix.columns : matrix.rows;
  add(hash, static_cast<int>(matrix.type));
  add(hash, static_cast<std::uint64_t>(lines));
  for (const std::size_t line : {std::size_t{0}, lines / 2, lines - 1}) {
    hash.update(matrix.file->text(matrix.offset + line * matrix.stride, matrix.stride));
  }
}

}  // namespace

std::string fingerprint(const models::Reading& reading) {
  base::Hash64 hash;
  const auto add_any = [&](const auto& value) { add(hash, value); };
  add(hash, reading.plan.architecture);
  for (const auto& [key, value] : reading.plan.settings) {
    add(hash, key);
    std::visit(add_any, value);
  }
  for (const auto& [name, values] : reading.plan.tensors) {
    add(hash, name);
    std::visit(add_any, values);
  }
  return fmt::format("{:016x}", hash.digest());
}

std::string revision(const models::Reading& reading) {
  base::Hash64 hash;
  add(hash, reading.description.trained_context);
  std::set<const base::InputFile*> seen;
  for (const formats::Tensor* tensor : reading.tensors) {
    if (!seen.insert(tensor->file.get()).second) continue;
    std::error_code ignored;
    const auto changed = std::filesystem::last_write_time(tensor->file->path(), ignored);
    add(hash, tensor->file->size());
    add(hash, static_cast<std::int64_t>(changed.time_since_epoch().count()));
  }
  return fmt::format("{:016x}", hash.digest());
}

}  // namespace dunnock::loading
