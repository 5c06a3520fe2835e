#include "batch/job.h"

#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "batch/embed_job.h"
#include "batch/openai.h"

namespace dunnock::batch {
namespace {

using base::Json;
using Names = std::vector<std::string>;

bool needs_template(const BatchOptions& options, const OptionReader& reader) {
  return options.system || options.template_source || reader.has(OptionGroup::chat) || reader.has("choices");
}

void write_candidate(base::JsonWriter& out, const Reply& reply, std::size_t index) {
  const Message& message = reply.candidates[index];
  out.field("text", message.content);
  if (!message.thinking.empty()) out.field("thinking", message.thinking);
  if (!message.tool_calls.empty()) out.key("tool_calls").raw(tool_calls_to_json(message.tool_calls));
  out.field("finish_reason", to_string(reply.generation.candidates[index].finish_reason));
}

class GenerateJob final : public Job {
 public:
  GenerateJob(const JobSettings& settings, const OptionReader& reader)
      : model_(settings.model),
        prompts_(settings.options),
        decode_(settings.decode_options(reader)),
        chat_(reader.chat_options()) {
    if (!settings.options.raw && (needs_template(settings.options, reader) || has_chat_template(model_))) {
      template_ = settings.chat_template(!chat_.tools.empty());
    }
  }

  Names columns() const override {
    Names names;
    for (std::size_t i = 0; i < decode_.candidates; ++i) {
      names.insert(names.end(), {"reply", "finish_reason"});
      if (!chat_.tools.empty()) names.emplace_back("tool_calls");
    }
    return names;
  }

  std::unique_ptr<Work> start(const Row& row, OnResult on_result) override {
    DecodeOptions options = decode_;
    options.seed = options.seed.value_or(row.number);
    OnReply on_reply = [this, on_result = std::move(on_result)](const Reply& reply) { on_result(result(reply)); };
    if (template_) {
      return chat_work(model_, *template_, prompts_.messages(row.fields), chat_, options, std::move(on_reply));
    }
    const ChatPrompt prompt = prompts_.text(row.fields);
    return generate_work(model_, prompt.text, prompt.plain, std::move(options), std::move(on_reply));
  }

 private:
  RowResult result(const Reply& reply) const {
    RowResult result;
    base::JsonWriter out;
    write_candidate(out.begin_object(), reply, 0);
    if (reply.candidates.size() > 1) {
      out.key("candidates").begin_array();
      for (std::size_t i = 0; i < reply.candidates.size(); ++i) {
        write_candidate(out.begin_object(), reply, i);
        out.end_object();
      }
      out.end_array();
    }
    for (std::size_t i = 0; i < reply.candidates.size(); ++i) {
      const Message& message = reply.candidates[i];
      result.cells.push_back(message.content);
      result.cells.emplace_back(to_string(reply.generation.candidates[i].finish_reason));
      if (chat_.tools.empty()) continue;
      result.cells.push_back(message.tool_calls.empty() ? "" : tool_calls_to_json(message.tool_calls));
    }
    const Generation& generation = reply.generation;
    out.field("prompt_tokens", generation.prompt_tokens).field("completion_tokens", generation.timing.decode_tokens);
    result.json = out.field("seed", generation.seed).end_object().text();
    return result;
  }

  Model model_;
  RowPrompts prompts_;
  DecodeOptions decode_;
  ChatOptions chat_;
  std::optional<ChatTemplate> template_;  ///< Without one, prompts are raw.
};

class DecideJob final : public Job {
 public:
  DecideJob(const JobSettings& settings, const ChatOptions& chat)
      : prompts_(settings.options),
        choices_(choices_of(settings.options.options)),
        decider_(settings.model, settings.chat_template(!chat.tools.empty()), choices_, chat) {}

  Names columns() const override {
    Names names = {"choice"};
    for (const std::string& choice : choices_) names.push_back("p(" + choice + ")");
    return names;
  }

  std::unique_ptr<Work> start(const Row& row, OnResult on_result) override {
    const auto on_decision = [on_result = std::move(on_result)](const Decision& decision) {
      RowResult result = {decision_to_json(decision), {decision.choice}};
      for (const auto& choice : decision.choices) result.cells.push_back(fmt::format("{:.6f}", choice.probability));
      on_result(result);
    };
    return decide_work(decider_, prompts_.messages(row.fields), on_decision);
  }

