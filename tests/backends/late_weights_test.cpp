// Weights that are read after the load: experts, and whatever memory has no room for.

#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "backends/executors.h"
#include "base/os/input_file.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock::backends {
namespace {

namespace fs = std::filesystem;
using formats::Matrix;
using formats::TensorType;

class LateWeights : public testing::Test {
 protected:
  /// Stores the matrices as `type` in one file, which is dated an hour ago.
  void move_to_file(const std::vector<Matrix*>& matrices, TensorType type = TensorType::f32) {
    std::string bytes;
    for (Matrix* matrix : matrices) {
      const std::size_t offset = bytes.size();
      const std::size_t stride = formats::stored_bytes(type, matrix->columns);
      bytes.resize(offset + matrix->rows * stride);
      matrix->encode(type, reinterpret_cast<std::byte*>(&bytes[offset]));
      *matrix = {.type = type, .rows = matrix->rows, .columns = matrix->columns, .stride = stride, .offset = offset};
    }
    folder_.write("weights", bytes);
    fs::last_write_time(path_, fs::file_time_type::clock::now() - std::chrono::hours(1));
    const auto file = std::make_shared<base::InputFile>(path_);
    for (Matrix* matrix : matrices) matrix->file = file;
  }

  std::vector<Matrix*> experts() {
    std::vector<Matrix*> found;
    for (models::Layer& layer : model_.layers) {
      for (models::FeedForward& network : layer.experts->networks) {
        found.insert(found.end(), {&network.gate->weight, &network.up.weight, &network.down.weight});
      }
    }
    return found;
  }

  void change_file(bool cut) const {
    if (cut) return fs::resize_file(path_, 100);
    std::fstream(path_) << std::string(fs::file_size(path_), '<');
  }

  test::TempDir folder_;
  fs::path path_ = folder_ / "weights";
  models::Description model_ = test::random_mixture(small);
  std::vector<Token> tokens_ = random_tokens(20);
};

TEST_F(LateWeights, TheBitsDoNotDependOnHowMuchFits) {
  for (const TensorType type : {TensorType::f32, TensorType::q4_0}) {
    // The head is read in several pieces, and ends in part of a group.
    model_ = test::random_mixture({.vocabulary = 9001, .width = 32, .hidden = 64, .heads = 2, .kv_heads = 1});
    std::vector<Matrix*> matrices = experts();
    matrices.push_back(&model_.embedding);
    for (models::Layer& layer : model_.layers)
      matrices.push_back(&std::get<models::Attention>(layer.mixer).query.weight);
    move_to_file(matrices, type);
    const auto whole = cpu::make_executor(model_, {.threads = 1});
    const auto tokens = std::span(tokens_).first(4);
    const std::vector<Bits> expected = fresh(*whole, tokens);
    EXPECT_EQ(whole->info().unfit_bytes, 0U);
    for (const std::size_t budget : {std::size_t{0}, fs::file_size(path_) - 5000}) {
      const auto executor = cpu::make_executor(model_, {.threads = 2, .weight_budget = budget});
      EXPECT_GT(executor->info().unfit_bytes, 0U);
      for (const std::size_t chunk : {3, 4}) EXPECT_TRUE(fresh(*executor, tokens, chunk) == expected) << budget;
    }
  }
}

TEST_F(LateWeights, AChangedFileGivesTheSameAnswersOrAnError) {
  for (const bool cut : {false, true}) {
    model_ = test::random_mixture(small);
    move_to_file(experts());
    const auto lazy = cpu::make_executor(model_, {.threads = 2});
    const auto unfit = cpu::make_executor(model_, {.threads = 2, .weight_budget = 0});
    const auto first = std::span(tokens_).first(1);
    const std::vector<Bits> expected = fresh(*lazy, first);
    EXPECT_TRUE(fresh(*lazy, first) == expected);  // From now on it keeps these experts.
    EXPECT_TRUE(fresh(*unfit, first) == expected);
    change_file(cut);
    EXPECT_ERROR(fresh(*unfit, first), io, "weights has changed since it was opened");
    // The last time shows that no expert was left half packed.
    for (int time = 0; time < 3; ++time) {
      EXPECT_ERROR(fresh(*lazy, tokens_), io, "weights has changed since it was opened");
      EXPECT_TRUE(fresh(*lazy, first) == expected);
    }
  }
}

TEST_F(LateWeights, ThoseThatAQuickStartPutsOffGiveTheSameBitsAndAreKeptFromTheThirdBatch) {
  // The first layer is large enough to be timed on its own.
  model_ = test::random_model({.vocabulary = 50, .width = 32, .hidden = 50000, .heads = 2, .kv_heads = 1});
  move_to_file({&model_.layers[1].feed_forward.down.weight});
  const auto tokens = std::span(tokens_).first(2);
  const std::vector<Bits> expected = fresh(*cpu::make_executor(model_, {}), tokens);
  const auto early = cpu::make_executor(model_, {.threads = 1, .memory_patience = 0});
  const auto late = cpu::make_executor(model_, {.threads = 1, .memory_patience = 0});
  for (int batch = 0; batch < 3; ++batch) EXPECT_TRUE(fresh(*late, tokens) == expected) << batch;
  change_file(true);
  EXPECT_TRUE(fresh(*late, tokens) == expected);
  EXPECT_ERROR(fresh(*early, tokens), io, "weights has changed since it was opened");
}

TEST_F(LateWeights, ThoseThatNeedConvertingAreRefusedWithBothSizes) {
  move_to_file(experts());
  EXPECT_ERROR(cpu::make_executor(model_, {.quantize = TensorType::q8_0, .weight_budget = 1000}), out_of_memory,
               "take 1 MB once converted, and only 0 MB of memory are free");
}

}  // namespace
}  // namespace dunnock::backends
