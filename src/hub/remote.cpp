#include "hub/remote.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "hub/names.h"
#include "hub/partial_file.h"

namespace dunnock::hub {
namespace {

using namespace std::chrono_literals;

constexpr int max_retries = 5;
constexpr int max_retries_unreachable = 2;  // Someone with no network should hear so soon.
constexpr std::uint64_t max_pause_seconds = 300;
constexpr std::size_t max_listing_bytes = std::size_t{64} << 20;
constexpr int max_pages = 200;

bool may_pass(const Response& response) {
  return !response.failure.empty() || response.status == 408 || response.status == 429 || response.status / 100 == 5;
}

std::chrono::milliseconds pause_after(const Response& response, int failures) {
  auto asked = response.number("retry-after");
  if (!asked && response.status == 429) asked = response.number("ratelimit", "t=");
  const std::chrono::milliseconds own = 250ms * (1 << failures);
  return std::max<std::chrono::milliseconds>(own, std::chrono::seconds(std::min(asked.value_or(0), max_pause_seconds)));
}

/// From `Link: <URL>; rel="next"`.
std::string next_page(const Response& response) {
  const std::string links = response.header("link");
  const std::size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  const std::size_t open = links.rfind('<', relation);
  if (relation == std::string::npos || open == std::string::npos) return {};
  return resolve_url(response.url, links.substr(open + 1, links.find('>', open) - open - 1));
}

std::string without_quotes(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

void add_file(Listing& listing, std::string_view path, ListedFile file) {
  if (!is_hex(file.blob, 40) && !is_hex(file.blob, 64)) file.blob.clear();
  listing.files.emplace(path, std::move(file));
}

[[noreturn]] void reject_web_page(const std::string& subject, const Response& response) {
  fail(ErrorKind::io, "cannot download {}: {} sent an HTML page in its place; check HF_ENDPOINT and any proxy or login",
       subject, origin_of(response.url));
}

/// Checks that the body which begins with `start` is the file's, and goes on where `partial` ends.
void begin_body(const Response& response, std::string_view start, const RemoteFile& file, PartialFile& partial) {
  if (response.status == 206) {
    if (response.number("content-range", "bytes ") == partial.size()) return;
    fail(ErrorKind::io, "cannot download {}: the server sent another range than was asked for", file.name);
  }
  const auto length = response.number("content-length");
  if (length != file.size && base::is_web_page(start)) reject_web_page(file.name, response);
  if (length && length != file.size) {
    fail(ErrorKind::io, "cannot download {}: it has {} bytes, but the server offers {}", file.name, file.size, *length);
  }
  partial.clear();  // The server knows no ranges, and sends it all.
}

/// Gets the rest of the file, or as much as comes before the connection breaks.
Response fetch_rest(Http& http, const RemoteFile& file, PartialFile& partial, const OnGrowth& on_growth) {
  if (partial.size() == file.size) return {.status = 200};
  bool begun = false;
  const auto on_body = [&](const Response& response, std::string_view bytes) {
    if (!std::exchange(begun, true)) begin_body(response, bytes, file, partial);
    if (bytes.size() > file.size - partial.size()) {
      partial.clear();
      fail(ErrorKind::io, "cannot download {}: the server sent more than its {} bytes", file.name, file.size);
    }
    partial.append(bytes);
    on_growth(partial.size());
  };
  Response response = http.send({.url = file.url, .from = partial.size(), .on_body = on_body});
  if (response.status == 416) partial.clear();
  if ((response.is_success() || response.status == 416) && partial.size() < file.size) {
    response.failure = fmt::format("it broke off after {} of {} bytes", partial.size(), file.size);
  }
  return response;
}

}  // namespace

Remote::Remote(std::string repository, Progress& progress)
    : repository_(std::move(repository)),
      progress_(&progress),
      http_(connection_settings(), [&progress] { progress.tick(); }) {}

Listing Remote::list(const std::string& revision, bool patient) {
  const std::string url =
      fmt::format("{}/api/models/{}/revision/{}", http_.connection().endpoint, repository_, url_encode(revision));
  const base::Json info =
      get_page(url, revision == "main" ? repository_ : repository_ + '@' + revision, patient).content;
  Listing listing = {.commit = info.at("sha").as<std::string>()};
  if (!is_commit(listing.commit)) info.at("sha").reject("not a commit");
  if (is_commit(revision) && listing.commit != revision) info.at("sha").reject("not the commit that was asked for");
  try {
    add_tree(listing, patient);
  } catch (const Error& error) {
    // Some mirrors have only the older kind of list.
    if (error.kind() != ErrorKind::not_found || !info.get("siblings")) throw;
    for (const base::Json& file : info.at("siblings").items()) add_file(listing, file.at("rfilename").as_string(), {});
  }
  return listing;
}

void Remote::add_tree(Listing& listing, bool patient) {
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true&expand=false", http_.connection().endpoint,
                                repository_, listing.commit);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == max_pages) fail(ErrorKind::io, "the list of files of {} is longer than {} pages", repository_, pages);
    const Page page = get_page(url, repository_, patient);
    for (const base::Json& entry : page.content.items()) {
      if (entry.at("type").as_string() != "file") continue;
      const base::Json stored = entry.get("lfs").value_or(entry);
      add_file(listing, entry.at("path").as_string(),
               {std::string(stored.get("oid", "")), entry.at("size").as<std::uint64_t>()});
    }
    url = page.next;
  }
}

