#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "batch/prompt_pattern.h"
#include "batch/row_reader.h"
#include "batch/runner.h"
#include "dunnock/batch.h"
#include "dunnock/option_table.h"

// What is done with each row of a file. A new kind is a Job, and a line in `make_job`.
namespace dunnock::batch {

/// A row's result in both forms. It must depend on nothing but the row and the settings: no time, and no count of
/// cached tokens.
struct RowResult {
  std::string json = {};                ///< An object.
  std::vector<std::string> cells = {};  ///< One for each of the job's columns. They are never all empty.
};

using OnResult = std::function<void(const RowResult&)>;

class Job {
 public:
  virtual ~Job() = default;

  /// None where the results never go into a CSV.
  virtual std::vector<std::string> columns() const { return {}; }

  /// Throws if the row cannot be used. The job must outlive the work.
  virtual std::unique_ptr<Work> start(const Row& row, OnResult on_result) = 0;
};

/// Finds the text or the messages of a row.
class RowPrompts {
 public:
  explicit RowPrompts(const BatchOptions& options);

  /// The fields that the prompt names. Empty without one.
  std::vector<std::string> needed() const;

  // These throw if the row has nothing to ask.
  ChatPrompt text(const base::Json& row) const;
  std::vector<Message> messages(const base::Json& row) const;

 private:
  std::optional<PromptPattern> pattern_;
  std::optional<std::string> system_;
};

/// What a job works with.
struct JobSettings {
  const Model& model;
  const BatchOptions& options;
  const Model* draft = nullptr;
  std::string date = {};  ///< What the chat template takes for today, unless it is empty.

  ChatTemplate chat_template(bool with_tools) const;

  /// From `reader`, with the draft model.
  DecodeOptions decode_options(const OptionReader& reader) const;
};

/// A reader that has been given `values`. It reports no log-probabilities unless they ask.
OptionReader read_options(const OptionValues& values);

/// Throws if the options cannot be combined.
void check_options(const BatchOptions& options, bool openai);

std::unique_ptr<Job> make_job(const JobSettings& settings, bool openai);

}  // namespace dunnock::batch
