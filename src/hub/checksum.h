#pragma once

#include <openssl/evp.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "hub/progress.h"

// The Hub states one of two checksums for a file. Both are in lower-case hexadecimal.
namespace dunnock::hub {

/// The checksum of bytes that come in pieces.
class Digest {
 public:
  explicit Digest(const EVP_MD* algorithm = EVP_sha256());

  void update(std::string_view bytes);
  /// Of the bytes so far. More may follow.
  std::string hex() const;

 private:
  using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

  Context context_;
};

/// For a large file.
std::string sha256_of(const std::filesystem::path& file, Progress& progress);

/// For a small file: the SHA-1 of a header and the content, by which Git knows it.
std::string git_id_of(const std::filesystem::path& file);

}  // namespace dunnock::hub
