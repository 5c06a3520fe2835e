#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine.h"
#include "fields.h"
#include "served_model.h"

namespace dunnock::server {

/// The most texts to embed, or documents to rank, in one request.
inline constexpr std::size_t most_texts = 16384;

/// Whether a request asks to cut long texts, with `truncate` or vLLM's `truncate_prompt_tokens`.
bool read_truncate(Fields& fields);

/// Runs a list of texts through a model a slice at a time, so that requests take turns and one whose client has left
/// ends soon. A long answer is written as the client reads it.
class SlicedTask : public Task {
 public:
  /// Errors name `field`. `shared_bytes` are those that are run with every text.
  SlicedTask(const ServedModel& served, Exchange& answer, std::string field, std::vector<std::string> texts,
             std::size_t shared_bytes = 0);

  bool poll() final;

 protected:
  /// Keeps the results for `slice`, which are the texts at `places`, and returns how many tokens were run.
  virtual std::size_t run(const std::vector<std::string>& slice, std::span<const std::size_t> places) = 0;

  // The answer is its start, items with commas between them, and its end.
  virtual std::string begin_answer() = 0;
  virtual std::size_t items() const { return texts_.size(); }
  virtual std::string item(std::size_t index) const = 0;
  virtual std::string end_answer() const;  ///< By default it ends a list, and gives OpenAI's `usage`.

  const ServedModel& served() const { return served_; }
  const std::vector<std::string>& texts() const { return texts_; }
  std::size_t tokens() const { return tokens_; }

 private:
  void run_slice();
  void write_part();

  const ServedModel& served_;
  std::string field_;
  std::vector<std::string> texts_;
  std::size_t shared_bytes_;
  std::vector<std::size_t> order_;
  std::size_t done_ = 0;
  std::size_t written_ = 0;
  std::size_t tokens_ = 0;
};

}  // namespace dunnock::server
