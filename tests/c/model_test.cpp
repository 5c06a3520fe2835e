#include <array>
#include <cmath>
#include <fstream>

#ifdef _WIN32
#include <io.h>
#endif

#include "backends/cpu/cpu.h"
#include "base/os/file.h"
#include "base/text_file.h"
#include "c/calls.h"
#include "formats/gguf_writer.h"
#include "support/files.h"
#include "support/random_model.h"

namespace dunnock::c_test {
namespace {

/// A Llama of one layer, as a file's bytes.
std::string tiny_gguf(std::uint32_t parts = 1) {
  formats::GgufWriter out;
  out.set_string("general.architecture", "llama");
  out.set_u32("llama.block_count", 1);
  out.set_u32("llama.context_length", 64);
  out.set_u32("llama.embedding_length", 32);
  out.set_u32("llama.feed_forward_length", 32);
  out.set_u32("llama.attention.head_count", 2);
  out.set_u32("split.count", parts);
  out.set_string("tokenizer.ggml.model", "llama");
  out.set_strings("tokenizer.ggml.tokens", std::vector<std::string>{"<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "▁a"});
  const auto add_matrix = [&](const std::string& name, std::size_t rows) {
    const auto fill = [seed = name.size()](std::size_t first, std::size_t count, std::byte* stored) {
      std::vector<float> values(count * 32);
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(float(seed * (first * 32 + i + 1) * i)) / 4;
      std::ranges::copy(std::as_bytes(std::span(values)), stored);
    };
    out.add_tensor(name + ".weight", formats::TensorType::f32, {rows, 32}, fill);
  };
  add_matrix("token_embd", 8);
  for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
    add_matrix(std::string("blk.0.") + name, 32);
  }
  for (const std::string name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) {
    out.add_vector(name + ".weight", std::vector<float>(32, 1));
  }
  const test::TempDir folder;
  out.write(folder / "tiny.gguf");
  return base::read_file(folder / "tiny.gguf");
}

std::intptr_t descriptor_of(const base::File& file) {
#ifdef _WIN32
  return _get_osfhandle(file.descriptor());
#else
  return file.descriptor();
#endif
}

double logprob_after(dunnock_session* session) {
  const char* target = "bba";
  return made<dunnock_score>(dunnock_session_score, session, &target, 1, nullptr, nullptr)->logprob;
}

double logprob_of(const dunnock_model* model) { return logprob_after(session_of(model, "a ab b")); }

const dunnock_model_info& info_of(const dunnock_model* model) {
  return *got<const dunnock_model_info*>(dunnock_model_describe, model);
}

class Loading : public ::testing::Test {
 protected:
  static Owned<dunnock_model> load(const dunnock_asset* asset) {
    return made<dunnock_model>(dunnock_model_load_asset, asset, nullptr, R"({"threads": 1})", nullptr);
  }

  static dunnock_error* load_error(const dunnock_asset* asset, const dunnock_asset* mmproj = nullptr) {
    dunnock_model* model = nullptr;
    dunnock_error* error = dunnock_model_load_asset(asset, mmproj, nullptr, nullptr, &model);
    dunnock_model_free(model);
    return error;
  }

  static Owned<dunnock_asset> in_memory(std::string_view content) {
    return made<dunnock_asset>(dunnock_asset_from_memory, content.data(), content.size(), nullptr);
  }

  /// The descriptor is closed at once.
  static Owned<dunnock_asset> part_of(const std::filesystem::path& file, std::size_t offset, std::size_t size) {
    const auto opened = base::File::for_reading(file);
    return made<dunnock_asset>(dunnock_asset_from_fd, descriptor_of(opened), offset, size, "wrén");
  }

  Owned<dunnock_model> from_path(const char* options = R"({"threads": 1})") const {
    return made<dunnock_model>(dunnock_model_load, path.c_str(), options, nullptr);
  }

  const test::TempDir folder;
  const std::string bytes = tiny_gguf();
  const std::string path = utf8(folder.write("tiny.gguf", bytes));
  const std::filesystem::path package = folder.write("app.apk", "odd" + bytes + std::string(5000, 'x'));
};

TEST_F(Loading, APathADescriptorAndMemoryGiveTheSameBits) {
  const double expected = logprob_of(from_path());
  EXPECT_LT(expected, 0);
  EXPECT_EQ(logprob_of(load(part_of(package, 3, bytes.size()))), expected);
  EXPECT_EQ(logprob_of(load(part_of(package, 3, 0))), expected);
  const std::string unaligned = "x" + bytes;
  EXPECT_EQ(logprob_of(load(in_memory(std::string_view(unaligned).substr(1)))), expected);
  EXPECT_STREQ(info_of(load(part_of(package, 3, 0))).name, "wrén");
}

TEST_F(Loading, LeavesTheCallersPositionInTheFile) {
  const auto file = base::File::for_reading(package);
  load(made<dunnock_asset>(dunnock_asset_from_fd, descriptor_of(file), 3, 0, nullptr));
  std::string start(3, ' ');
  file.read(start);
  EXPECT_EQ(start, "odd");
}

TEST_F(Loading, ASavedSessionIsNeverStaleUnderOtherBytesInMemory) {
  // A row of the values' matrix that the fingerprint does not sample.
  std::string tuned = bytes;
  const std::size_t matrix = 32 * 32 * sizeof(float);
  tuned[bytes.size() - 3 * 32 * sizeof(float) - 5 * matrix + 3 * 32 * sizeof(float) + 3] ^= '\x80';
  const auto before = load(in_memory(bytes));
  const auto after = load(in_memory(tuned));
  ASSERT_EQ(before->model.fingerprint(), after->model.fingerprint());
  ASSERT_NE(logprob_of(before), logprob_of(after));

  const std::string saved = utf8(folder / "saved.session");
  ok(dunnock_session_save(session_of(before, "a ab b"), saved.c_str()));
  for (const dunnock_model* model : {before.get(), after.get()}) {
    EXPECT_EQ(logprob_after(made<dunnock_session>(dunnock_session_load, model, saved.c_str(), nullptr)),
              logprob_of(model));
  }
}

TEST_F(Loading, RefusesAWrongAsset) {
  EXPECT_FAILS(load_error(part_of(package, 0, 0)), BAD_FILE, "wrén is not a GGUF file");
  EXPECT_FAILS(load_error(part_of(package, 3, bytes.size() - 1)), BAD_FILE, "wrén");
  EXPECT_FAILS(load_error(in_memory(tiny_gguf(2))), UNSUPPORTED, "one of 2 parts");
  EXPECT_FAILS(load_error(in_memory(bytes), part_of(package, 3, 0)), BAD_FILE, "wrén is no mmproj file");
  for (std::size_t size = 0; size < bytes.size(); size += 1 + size / 8) {
    const std::vector<char> cut(bytes.begin(), bytes.begin() + size);
    EXPECT_FAILS(load_error(in_memory({cut.data(), size})), BAD_FILE, "the asset");
  }

  dunnock_asset* asset = nullptr;
  const auto file = base::File::for_reading(package);
  const std::intptr_t fd = descriptor_of(file);
  EXPECT_FAILS(dunnock_asset_from_fd(fd, file.size() + 1, 0, nullptr, &asset), INVALID_ARGUMENT, "past the end");
  EXPECT_FAILS(dunnock_asset_from_fd(fd, 3, UINT64_MAX, nullptr, &asset), INVALID_ARGUMENT, "past the end");
  EXPECT_FAILS(dunnock_asset_from_fd(-1, 0, 0, nullptr, &asset), INVALID_ARGUMENT, "-1 is not");
}

TEST_F(Loading, NoticesAPackageThatHasChanged) {
  const auto asset = part_of(package, 3, bytes.size());
  std::ofstream(package, std::ios::app) << "more";
  EXPECT_FAILS(load_error(asset), IO, "has changed");
}

TEST_F(Loading, TakesOptions) {
  const auto model = from_path(R"({"threads": 1, "context": 20, "quantize": "q4_0", "device": "cpu", "lora": []})");
  const dunnock_model_info& info = info_of(model);
  EXPECT_STREQ(info.name, "tiny");
  EXPECT_EQ(info.context_limit, 20U);
  EXPECT_EQ(info.vocabulary_size, 8U);
  EXPECT_EQ(info.generates, 1);
  EXPECT_EQ(info.embedding_dimensions + info.has_chat_template + info.reranks + info.takes_images, 0U);
  EXPECT_EQ(logprob_of(model), logprob_of(Owned(new dunnock_model(Model::load(path, {.quantize = Quantize::q4_0})))));
  EXPECT_NE(logprob_of(model), logprob_of(from_path()));
  EXPECT_EQ(from_path(R"({"tokenizer": false})")->model.tokenizer(), nullptr);
  EXPECT_FAILS(dunnock_session_prefill(session_of(from_path(R"({"kv_budget": 1})")), "a ab", nullptr, nullptr),
               OUT_OF_MEMORY, "");

  dunnock_model* other = nullptr;
  EXPECT_FAILS(dunnock_model_load(path.c_str(), R"({"mmproj": "absent.gguf"})", nullptr, &other), NOT_FOUND, "absent");
  EXPECT_FAILS(dunnock_model_load(path.c_str(), R"({"lora": "absent.gguf"})", nullptr, &other), NOT_FOUND, "absent");
}

TEST(Models, TakeAdapters) {
  ModelParts parts = babbler();
  parts.load_adapter = [](std::span<const Lora> adapters) -> std::shared_ptr<const Adapter> {
    fail(ErrorKind::not_found, "{} {} {} {}", adapters[0].source, adapters[0].scale, adapters[1].source,
         adapters[1].scale);
  };
  const auto model = handle_of(parts);
  dunnock_model* adapted = nullptr;
  EXPECT_FAILS(dunnock_model_with_lora(model, R"({"lora": ["a", {"source": "b", "scale": 0.5}]})", &adapted), NOT_FOUND,
               "a 1 b 0.5");
  EXPECT_EQ(logprob_of(made<dunnock_model>(dunnock_model_with_lora, model, nullptr)), logprob_of(model));
}

TEST(Models, Tokenize) {
  const auto model = handle_of(babbler());
  dunnock_token* tokens = nullptr;
  std::size_t count = 0;
  ok(dunnock_model_tokenize(model, "é</s>", nullptr, &tokens, &count));
  const Owned owned(tokens);
  EXPECT_EQ(listed(tokens, count), (std::vector<Token>{0xC3, 0xA9, testing::PieceTokenizer::end_token}));
  char* text = nullptr;
  std::size_t size = 0;
  ok(dunnock_model_detokenize(model, tokens, count, &text, &size));
  EXPECT_STREQ(Owned(text).get(), "é</s>");
  EXPECT_EQ(size, 6U);
}

ModelParts weighted(const models::Description& description) {
  return {.executor = cpu::make_executor(description, {.threads = 1}), .tokenizer = babbler().tokenizer};
}

constexpr test::RandomModel small = {.width = 32, .hidden = 32, .heads = 2, .kv_heads = 1};

TEST(Models, Embed) {
  ModelParts parts = weighted(test::random_encoder(small));
  parts.embedding.emplace();
  const auto model = handle_of(parts);
  EXPECT_EQ(info_of(model).embedding_dimensions, 24U);
  const std::array texts = {"wren", "robin"};
  float* values = nullptr;
  std::size_t dimensions = 0;
  ok(dunnock_model_embed(model, texts.data(), 2, R"({"dimensions": 5, "normalize": true, "prompt": "q: "})", nullptr,
                         &values, &dimensions));
  EXPECT_EQ(dimensions, 5U);
  EXPECT_EQ(listed(Owned(values).get(), 10),
            model->model.embed({"wren", "robin"}, {.prompt = "q: ", .dimensions = 5, .normalize = true}).values);
  dunnock_session* session = nullptr;
  EXPECT_FAILS(dunnock_session_new(model, nullptr, &session), UNSUPPORTED, "an embedding model");
}

TEST(Models, Rerank) {
  ModelParts parts = weighted(test::random_model(small));
  parts.reranking = {.prompt = "{instruction}: {query} / {document}", .answers = {'y', 'n'}};
  const auto model = handle_of(parts);
  const std::array documents = {"wren", "robin"};
  const auto found = made<dunnock_relevance>(dunnock_model_rerank, model, "bird", documents.data(), 2,
                                             R"({"instruction": "Judge"})", nullptr);
  const auto expected = model->model.rerank("bird", {"wren", "robin"}, {.instruction = "Judge"});
  for (std::size_t i = 0; i < 2; ++i) {
    EXPECT_EQ(found.get()[i].logit, expected[i].logit);
    EXPECT_EQ(found.get()[i].score, expected[i].score);
  }
}

}  // namespace
}  // namespace dunnock::c_test
