#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/weights.h"
#include "dunnock/adapter.h"
#include "models/low_rank.h"

namespace dunnock::cpu {

/// The terms of one or more adapters, packed for one executor. Those for the same matrix are joined along their rank.
class PackedAdapter final : public Adapter, public std::enable_shared_from_this<PackedAdapter> {
 public:
  /// b * (scales * (a * input))
  struct Term {
    /// In the form that takes the same input as the model's matrix: Q8_0 if that is quantized, and otherwise F16.
    const PackedMatrix* a = nullptr;
    const PackedMatrix* b = nullptr;  ///< F16
    std::vector<float> scales = {};   ///< [rank]
  };

  /// `program` and `weights` are those of `executor`. Throws for a term whose matrix cannot take one.
  PackedAdapter(std::shared_ptr<Executor> executor, const backends::Program& program, const Weights& weights,
                std::span<const models::LowRank> terms, std::string name, std::string id);

  const std::string& name() const override { return name_; }
  const std::string& id() const override { return id_; }
  std::unique_ptr<Sequence> new_sequence() const override;
  bool belongs_to(const Executor& executor) const override { return &executor == executor_.get(); }

  /// For one of `Program::weights`. Null if it has none.
  const Term* term(std::size_t weight) const { return terms_[weight].b != nullptr ? &terms_[weight] : nullptr; }
  /// Its `a` is null, since `read_token` stands in for that product.
  const Term* embedding_term() const { return term(terms_.size() - 1); }
  /// Writes `factor * scales * (a * input)` for the embedding.
  void read_token(Token token, float factor, float* values) const;

 private:
  std::shared_ptr<Executor> executor_;
  std::string name_;
  std::string id_;
  std::optional<Weights> weights_;
  std::vector<Term> terms_;         ///< The embedding's is the last.
  std::vector<float> embedding_a_;  ///< [rank, vocabulary]
};

}  // namespace dunnock::cpu
