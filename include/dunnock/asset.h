#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "dunnock/model.h"

namespace dunnock {

namespace base {
class InputFile;
}

/// A GGUF that has no path of its own, such as one inside an app's package. Copies are cheap and safe from any thread.
/// `name` is what the model and its errors are called.
class Asset {
 public:
  /// `size` bytes of an open file from `offset` on, or with a size of 0 all the rest. On Windows, `descriptor` is a
  /// HANDLE. It is duplicated, so the caller may close it at once.
  static Asset from_descriptor(std::intptr_t descriptor, std::uint64_t offset = 0, std::uint64_t size = 0,
                               const std::string& name = {});

  /// The bytes are not copied. They must stay as they are while the asset, or a model that came from it, is in use.
  static Asset from_memory(std::span<const std::byte> bytes, const std::string& name = {});

  /// As `Model::load`. `mmproj` has the model's towers, and takes the place of `options.mmproj`.
  Model load(const LoadOptions& options = {}, const std::optional<Asset>& mmproj = {}) const;

 private:
  explicit Asset(std::shared_ptr<const base::InputFile> file) : file_(std::move(file)) {}

  std::shared_ptr<const base::InputFile> file_;
};

}  // namespace dunnock
