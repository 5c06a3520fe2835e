// An input is a byte that picks the model, and a saved session without its checksum.

#include <array>
#include <cstdint>
#include <memory>

#include "backends/cpu/cpu.h"
#include "base/checksum.h"
#include "base/text_file.h"
#include "dunnock/error.h"
#include "dunnock/model.h"
#include "dunnock/testing.h"
#include "fuzz/fuzz.h"
#include "support/random_model.h"

namespace dunnock::fuzz {
namespace {

constexpr std::size_t checksum_bytes = sizeof(std::uint64_t);

Model tiny_model(std::size_t window, bool hybrid) {
  const test::RandomModel shape = {
      .vocabulary = 32, .width = 16, .hidden = 16, .heads = 1, .kv_heads = 1, .window = window, .context = 140};
  const models::Description description = hybrid ? test::random_hybrid(shape) : test::random_model(shape);
  return Model({.executor = cpu::make_executor(description, {.threads = 1, .isa = base::Isa::scalar}), .name = "m"});
}

Model seeing_model() {
  using testing::PieceTokenizer, testing::ScriptedEncoder;
  const auto tokenizer =
      std::make_shared<PieceTokenizer>(PieceTokenizer::Options{.control = ScriptedEncoder::control_tokens()});
  const models::Description description = test::random_model({.vocabulary = tokenizer->size(),
                                                              .width = 16,
                                                              .hidden = 16,
                                                              .heads = 1,
                                                              .kv_heads = 1,
                                                              .window = 5,
                                                              .context = 140});
  const ScriptedEncoder::Options tower = {.row_width = 16, .attention = MediaAttention::bidirectional, .grid = true};
  return Model({.executor = cpu::make_executor(description, {.threads = 1, .isa = base::Isa::scalar}),
                .tokenizer = tokenizer,
                .name = "m",
                .media_encoder = std::make_shared<ScriptedEncoder>(tower)});
}

const std::array<Model, 4>& tiny_models() {
  static const std::array all = {tiny_model(0, false), tiny_model(5, false), tiny_model(5, true), seeing_model()};
  return all;
}

std::string saved(const Session& session) {
  session.save(scratch_folder() / "saved");
  return base::read_file(scratch_folder() / "saved");
}

void use(Session& session) {
  const std::size_t position = session.position();
  try {
    session.score(std::vector<Input>{std::vector<Token>{1, 2}});
    const Generation generation = session.decode({.max_tokens = 2, .candidates = 2, .seed = 1, .top_logprobs = 2});
    require(session.position() == position + generation.candidates.at(0).tokens.size(), "decode lost its place");
  } catch (const Error&) {
    // The keys and values may be any numbers, and the session may be empty or full.
    require(session.position() == position, "a call that failed changed the session");
  }
  std::size_t kept = position - position / 8;
  for (const MediaSpan& span : session.media()) {
    if (span.begin < kept && kept < span.end()) kept = span.begin;
  }
  session.rewind(kept);
  session.prefill({3, 4});
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (std::size_t index = 0; index < tiny_models().size(); ++index) {
    for (const std::size_t size : {0, 1, 2, 9, 65, 70}) {
      Session session = tiny_models()[index].session();
      if (size > 0) session.prefill(std::vector<Token>(size, 7));
      if (size > 0 && session.model().media_encoder() != nullptr) {
        session.prefill(Media::from_pixels(std::vector<std::uint8_t>(3, 9), 1, 1));
        if (size > 2) session.prefill(Media::from_samples(std::vector<float>(4), 16000));
      }
      const std::string file = saved(session);
      inputs.push_back(static_cast<char>(index) + file.substr(0, file.size() - checksum_bytes));
    }
  }
  return inputs;
}

void run(std::string_view input) {
  if (input.empty()) return;
  const Model& model = tiny_models()[static_cast<unsigned char>(input[0]) % tiny_models().size()];
  require(model.kv_bytes() == 0, "an earlier session left pages behind");
  std::string file(input.substr(1));
  const std::uint64_t checksum = base::hash64(file);
  file.append(reinterpret_cast<const char*>(&checksum), checksum_bytes);

  Session session = model.load_session(scratch_file("input", file));
  const std::string first = saved(session);
  try {
    require(saved(model.load_session(scratch_folder() / "saved")) == first, "saving again gives another file");
  } catch (const Error& error) {
    require(false, error.what());
  }
  use(session);
}

}  // namespace dunnock::fuzz
