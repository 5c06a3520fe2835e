#pragma once

// One struct and one `execute` for each command. A command that fails throws.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "attachments.h"
#include "dunnock/batch.h"
#include "dunnock/convert.h"
#include "dunnock/embedding.h"
#include "dunnock/options.h"
#include "flags.h"

namespace dunnock::cli {

struct RunCommand {
  ModelFlags model = {};
  TextFlags prompt = {};
  MediaFlags media = {};
  GenerationFlags generation = {};
  bool raw = false;
  std::optional<std::string> load_session = {};
  std::optional<std::string> save_session = {};
  bool json = false;
};

struct ChatFlags {
  std::optional<std::string> load = {};  ///< A chat to go on with.
  bool drop_old_turns = false;           ///< When the context fills.
};

struct ChatCommand {
  ModelFlags model = {};
  GenerationFlags generation = {};
  ChatFlags own = {};
};

struct ScoreCommand {
  ModelFlags model = {};
  TextFlags prompt = {};
  std::optional<std::string> messages = {};  ///< A file of them, in place of `prompt`.
  TemplateFlags chat = {};
  MediaFlags media = {};
  std::vector<std::string> targets = {};
  float temperature = 1;
  bool json = false;
};

struct DecideCommand {
  ModelFlags model = {};
  TextFlags question = {};
  std::optional<std::string> messages = {};  ///< A file of those before the question.
  TemplateFlags chat = {};
  MediaFlags media = {};
  std::vector<std::string> choices = {};
  bool json = false;
};

struct EmbedCommand {
  ModelFlags model = {};
  std::vector<std::string> texts = {};
  std::optional<std::string> input = {};  ///< A file with a text on each line, in place of `texts`.
  EmbedOptions options = {};
  bool json = false;
};

struct RerankCommand {
  ModelFlags model = {};
  std::string query = {};
  std::vector<std::string> documents = {};
  std::optional<std::string> input = {};  ///< A file with a document on each line, in place of `documents`.
  RerankOptions options = {};
  bool json = false;
};

struct BatchCommand {
  ModelFlags model = {};
  std::string input = {};
  std::string output = {};
  TextFlags prompt = {};
  GenerationFlags generation = {};
  bool raw = false;
  EmbedOptions embedding = {};
  std::size_t parallel = ManyOptions().parallel;
  bool json = false;
};

struct PerplexityCommand {
  ModelFlags model = {};
  std::string file = {};
  std::optional<std::size_t> max_tokens = {};
  std::optional<std::string> against = {};  ///< A model to compare with.
  bool json = false;
};

struct TokenizeCommand {
  std::string model = {};
  TextFlags text = {};
  bool plain = false;
  bool json = false;
};

struct BenchCommand {
  ModelFlags model = {};
  BenchmarkOptions options = {};
  bool limits = false;
  bool json = false;
};

struct PullCommand {
  std::string model = {};
  bool json = false;
};

struct ListCommand {
  bool json = false;
};

struct RemoveCommand {
  std::string model = {};
  bool json = false;
};

struct InfoCommand {
  std::string model = {};
  bool json = false;
};

struct QuantizeCommand {
  std::string model = {};
  std::string output = {};
  ConvertOptions options = {};
  bool json = false;
};

enum class Shell { bash, zsh, fish };

struct CompletionCommand {
  Shell shell = Shell::bash;
};

void execute(const RunCommand& command);
void execute(const ChatCommand& command);
void execute(const ScoreCommand& command);
void execute(const DecideCommand& command);
void execute(const EmbedCommand& command);
void execute(const RerankCommand& command);
void execute(const BatchCommand& command);
void execute(const PerplexityCommand& command);
void execute(const TokenizeCommand& command);
void execute(const BenchCommand& command);
void execute(const PullCommand& command);
void execute(const ListCommand& command);
void execute(const RemoveCommand& command);
void execute(const InfoCommand& command);
void execute(const QuantizeCommand& command);
void execute(const CompletionCommand& command);

/// The work of `chat`, which `run` also does when a person gives it no prompt.
void hold_chat(const ModelFlags& loading, const GenerationFlags& generation, const ChatFlags& flags = {});

}  // namespace dunnock::cli
