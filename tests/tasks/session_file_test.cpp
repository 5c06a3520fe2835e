#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <csignal>
#include <filesystem>
#include <iterator>

#include "base/checksum.h"
#include "support/files.h"
#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

std::string content_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class SessionFile : public ::testing::Test {
 protected:
  SessionFile() { named("wren").after("abcdef").save(path); }

  static Scripted named(const std::string& name, Recipe recipe = {}) {
    recipe.parts.name = name;
    return scripted(babble(), recipe);
  }

  /// How many tokens have to be computed for one more after loading the file.
  std::size_t tokens_to_go_on(const Scripted& model) const {
    model.model.load_session(path).decode({.max_tokens = 1});
    const std::size_t computed = model.executor->tokens_computed();
    EXPECT_TRUE(acts_as_fresh(model.model.load_session(path), {'a', 'b', 'c', 'd', 'e', 'f'}));
    return computed;
  }

  void load(std::string_view content) const { wren.load_session(folder.write("changed", content)); }

  /// Loads content that lacks its checksum, as if a faulty program had written it.
  void load_with_checksum(std::string content) const {
    const std::uint64_t checksum = base::hash64(content);
    content.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
    load(content);
  }

  void expect_only(const std::string& content) const {
    EXPECT_EQ(content_of(path), content);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }

  TempDir folder;
  std::filesystem::path path = folder / "saved";
  Model wren = named("wren").model;
};

TEST_F(SessionFile, HoldsTheKvCache) { EXPECT_EQ(tokens_to_go_on(named("wren")), 1U); }

TEST_F(SessionFile, IsComputedAgainUnderOtherArithmetic) {
  EXPECT_EQ(tokens_to_go_on(named("wren", {.executor = {.arithmetic = "other"}, .parts = {.prefill_chunk = 2}})), 6U);
  EXPECT_EQ(tokens_to_go_on(named("wren", {.parts = {.revision = "2"}})), 6U);
}

TEST_F(SessionFile, GoesOnOnTheCpuInAnyWeightFormat) {
  for (const std::size_t size : {0, 1, 2, 65, 150}) {
    Session session = cpu_model({.window = 20}).session();
    if (size > 0) session.prefill(some_tokens(size));
    session.save(path);
    for (const bool quantize : {false, true}) {
      const Model model = cpu_model({.window = 20, .quantize = quantize});
      Session loaded = model.load_session(path);
      EXPECT_EQ(model.kv_bytes() > 0, size > 1 && !quantize);
      EXPECT_TRUE(acts_as_fresh(loaded, some_tokens(size)));
      loaded.rewind(size / 3);
      EXPECT_TRUE(acts_as_fresh(loaded, some_tokens(size / 3)));
    }
  }
}

TEST_F(SessionFile, OfAnotherModelIsRefused) {
  EXPECT_ERROR(named("robin").model.load_session(path), bad_file, "saved from wren, and this is robin");
  EXPECT_ERROR(named("wren", {.parts = {.fingerprint = "tuned"}}).model.load_session(path), bad_file,
               "a different one of that name");
  EXPECT_EQ(tokens_to_go_on(named("renamed", {.parts = {.fingerprint = "wren"}})), 1U);
}

TEST_F(SessionFile, MustFitTheContext) {
  EXPECT_EQ(wren.load_session(path, {.context = 6}).position(), 6U);
  EXPECT_ERROR(wren.load_session(path, {.context = 5}), context_overflow,
               "6 tokens, which pass the context limit of 5");
}

TEST_F(SessionFile, WithAnyByteChangedOrCutOffIsRefused) {
  const std::string whole = content_of(path);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 4;
    if (at < 8) {
      EXPECT_ERROR(load(changed), bad_file, "is not a saved session");
    } else if (at < 16) {
      EXPECT_ERROR(load(changed), unsupported, "reads formats 1 to 2");
    } else {
      EXPECT_ERROR(load(changed), bad_file, "checksum");
    }
    EXPECT_ERROR(load(whole.substr(0, at)), bad_file, at < 8 ? "is not a saved session" : "is damaged");
  }
  EXPECT_ERROR(load(whole + "\n"), bad_file, "checksum");
  EXPECT_ERROR(wren.load_session(folder / "absent"), not_found, "absent");
}

