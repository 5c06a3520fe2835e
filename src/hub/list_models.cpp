#include <algorithm>

#include "base/fail.h"
#include "dunnock/hub.h"
#include "hub/cache.h"
#include "hub/selection.h"

namespace dunnock {
namespace hub {
namespace {

void add_if_cached(std::vector<CachedModel>& models, const Cache& cache, const ModelName& name) {
  const auto copy = find_cached(cache, name, false);
  if (!copy || (name.tag.empty() && !copy->selection.entry.empty())) return;  // GGUF files are listed by their tags.
  const std::filesystem::path snapshot = cache.snapshot(copy->commit);
  CachedModel model = {.name = name.repository, .path = copy->selection.path_in(snapshot)};
  if (name.revision != "main") model.name += '@' + name.revision;
  if (!name.tag.empty()) model.name += ':' + name.tag;
  for (const std::string& file : copy->selection.weights_with_shards(snapshot)) {
    model.bytes += std::filesystem::file_size(snapshot / file);
  }
  models.push_back(std::move(model));
}

void add_repository(std::vector<CachedModel>& models, const std::string& repository) {
  const Cache cache(repository);
  for (const std::string& revision : cache.revisions()) {
    add_if_cached(models, cache, {repository, revision});
    const auto ggufs = gguf_models(files_in(cache.snapshot(cache.commit_of(revision)), true));
    for (const std::string& gguf : ggufs) add_if_cached(models, cache, {repository, revision, tag_of(gguf, ggufs)});
  }
}

}  // namespace
}  // namespace hub

std::vector<CachedModel> list_models() {
  std::vector<CachedModel> models;
  try {
    for (const std::string& repository : hub::Cache::repositories()) hub::add_repository(models, repository);
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::io, "cannot read {}: {}", error.path1().string(), error.code().message());
  }
  std::sort(models.begin(), models.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return models;
}

}  // namespace dunnock
