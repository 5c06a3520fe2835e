#include "hub/partial_file.h"

#include <string>

#include "base/fail.h"
#include "base/os/file_calls.h"
#include "hub/names.h"

namespace dunnock::hub {

PartialFile::PartialFile(const std::filesystem::path& target, std::uint64_t total, Progress& progress)
    : target_(target), file_(base::File::for_appending(target.string() + ".incomplete")), progress_(&progress) {
  if (file_.size() > total) clear();

  // Network and user-space file systems may report no capacity at all.
  std::error_code unknown;
  const auto space = std::filesystem::space(target.parent_path(), unknown);
  if (const std::uint64_t needed = total - file_.size(); !unknown && space.capacity > 0 && needed > space.available) {
    fail(ErrorKind::io, "no room in {}: the download needs {} MB and {} MB are free (HF_HOME moves the cache)",
         target.parent_path().string(), needed / 1'000'000 + 1, space.available / 1'000'000);
  }

  std::string buffer(1 << 20, '\0');
  while (const std::size_t length = file_.read(buffer)) count({buffer.data(), length});
}

bool PartialFile::has_checksum(std::string_view checksum) const {
  return checksum == (is_hex(checksum, 64) ? hash_.hex() : git_id_of(file_.path()));
}

void PartialFile::append(std::string_view bytes) {
  file_.write(bytes);
  count(bytes);
}

void PartialFile::count(std::string_view bytes) {
  hash_.update(bytes);
  size_ += bytes.size();
  progress_->set(size_);
}

void PartialFile::clear() {
  base::resize(file_, 0);
  hash_ = Digest();
  size_ = 0;
}

void PartialFile::commit() {
  file_.sync();
  std::filesystem::rename(file_.path(), target_);
}

}  // namespace dunnock::hub
