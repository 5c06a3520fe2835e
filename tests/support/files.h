#pragma once

#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>

namespace dunnock::test {

/// A new folder that is removed with all that it holds. Its name has a space and an accent, as users' folders do.
class TempDir {
 public:
  TempDir() {
    do {
      path_ = std::filesystem::temp_directory_path() / ("dunnock tést " + std::to_string(std::random_device()()));
    } while (!std::filesystem::create_directory(path_));
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  /// Writes a file, with the folders above it, and returns its path.
  std::filesystem::path write(std::string_view name, std::string_view content) const {
    auto file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

 private:
  std::filesystem::path path_;
};

/// A path in the optional test data, which lies beside the checkout.
inline std::filesystem::path shared_data(std::string_view name) {
  return std::filesystem::path("../shared/data") / name;
}

}  // namespace dunnock::test

/// const auto path = test::shared_data("top_p_cases.jsonl");
/// SKIP_WITHOUT(path);
#define SKIP_WITHOUT(path) \
  if (!std::filesystem::exists(path)) GTEST_SKIP() << (path) << " is absent"