 private:
  static Names choices_of(const OptionValues& values) {
    Names choices;
    for (const auto& [name, text] : values) {
      if (name != "choices") continue;
      const Json value = Json::parse(text);
      if (value.is_string()) choices.push_back(value.as<std::string>());
      for (std::size_t i = 0; value.is_array() && i < value.size(); ++i) {
        choices.push_back(value.at(i).as<std::string>());
      }
    }
    return choices;
  }

  RowPrompts prompts_;
  Names choices_;
  Decider decider_;
};

}  // namespace

RowPrompts::RowPrompts(const BatchOptions& options) : system_(options.system) {
  if (options.prompt) pattern_.emplace(*options.prompt);
}

Names RowPrompts::needed() const { return pattern_ ? pattern_->fields() : Names(); }

ChatPrompt RowPrompts::text(const Json& row) const {
  if (pattern_) return pattern_->fill(row);
  for (const char* name : {"prompt", "text"}) {
    if (find_field(row, name)) return PromptPattern(fmt::format("{{{}}}", name)).fill(row);
  }
  if (row.contains("messages")) fail(ErrorKind::invalid_argument, "messages need a chat template");
  Names names;
  for (const auto& member : row.members()) names.emplace_back(member.key);
  fail(ErrorKind::bad_file, "the row has no 'messages', 'prompt' or 'text', and no prompt names another field{}",
       names.empty() ? "" : ": it has " + list_names(names));
}

std::vector<Message> RowPrompts::messages(const Json& row) const {
  const std::optional<Json> given = pattern_ ? std::nullopt : row.get("messages");
  std::vector<Message> messages =
      given ? messages_from_json(given->dump()) : std::vector<Message>{{.content = text(row).text}};
  if (messages.empty()) fail(ErrorKind::bad_file, "there is no message to reply to");
  if (system_) messages.insert(messages.begin(), {.role = "system", .content = *system_});
  return messages;
}

ChatTemplate JobSettings::chat_template(bool with_tools) const {
  auto variables = model.chat_sources().special_tokens;
  if (!date.empty()) variables["strftime_now"] = date;
  const std::optional<std::string>& own = options.template_source;
  return ChatTemplate(own ? *own : dunnock::chat_template(model, with_tools).source(), std::move(variables));
}

DecodeOptions JobSettings::decode_options(const OptionReader& reader) const {
  DecodeOptions decode = reader.decode_options();
  decode.draft = draft;
  return decode;
}

OptionReader read_options(const OptionValues& values) {
  OptionReader reader(DecodeOptions{.logprobs = false});
  for (const auto& [name, json] : values) reader.set(name, json);
  return reader;
}

void check_options(const BatchOptions& options, bool openai) {
  const OptionReader reader = read_options(options.options);
  reader.check();
  if (options.raw && needs_template(options, reader)) {
    fail(ErrorKind::invalid_argument, "raw prompts have no chat template, which choices and the chat's options need");
  }
  if (openai && (options.raw || options.system || reader.has("choices"))) {
    fail(ErrorKind::invalid_argument,
         "OpenAI's batch lines say what to ask, so they take no system message, choices or raw prompts");
  }
  for (const auto& [name, json] : options.options) {
    if (!openai && (name == "logprobs" || name == "top_logprobs")) {
      fail(ErrorKind::invalid_argument, "only OpenAI's batch lines report {}", name);
    }
    const bool harmless = name == "choices" || name == "seed" || name == "speculate";
    if (reader.has("choices") && !harmless && find_option(name)->group != OptionGroup::chat) {
      fail(ErrorKind::invalid_argument, "a decision generates nothing, so {} would have no effect", name);
    }
  }
}

std::unique_ptr<Job> make_job(const JobSettings& settings, bool openai) {
  if (!settings.model.tokenizer()) fail(ErrorKind::invalid_argument, "a batch needs a model with a tokenizer");
  const Capabilities can = settings.model.capabilities();
  if (can.embed) return embed_job(settings, openai);
  const std::string name = base::printable(settings.model.name());
  if (!can.generate)
    fail(ErrorKind::unsupported, "a batch answers, decides or embeds, and {} can do none of these", name);
  const EmbedOptions& embedding = settings.options.embedding;
  if (embedding.dimensions > 0 || embedding.truncate || embedding.normalize.has_value() || embedding.prompt ||
      !embedding.prompt_name.empty()) {
    fail(ErrorKind::invalid_argument, "{} is not an embedding model, so the options for embedding do not apply", name);
  }
  if (openai) return openai_job(settings);
  const OptionReader reader = read_options(settings.options.options);
  if (reader.has("choices")) return std::make_unique<DecideJob>(settings, reader.chat_options());
  return std::make_unique<GenerateJob>(settings, reader);
}

}  // namespace dunnock::batch
