#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/conversation.h"
#include "dunnock/decide.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/results.h"

// Many inputs at once, from a list or a file. They run together, and a start that they share is computed once. Each
// result has the bits that the input would give alone.
namespace dunnock {

struct ManyOptions {
  std::size_t parallel = 32;  ///< The most inputs in one step of the model.
  Progress progress = {};     ///< Told after each step how many inputs are done. It may throw.
  CancelFlag cancel = nullptr;
};

// The results are in the order of the inputs. Every input is checked before any is run, and an error names its index.

/// `Model::generate` for each raw prompt.
std::vector<Generation> generate_many(const Model& model, std::span<const Input> prompts,
                                      const DecodeOptions& options = {}, const ManyOptions& many = {});

/// The reply to each conversation.
std::vector<Reply> chat_many(const Model& model, const ChatTemplate& chat_template,
                             std::span<const std::vector<Message>> conversations, const ChatOptions& chat = {},
                             const DecodeOptions& options = {}, const ManyOptions& many = {});

/// `Decider::decide` for each conversation. `decider` must be of this model.
std::vector<Decision> decide_many(const Model& model, const Decider& decider,
                                  std::span<const std::vector<Message>> conversations, const ManyOptions& many = {});

/// A longer row of a batch's input gets an error.
inline constexpr std::size_t max_row_bytes = 4'000'000;

/// Names from `option_table`, each with a value as JSON text, in the order for `OptionReader::set`.
using OptionValues = std::vector<std::pair<std::string, std::string>>;

struct BatchOptions {
  std::filesystem::path input = {};   ///< JSON Lines or CSV. "-" is standard input.
  std::filesystem::path output = {};  ///< CSV if it ends in .csv or .tsv, and otherwise JSON Lines.
  /// Text in which `{name}` stands for a row's field. Without it, a row has `messages`, `prompt` or `text`, or is a
  /// line of OpenAI's batch format.
  std::optional<std::string> prompt = {};
  std::optional<std::string> system = {};
  std::optional<std::string> template_source = {};  ///< Jinja to use in place of the model's own template.
  bool raw = false;  ///< Continues each prompt with no template, as is done for a model that has none.
  /// With `choices`, each row is decided, and otherwise it is answered. Without `seed`, a row's seed is its number.
  /// They are text so that an output can be told from that of other options.
  OptionValues options = {};
  /// An embedding model embeds each row's text with these, and takes no `options`. Progress and cancelling are those
  /// of `Batch::run`.
  EmbedOptions embedding = {};
};

struct BatchSummary {
  std::size_t rows = 0;          ///< All that the output holds.
  std::size_t failed = 0;        ///< Of those, the ones with an error in place of a result.
  std::size_t resumed = 0;       ///< Of those, the ones that an earlier run wrote.
  std::string first_error = {};  ///< Of this run.
};

/// Writes one result for each row of a file, in order, with memory that does not grow with the file.
///
///     dunnock::Batch batch({.input = "tickets.csv", .output = "sorted.csv", .prompt = "Sort this: {text}"});
///     dunnock::BatchSummary summary = batch.run(model);
///
/// A bad row gets an error as its result. An output that was cut short at any byte is completed to the bytes of an
/// unbroken run. One that holds anything else is refused, and left as it is.
class Batch {
 public:
  /// Checks the options and the input, so that a mistake shows before a model is loaded.
  explicit Batch(BatchOptions options);
  Batch(Batch&& other) noexcept;
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  /// Call it once. The progress counts rows, and its total is 0 for a pipe. `draft` is as in DecodeOptions.
  BatchSummary run(const Model& model, const ManyOptions& many = {}, const Model* draft = nullptr);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dunnock
