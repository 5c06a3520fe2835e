#include "session/session_file.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/os/atomic_file.h"
#include "base/os/input_file.h"
#include "base/utf8.h"
#include "session/fingerprint.h"

namespace dunnock::session {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are written as they lie in memory");

constexpr std::string_view magic = base::session_magic;
constexpr std::uint64_t format_version = 2;

/// A KV cache may be reused only under the same one.
std::string arithmetic_of(const ModelParts& model) { return model.executor->info().arithmetic + '\n' + model.revision; }

class Writer {
 public:
  explicit Writer(const std::filesystem::path& path) : file_(path, base::session_file) {}

  void bytes(std::span<const std::byte> bytes) {
    checksum_.update(bytes);
    file_.write(bytes);
  }

  void number(std::uint64_t value) { bytes(std::as_bytes(std::span(&value, 1))); }

  /// Text or tokens, after their count.
  template <class Items>
  void counted(const Items& items) {
    number(items.size());
    bytes(std::as_bytes(std::span(items)));
  }

  void commit() {
    number(checksum_.digest());
    file_.commit();
  }

 private:
  base::AtomicFile file_;
  base::Hash64 checksum_;
};

class Reader {
 public:
  /// Checks the magic, the version and the checksum, and stands after the version.
  explicit Reader(const std::filesystem::path& path) : file_(path), end_(file_.size()) {
    if (file_.text(0, magic.size()) != magic) fail(ErrorKind::bad_file, "{} is not a saved session", path.string());
    version_ = number();
    if (version_ == 0 || version_ > format_version) {
      fail(ErrorKind::unsupported, "{} is a session of format {}, but this version of dunnock reads formats 1 to {}",
           path.string(), version_, format_version);
    }
    std::uint64_t checksum = 0;
    require(sizeof checksum);
    end_ -= sizeof checksum;
    file_.read(end_, std::as_writable_bytes(std::span(&checksum, 1)));
    base::Hash64 hash;
    constexpr std::size_t piece = std::size_t{256} << 10;
    for (std::size_t at = 0; at < end_; at += piece) hash.update(file_.text(at, std::min(piece, end_ - at)));
    if (checksum != hash.digest()) fail_damaged("its checksum is wrong");
  }

  void bytes(std::span<std::byte> bytes) {
    require(bytes.size());
    file_.read(offset_, bytes);
    offset_ += bytes.size();
  }