Remote::Page Remote::get_page(const std::string& url, const std::string& subject, bool patient) {
  std::string body;
  const auto on_body = [&](const Response& /*response*/, std::string_view bytes) {
    body += bytes;
    if (listed_bytes_ + body.size() > max_listing_bytes) {
      fail(ErrorKind::io, "the list of files of {} is longer than {} bytes", repository_, max_listing_bytes);
    }
  };
  const Response response = persist(subject, patient, [&](bool& /*advanced*/) {
    body.clear();
    return http_.send({.url = url, .on_body = on_body});
  });
  listed_bytes_ += body.size();
  if (body.starts_with('<') || base::is_web_page(body)) reject_web_page(subject, response);
  const std::string name = "the answer from " + base::printable(url, 200);
  return {base::Json::parse(body, {.name = name, .error = ErrorKind::io}), next_page(response)};
}

RemoteFile Remote::describe(const Listing& listing, const std::string& name) {
  const std::string subject = fmt::format("{} of {}", base::printable(name), repository_);
  const auto listed = listing.files.find(name);
  if (listed == listing.files.end()) fail(ErrorKind::not_found, "the Hub has no {}", subject);

  RemoteFile file = {.name = name};
  file.url = fmt::format("{}/{}/resolve/{}/{}", http_.connection().endpoint, repository_, listing.commit,
                         url_encode(name, "/"));
  const Response response = persist(subject, true, [&](bool& /*advanced*/) { return http_.send({.url = file.url}); });
  if (response.header("content-type").starts_with("text/html") && !response.headers.contains("x-repo-commit")) {
    reject_web_page(subject, response);
  }

  const std::string linked = without_quotes(response.header("x-linked-etag"));
  file.etag = linked.empty() ? without_quotes(response.header("etag")) : linked;
  if (!is_etag(file.etag)) {
    fail(ErrorKind::io, "cannot download {}: its ETag \"{}\" is unusable", subject, base::printable(file.etag));
  }
  if (is_hex(linked, 64)) file.checksum = linked;
  // For a large file, some mirrors list the SHA-1 of its pointer in Git, which is then not its ETag.
  const std::string& blob = listed->second.blob;
  if (is_hex(blob, 64) || blob == file.etag) file.checksum = blob;

  // The listing counts first: a proxy that has half a file, or a page in its place, states the length of that.
  auto size = blob.empty() ? std::nullopt : listed->second.size;
  if (!size) size = response.number("x-linked-size");
  if (!size) size = response.number("content-length");
  if (!size) size = listed->second.size;
  if (!size) fail(ErrorKind::io, "cannot download {}: the server does not state its size", subject);
  file.size = *size;
  return file;
}

void Remote::download(const RemoteFile& file, const std::filesystem::path& target, const OnGrowth& on_growth) {
  const std::string subject = fmt::format("{} of {}", base::printable(file.name), repository_);
  PartialFile partial(target, file.size, *progress_);
  // What an earlier run left may be the damaged part, so a resumed download gets a second chance.
  for (int chances = partial.size() > 0 ? 2 : 1; chances > 0; --chances) {
    std::uint64_t furthest = partial.size();
    persist(subject, true, [&](bool& advanced) {
      Response response = fetch_rest(http_, file, partial, on_growth);
      advanced = partial.size() > furthest;
      furthest = std::max(furthest, partial.size());
      return response;
    });
    if (partial.size() == file.size && (file.checksum.empty() || partial.has_checksum(file.checksum))) {
      partial.commit();
      return;
    }
    partial.clear();
  }
  fail(ErrorKind::io, "{} came damaged: its {} is not the one that the Hub states", subject,
       is_hex(file.checksum, 40) ? "SHA-1" : "SHA-256");
}

Response Remote::persist(const std::string& subject, bool patient, const std::function<Response(bool&)>& attempt) {
  for (int failures = 0;; ++failures) {
    bool advanced = false;
    Response response = attempt(advanced);
    if (response.failure.empty() && response.is_success()) return response;
    if (advanced) failures = 0;
    const int retries = response.unreachable ? max_retries_unreachable : max_retries;
    if (!patient || !may_pass(response) || failures >= retries) reject(response, subject);
    progress_->sleep(pause_after(response, failures));
  }
}

void Remote::reject(const Response& response, const std::string& subject) const {
  if (!response.failure.empty()) fail(ErrorKind::io, "cannot download {}: {}", subject, response.failure);
  const std::string code = response.header("x-error-code");
  const std::string message = base::printable(response.header("x-error-message"), 200);
  const std::string status = fmt::format("HTTP {}{}{}", response.status, message.empty() ? "" : ": ", message);
  const std::string_view advice = http_.connection().token.empty() ? "set HF_TOKEN" : "check that HF_TOKEN may read it";
  if (code == "GatedRepo") {
    fail(ErrorKind::not_found, "{} is gated: accept its terms at {}/{} and {}", repository_,
         http_.connection().endpoint, repository_, advice);
  }
  if (code == "RevisionNotFound" || code == "EntryNotFound") fail(ErrorKind::not_found, "the Hub has no {}", subject);
  if (code.empty() && origin_of(response.url) != origin_of(http_.connection().endpoint)) {
    fail(ErrorKind::io, "cannot download {}: {} answered {}", subject, origin_of(response.url), status);
  }
  // To strangers, the Hub gives the same answer for a private repository as for none.
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    fail(ErrorKind::not_found, "{}: no such file or folder here, and not found on the Hub ({}); if it is private, {}",
         subject, status, advice);
  }
  if (response.status == 429) fail(ErrorKind::io, "cannot download {}: too many requests ({})", subject, status);
  fail(ErrorKind::io, "cannot download {}: {}", subject, status);
}

}  // namespace dunnock::hub
