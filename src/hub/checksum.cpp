#include "hub/checksum.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <span>

#include "base/fail.h"
#include "base/os/file.h"
#include "base/text_file.h"

namespace dunnock::hub {
namespace {

void require(bool succeeded) {
  if (!succeeded) fail(ErrorKind::unsupported, "OpenSSL cannot compute the checksum of a download");
}

}  // namespace

Digest::Digest(const EVP_MD* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
}

void Digest::update(std::string_view bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Digest::hex() const {
  const Context copy(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  require(copy && EVP_MD_CTX_copy_ex(copy.get(), context_.get()) == 1);
  require(EVP_DigestFinal_ex(copy.get(), digest.data(), &size) == 1);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), ""));
}

std::string sha256_of(const std::filesystem::path& file, Progress& progress) {
  const auto in = base::File::for_reading(file);
  Digest hash;
  std::string buffer(1 << 20, '\0');
  while (const std::size_t length = in.read(buffer)) {
    hash.update({buffer.data(), length});
    progress.tick();
  }
  return hash.hex();
}

std::string git_id_of(const std::filesystem::path& file) {
  const std::string content = base::read_file(file);
  Digest hash(EVP_sha1());
  hash.update(fmt::format("blob {}", content.size()) + '\0');
  hash.update(content);
  return hash.hex();
}

}  // namespace dunnock::hub
