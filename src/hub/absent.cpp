// Stands in for all that reaches the Hub, in a build without downloads. Paths and the cache work as ever.

#include "base/fail.h"
#include "hub/checksum.h"
#include "hub/remote.h"

namespace dunnock::hub {
namespace {

[[noreturn]] Http refuse_download(std::string_view what) {
  fail(ErrorKind::unsupported, "cannot download {}: this dunnock was built with -DDUNNOCK_DOWNLOADS=OFF", what);
}

}  // namespace

Remote::Remote(std::string repository, Progress& progress)
    : repository_(std::move(repository)), progress_(&progress), http_(refuse_download(repository_)) {}

Listing Remote::list(const std::string& /*revision*/, bool /*patient*/) { refuse_download(repository_); }
RemoteFile Remote::describe(const Listing& /*listing*/, const std::string& name) { refuse_download(name); }
void Remote::download(const RemoteFile& file, const std::filesystem::path& /*target*/, const OnGrowth& /*on_growth*/) {
  refuse_download(file.name);
}

std::string sha256_of(const std::filesystem::path& file, Progress& /*progress*/) { refuse_download(file.string()); }
std::string git_id_of(const std::filesystem::path& file) { refuse_download(file.string()); }

}  // namespace dunnock::hub