TEST_F(SessionFile, IsNotTrustedForItsChecksum) {
  std::string whole = content_of(path);
  whole.resize(whole.size() - 8);
  load_with_checksum(whole);
  const std::size_t tokens = whole.find(std::string("a\0\0\0b", 5));
  const auto with_byte = [&](std::size_t at, char byte) { return std::string(whole).replace(at, 1, 1, byte); };
  EXPECT_ERROR(load_with_checksum(with_byte(tokens + 2, 1)), bad_file, "not in the vocabulary");
  EXPECT_ERROR(load_with_checksum(with_byte(tokens - 1, 64)), bad_file, "ends too early");
  EXPECT_ERROR(load_with_checksum(with_byte(tokens + 32, 6)), bad_file, "longer than its tokens");
  EXPECT_ERROR(load_with_checksum(whole + "x"), bad_file, "goes on after");
  for (std::size_t size = 16; size < whole.size(); ++size) {
    EXPECT_ERROR(load_with_checksum(whole.substr(0, size)), bad_file, "ends too early");
  }
}

TEST_F(SessionFile, IsReplacedWholeOrNotAtAll) {
  const std::string before = content_of(path);
  const auto fail_midway = [&](const Sequence::Writer& write) {
    write(std::vector<std::byte>(4 << 20));
    EXPECT_EQ(content_of(path), before);
    throw Error(ErrorKind::io, "the device is gone");
  };
  Session session = stub_model(4, {}, fail_midway).session();
  session.prefill({1, 2});
  EXPECT_ERROR(session.save(path), io, "the device is gone");
  expect_only(before);

  named("wren").after("xy").save(path);
  EXPECT_EQ(wren.load_session(path).tokens(), (Tokens{'x', 'y'}));
}

#ifndef _WIN32  // It has no fork, and no limit on a file's size.
TEST_F(SessionFile, OutlastsAKillDuringTheNextSave) {
  const std::string before = content_of(path);
  const auto die_midway = [](const Sequence::Writer& write) {
    write(std::vector<std::byte>(1 << 20));
    std::raise(SIGKILL);
  };
  Session session = stub_model(4, {}, die_midway).session();
  session.prefill({1, 2});
  EXPECT_EXIT(session.save(path), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(content_of(path), before);
  EXPECT_EXIT(session.save(folder / "new"), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_FALSE(std::filesystem::exists(folder / "new"));
}

TEST_F(SessionFile, OutlastsAFullDiskAndSoDoesTheSession) {
  const std::string before = content_of(path);
  const Tokens tokens = some_tokens(600);
  Session session = cpu_model().session();
  session.prefill(tokens);
  const TempDir elsewhere;
  session.save(elsewhere / "whole");
  const std::size_t size = std::filesystem::file_size(elsewhere / "whole");

  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const std::size_t room : {std::size_t{0}, size / 2, size - 1}) {
    const rlimit full = {room, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &full);
    const auto refused = throws([&] { session.save(path); }, ErrorKind::io, path.string());
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_TRUE(refused);
    expect_only(before);
  }
  std::signal(SIGXFSZ, handler);
  session.save(path);
  EXPECT_TRUE(acts_as_fresh(session.model().load_session(path), tokens));
}
#endif

// Never write this file again: users have others like it. If the KV in it no longer fits, the executor must give its
// arithmetic a new name.
TEST_F(SessionFile, OfTheFirstFormatStillOpens) {
  const Model model = cpu_model({.window = 20, .hybrid = true});
  const Session session = model.load_session("tests/tasks/format_1.session");
  EXPECT_EQ(model.kv_bytes() > 0, model.info().arithmetic == "cpu-1 stored");
  EXPECT_TRUE(acts_as_fresh(session, some_tokens(40)));
}

}  // namespace
}  // namespace dunnock::test