  std::uint64_t number() {
    std::uint64_t value = 0;
    bytes(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  template <class Items>
  Items counted() {
    const std::uint64_t count = number();
    require(count);
    Items items(count, {});
    bytes(std::as_writable_bytes(std::span(items)));
    return items;
  }

  std::uint64_t version() const { return version_; }
  bool at_end() const { return offset_ == end_; }

  [[noreturn]] void fail_damaged(std::string_view why) const {
    fail(ErrorKind::bad_file, "the session {} is damaged: {}", file_.path().string(), why);
  }

 private:
  void require(std::uint64_t size) const {
    if (size > end_ - offset_) fail_damaged("it ends too early");
  }

  base::InputFile file_;
  std::size_t offset_ = magic.size();
  std::size_t end_;
  std::uint64_t version_ = 0;
};

/// Like the model, the adapter is part of what the tokens mean, so a session goes on only under its own.
void check_adapter(Reader& in, const std::filesystem::path& path, const Adapter* adapter) {
  const std::string name = in.version() >= 2 ? in.counted<std::string>() : "";
  const std::string id = in.version() >= 2 ? in.counted<std::string>() : "";
  if (id == (adapter != nullptr ? adapter->id() : "")) return;
  const std::string saved = id.empty() ? "no adapter" : "the adapter " + base::printable(name);
  std::string current = adapter != nullptr ? base::printable(adapter->name()) : "none";
  if (adapter != nullptr && adapter->name() == name) current = "a different one of that name";
  fail(ErrorKind::bad_file, "the session {} was saved with {}, and this model has {}", path.string(), saved, current);
}

void write_media(Writer& out, const tasks::Runtime& runtime, std::span<const MediaSpan> spans) {
  out.number(spans.size());
  if (!spans.empty()) out.counted(runtime.media_encoder->revision());
  for (const MediaSpan& span : spans) {
    out.number(span.begin);
    out.number(span.size);
    out.counted(span.media.bytes());
  }
}

/// Adds them to the context's tokens. Returns whether the towers would make the same rows as when it was saved.
bool read_media(Reader& in, const std::filesystem::path& path, const tasks::Runtime& runtime, tasks::Context& context) {
  const std::uint64_t count = in.version() >= 2 ? in.number() : 0;
  if (count == 0) return true;
  const auto revision = in.counted<std::string>();
  std::vector<MediaSpan> spans;
  while (spans.size() < count) {
    const std::uint64_t begin = in.number();
    const std::uint64_t size = in.number();
    spans.push_back(
        {begin, size, Media::from_bytes(in.counted<std::string>(), "a file in the session " + path.string())});
  }
  try {
    context.media.append(runtime, context.tokens, spans);
  } catch (const Error& error) {
    fail(error.kind() == ErrorKind::invalid_argument ? ErrorKind::bad_file : error.kind(),
         "the session {} has media that do not suit this model: {}", path.string(), error.what());
  }
  return revision == runtime.media_encoder->revision();
}

}  // namespace

void write_session(const std::filesystem::path& path, const ModelParts& model, const tasks::Runtime& runtime,
                   const tasks::Context& context) {
  Writer out(path);
  out.bytes(std::as_bytes(std::span(magic)));
  out.number(format_version);
  out.counted(model.name);
  out.counted(model.fingerprint);
  out.counted(arithmetic_of(model));
  out.counted(runtime.adapter ? runtime.adapter->name() : "");
  out.counted(runtime.adapter ? runtime.adapter->id() : "");
  out.counted(context.tokens);
  write_media(out, runtime, context.media.spans());
  out.number(context.sequence->size());
  if (context.sequence->size() > 0) context.sequence->save([&](std::span<const std::byte> bytes) { out.bytes(bytes); });
  out.commit();
}

tasks::Context read_session(const std::filesystem::path& path, const ModelParts& model, const tasks::Runtime& runtime) {
  Reader in(path);
  const auto name = in.counted<std::string>();
  const auto fingerprint = in.counted<std::string>();
  const auto arithmetic = in.counted<std::string>();
  const bool same_files = name == model.name && arithmetic.ends_with('\n' + model.revision);
  const Kinship kin = kinship(fingerprint, model.fingerprint, same_files);
  if (kin == Kinship::none) {
    fail(ErrorKind::bad_file, "the session {} belongs to another model: it was saved from {}, and this is {}",
         path.string(), base::printable(name), name == model.name ? "a different one of that name" : model.name);
  }
  check_adapter(in, path, runtime.adapter.get());
  const bool same_arithmetic = kin == Kinship::same_weights && arithmetic == arithmetic_of(model);

  tasks::Context context = {in.counted<std::vector<Token>>(), runtime.new_sequence()};
  if (!std::all_of(context.tokens.begin(), context.tokens.end(), [&](Token id) { return runtime.in_vocabulary(id); })) {
    in.fail_damaged("it holds a token that is not in the vocabulary");
  }
  if (context.size() > runtime.context_limit) {
    fail(ErrorKind::context_overflow, "the session {} has {} tokens, which pass the context limit of {}{}",
         path.string(), context.size(), runtime.context_limit, runtime.context_advice);
  }
  const bool same_rows = read_media(in, path, runtime, context);

  const std::uint64_t computed = in.number();
  if (computed == 0 || !same_arithmetic || !same_rows) return context;
  if (computed >= context.size()) in.fail_damaged("its KV cache is longer than its tokens");
  if (context.media.unsplittable(computed) != nullptr) in.fail_damaged("its KV cache ends inside a picture");
  context.sequence->load(computed, [&](std::span<std::byte> bytes) { in.bytes(bytes); });
  if (!in.at_end()) in.fail_damaged("it goes on after its KV cache");
  return context;
}

}  // namespace dunnock::session
