#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "hub/http.h"
#include "hub/progress.h"

namespace dunnock::hub {

/// What a listing may tell of a file.
struct ListedFile {
  std::string blob = {};  ///< Its SHA-256, or for a small file Git's SHA-1.
  std::optional<std::uint64_t> size = {};
};

/// The files of one commit.
struct Listing {
  std::string commit = {};
  std::map<std::string, ListedFile> files = {};  ///< By names that are not checked yet.
};

struct RemoteFile {
  std::string name = {};
  std::string url = {};
  std::string etag = {};      ///< Names its blob in the cache.
  std::string checksum = {};  ///< Its SHA-256, or Git's SHA-1. Empty if the Hub states none.
  std::uint64_t size = 0;
};

/// Told the size of a download's unfinished file, whenever it has grown.
using OnGrowth = std::function<void(std::uint64_t bytes)>;

/// A repository on the Hub. Makes the requests of huggingface_hub's `snapshot_download`.
class Remote {
 public:
  Remote(std::string repository, Progress& progress);

  /// Without `patient`, a failure is not tried again.
  Listing list(const std::string& revision, bool patient);
  RemoteFile describe(const Listing& listing, const std::string& name);
  /// Goes on from what an earlier attempt left beside `target`, which appears only when it is whole and checked.
  void download(const RemoteFile& file, const std::filesystem::path& target, const OnGrowth& on_growth);

 private:
  struct Page {
    base::Json content;
    std::string next;  ///< The URL of the next page, or empty.
  };

  Page get_page(const std::string& url, const std::string& subject, bool patient);
  void add_tree(Listing& listing, bool patient);
  /// Repeats `attempt`, with growing pauses, while it fails in a way that may pass. Throws unless it succeeds.
  /// It sets its argument if it got further than before, which starts the count of failures afresh.
  Response persist(const std::string& subject, bool patient, const std::function<Response(bool&)>& attempt);
  [[noreturn]] void reject(const Response& response, const std::string& subject) const;

  std::string repository_;
  Progress* progress_;
  Http http_;
  std::size_t listed_bytes_ = 0;  ///< Of all pages so far.
};

}  // namespace dunnock::hub
