// Numbers that go wrong, and files that change, are errors and never other answers.

#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <limits>
#include <utility>

#include "backends/executors.h"
#include "base/os/input_file.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock::backends {
namespace {

namespace fs = std::filesystem;
using formats::Matrix;
using formats::TensorType;
using models::Description;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

/// Sets one weight of an F32 matrix.
void spoil(Matrix& matrix, float value, std::size_t row = 1) {
  std::vector<std::byte> bytes(matrix.data, matrix.data + matrix.rows * matrix.stride);
  std::memcpy(&bytes[row * matrix.stride], &value, sizeof value);
  matrix = test::matrix_of(TensorType::f32, matrix.rows, matrix.columns, std::move(bytes));
}

models::Attention& attention_of(Description& model, std::size_t layer) {
  return std::get<models::Attention>(model.layers[layer].mixer);
}

Description untied() {
  Description model = test::random_model(small);
  model.head = model.embedding;
  return model;
}

class Faults : public Executors {
 protected:
  static void run(const Description& model, const Options& options = {.threads = 1}) {
    const Token tokens[] = {1};
    fresh(*make_executor(model, options), tokens);
  }

  /// Tries a NaN and both infinities in each matrix and vector of `model`, with each kernel set.
  static void expect_named(Description& model, const std::vector<Matrix*>& matrices,
                           const std::vector<std::vector<float>*>& vectors, const std::string& part) {
    for (const base::Isa isa : on_cpu() ? base::supported_isas() : std::vector{base::Isa::scalar}) {
      for (const float value : {not_a_number, infinity, -infinity}) {
        for (std::size_t i = 0; i < matrices.size(); ++i) {
          const Matrix sound = *matrices[i];
          spoil(*matrices[i], value);
          EXPECT_ERROR(run(model, {.threads = 1, .isa = isa}), bad_output, part) << value << " in matrix " << i;
          *matrices[i] = sound;
        }
        for (std::size_t i = 0; i < vectors.size(); ++i) {
          const float sound = std::exchange(vectors[i]->back(), value);
          EXPECT_ERROR(run(model, {.threads = 1, .quantize = TensorType::q8_0, .isa = isa}), bad_output, part)
              << value << " in vector " << i;
          vectors[i]->back() = sound;
        }
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Faults, testing::Values(Device::cpu, Device::cuda), name_of);

TEST_P(Faults, AnyWeightThatIsNotFiniteNamesItsLayer) {
  Description model = untied();
  for (const std::size_t i : {0, 1}) {
    models::Layer& layer = model.layers[i];
    models::Attention& mixer = attention_of(model, i);
    models::FeedForward& network = layer.feed_forward;
    expect_named(model,
                 {&mixer.query.weight, &mixer.key.weight, &mixer.value.weight, &mixer.output.weight,
                  &network.gate->weight, &network.up.weight, &network.down.weight},
                 {&layer.before_mixer.weight, &layer.before_feed_forward.weight}, "layer " + std::to_string(i));
  }
  expect_named(model, {&model.embedding}, {}, "the embedding layer");
  expect_named(model, {&*model.head}, {&model.final_norm.weight}, "the output layer");
}

TEST_P(Faults, GatesAndRecurrentLayersHideNone) {
  if (!on_cpu()) return;
  Description model = test::random_hybrid(small);
  auto& net = std::get<models::DeltaNet>(model.layers[0].mixer);
  expect_named(model, {&net.input.weight, &net.gate.weight, &net.strength.weight, &net.step.weight},
               {&net.step_bias, &net.rates, &net.convolution.taps, &net.norm.weight}, "layer 0");
  expect_named(model, {&model.layer_embedding->table}, {}, "layer 0");
  auto& convolution = std::get<models::ShortConvolution>(model.layers[2].mixer);
  expect_named(model, {&convolution.input.weight, &model.layers[2].own_input->gate.weight},
               {&convolution.convolution.taps}, "layer 2");
  expect_named(model, {&attention_of(model, 3).query.weight}, {}, "layer 3");
  // The last row of the queries is a gate's.
  models::Linear& query = attention_of(model, 1).query;
  query.bias.resize(query.weight.rows);
  expect_named(model, {}, {&query.bias}, "layer 1");
}

TEST_P(Faults, RoutersClampsAndSinksHideNone) {
  if (!on_cpu()) return;
  Description model = test::random_mixture(small);
  for (models::Layer& layer : model.layers) {
    models::Experts& experts = *layer.experts;
    const std::string part = "layer " + std::to_string(&layer - model.layers.data());
    expect_named(model, {&experts.router.linear.weight}, {}, part);
    experts.router.chosen = experts.networks.size();  // An expert that no token picks is never met.
    models::FeedForward& network = experts.networks[4];
    expect_named(model, {&network.gate->weight, &network.up.weight, &network.down.weight}, {}, part);
  }
  expect_named(model, {}, {&attention_of(model, 0).sinks}, "layer 0");
  models::Experts& gated = *model.layers[1].experts;
  expect_named(model, {}, {&gated.router.choice_bias, &gated.router.scales}, "layer 1");
  gated.shared_gate->bias = {0};
  expect_named(model, {}, {&gated.shared_gate->bias}, "layer 1");
}

TEST_P(Faults, KeysAndValuesMustFitF16) {
  for (const auto projection : {&models::Attention::key, &models::Attention::value}) {
    Description model = untied();
    models::Linear& linear = attention_of(model, 1).*projection;
    linear.bias.assign(linear.weight.rows, -65400);
    EXPECT_NO_THROW(run(model));
    linear.bias[5] = -65600;
    EXPECT_ERROR(run(model), bad_output, "layer 1 gave its attention a NaN or a value too large for F16");
  }
}

TEST_P(Faults, ARowWhoseSquaresOverflowIsNotNormalizedToZero) {
  Description model = untied();
  model.layers[0].feed_forward.down.bias.assign(small.width, 1e25F);
  EXPECT_ERROR(run(model), bad_output, "layer 0");
}

TEST_P(Faults, QuantizingRefusesWeightsThatDoNotFit) {
  for (const TensorType type : {TensorType::q8_0, TensorType::q4_0}) {
    for (const float value : {not_a_number, -infinity, 1e7F}) {
      Description model = untied();
      spoil(model.layers[1].feed_forward.down.weight, value, small.width - 1);
      EXPECT_ERROR(make_executor(model, {.threads = 1, .quantize = type}), bad_file, "cannot quantize layer 1");
    }
  }
}

TEST_P(Faults, AStoredScaleThatIsNotFiniteNamesItsLayer) {
  std::mt19937 random(1);
  Description model = test::random_model({.vocabulary = 5, .width = 16, .hidden = 256, .layers = 1, .heads = 2});
  for (const TensorType type : formats::tensor_types) {
    if (formats::type_info(type).block_values == 1) continue;
    const Matrix sound = test::random_matrix(random, type, 16, 256);
    EXPECT_TRUE(formats::all_finite(type, sound.data, 16 * 256));
    for (const std::size_t offset : test::scale_offsets(type)) {
      std::vector<std::byte> bytes(sound.data, sound.data + 16 * sound.stride);
      test::put_scale(type, infinity, &bytes[3 * sound.stride + offset]);
      EXPECT_FALSE(formats::all_finite(type, bytes.data(), 16 * 256));
      model.layers[0].feed_forward.down.weight = test::matrix_of(type, 16, 256, std::move(bytes));
      if (GetParam() == Device::cuda && !test::cuda_runs(type)) continue;
      EXPECT_ERROR(run(model), bad_output, "layer 0") << formats::type_info(type).name;
    }
  }
}

TEST_P(Faults, AFailedBatchLeavesNoTraceInItsOtherSequences) {
  Description model = untied();
  spoil(model.embedding, not_a_number, 7);
  const auto executor = make_executor(model, {.threads = 2});
  const std::vector<Token> sound = {1, 2, 3, 4, 5};
  const std::vector<Token> faulty = {1, 7, 3};
  const std::vector<Bits> expected = fresh(*executor, sound);
  const auto sequence = executor->new_sequence();
  feed(*executor, *sequence, std::span(sound).first(2));
  const auto fork = sequence->fork();
  dunnock::Run batch[] = {{fork.get(), faulty}, {sequence.get(), std::span(sound).subspan(2)}};
  EXPECT_ERROR(executor->forward(batch), bad_output, "the embedding layer");
  EXPECT_EQ(feed(*executor, *sequence, std::span(sound).subspan(2)).back(), expected[4]);
  EXPECT_EQ(feed(*executor, *fork, std::span(sound).subspan(2, 1)).back(), expected[2]);
}

class ChangedFile : public Executors {
 protected:
  /// Moves an F32 matrix into a file of its own, which is dated an hour ago.
  void move_to_file(Matrix& matrix) {
    folder_.write("weights", {reinterpret_cast<const char*>(matrix.data), matrix.rows * matrix.stride});
    fs::last_write_time(path_, written_);
    matrix.data = nullptr;
    matrix.file = std::make_shared<base::InputFile>(path_);
  }

  void overwrite() const { std::fstream(path_) << std::string(fs::file_size(path_), '<'); }

  std::vector<std::function<void()>> changes() const {
    return {[this] { overwrite(); }, [this] { fs::resize_file(path_, 0); },
            [this] {
              overwrite();
              fs::last_write_time(path_, written_);
            }};
  }

  test::TempDir folder_;
  fs::path path_ = folder_ / "weights";
  fs::file_time_type written_ = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::vector<Token> tokens_ = random_tokens(9);
};

INSTANTIATE_TEST_SUITE_P(, ChangedFile, testing::Values(Device::cpu, Device::cuda), name_of);

TEST_P(ChangedFile, ATableThatStaysInTheFileGivesAnError) {
  for (const auto& change : changes()) {
    for (int table = 0; table < (on_cpu() ? 3 : 2); ++table) {
      Description model = table < 2 ? untied() : test::random_hybrid(small);
      model.position_embedding = model.embedding;
      const std::vector<Bits> expected = fresh(*make_executor(model, {.threads = 1}), tokens_);
      move_to_file(table == 0   ? model.embedding
                   : table == 1 ? *model.position_embedding
                                : model.layer_embedding->table);
      const auto executor = make_executor(model, {.threads = 2});
      EXPECT_TRUE(fresh(*executor, tokens_) == expected);
      change();
      EXPECT_ERROR(fresh(*executor, tokens_), io, "weights has changed since it was opened");
    }
  }
}

TEST_P(ChangedFile, WeightsGiveAnErrorDuringTheLoadAndTheSameAnswersAfterIt) {
  for (const auto& change : changes()) {
    Description model = untied();
    const std::vector<Bits> expected = fresh(*make_executor(model, {.threads = 1}), tokens_);
    move_to_file(model.layers[1].feed_forward.up.weight);
    const auto executor = make_executor(model, {.threads = 1});
    change();
    EXPECT_TRUE(fresh(*executor, tokens_) == expected);
    EXPECT_ERROR(make_executor(model, {.threads = 2}), io, "has changed");
  }
}

TEST_P(ChangedFile, NewPermissionsLinksAndNamesAreHarmless) {
  Description model = untied();
  move_to_file(model.embedding);
  const auto executor = make_executor(model, {.threads = 1});
  const std::vector<Bits> expected = fresh(*executor, tokens_);
  fs::permissions(path_, fs::perms::owner_read);
  fs::create_hard_link(path_, folder_ / "link");
  EXPECT_TRUE(fresh(*executor, tokens_) == expected);
#ifdef _WIN32  // It removes no file that is read-only, and replaces none that is open.
  fs::permissions(path_, fs::perms::owner_all);
  fs::rename(path_, folder_ / "old");
#endif
  fs::remove(folder_ / "link");
  fs::rename(folder_.write("new", "other weights"), path_);
  EXPECT_TRUE(fresh(*executor, tokens_) == expected);
}

}  // namespace
}  // namespace dunnock::backends
