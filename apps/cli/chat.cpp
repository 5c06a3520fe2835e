#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/json.h"
#include "base/os/atomic_file.h"
#include "base/os/terminal.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "chat_common.h"
#include "chat_files.h"
#include "chat_input.h"
#include "chat_settings.h"
#include "commands.h"
#include "inputs.h"
#include "interrupt.h"
#include "suggestions.h"
#include "terminal.h"
#include "typed_text.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view ways_to_make_room = "make room with /undo or /clear, or start with --drop-old-turns";

std::vector<Message> read_chat(const fs::path& path) {
  const std::string json = base::read_text_file(path);
  try {
    return messages_from_json(json);
  } catch (const Error& error) {
    fail(error.kind(), "{} is not a saved chat: {}", path.string(), error.what());
  }
}

/// A whole request can be loaded too, but saving over it would lose all that it holds beside the messages.
bool is_saved_chat(const fs::path& path) {
  try {
    read_chat(path);
    return base::Json::load(path).is_array();
  } catch (const Error&) {
    return false;
  }
}

class Chat {
 public:
  Chat(Conversation conversation, ChatSettings settings)
      : conversation_(std::move(conversation)), settings_(std::move(settings)), files_(model()) {}

  bool ended() const { return ended_; }

  /// Takes a message or a command. If it throws, the messages are as they were.
  void take(const ChatInput::Entry& entry) {
    const std::string_view text = entry.text;
    if (trim(text).empty()) return;
    if (entry.quoted || !text.starts_with('/') || text.starts_with("//")) {
      std::vector<Message> next = messages();
      next.push_back(files_.message(text.substr(!entry.quoted && text.starts_with('/') ? 1 : 0)));
      reply_to(std::move(next));
      files_.clear();
      return;
    }
    std::string_view argument = text;
    const std::string_view name = take_word(argument);
    std::vector<std::string> names;
    for (const Command& command : commands()) {
      if (names.emplace_back(command.name) != name) continue;
      if (command.argument.empty() && !argument.empty()) fail(ErrorKind::invalid_argument, "{} takes no text", name);
      (this->*command.run)(argument);
      return;
    }
    if (std::error_code ignored; fs::is_regular_file(dropped_path(trim(text)), ignored)) {
      fail(ErrorKind::invalid_argument, "to send that file, write /file before its path");
    }
    fail(ErrorKind::invalid_argument, "there is no command {}{} (see /help, or write // to start a message with /)",
         base::printable(name, 40), did_you_mean(name, names));
  }

 private:
  struct Command {
    std::string_view name;
    std::string_view argument;
    void (Chat::*run)(std::string_view argument);
    std::string_view help;  ///< Empty for a second name.
  };

  static std::span<const Command> commands() {
    static constexpr Command all[] = {
        {"/file", "FILE", &Chat::attach_file, "Send a file's text with your next message"},
        {"/image", "FILE", &Chat::attach_image, "Send a picture with your next message"},
        {"/audio", "FILE", &Chat::attach_audio, "Send a sound with your next message"},
        {"/undo", "", &Chat::undo, "Take back your last message and its reply"},
        {"/retry", "", &Chat::retry, "Generate the last reply again"},
        {"/set", "[NAME [VALUE]]", &Chat::set, "Show or change a setting, as in /set temperature 0.2"},
        {"/system", "[TEXT]", &Chat::system, "Show or set the system message; - removes it"},
        {"/tool", "TEXT", &Chat::answer_call, "Give the result of the next tool call that waits for one"},
        {"/save", "FILE", &Chat::save, "Write the messages as JSON"},
        {"/load", "FILE", &Chat::load, "Go on with saved messages, in place of these"},
        {"/clear", "", &Chat::clear, "Forget all but the system message"},
        {"/help", "", &Chat::help, "Show this"},
        {"/?", "", &Chat::help, ""},
        {"/bye", "", &Chat::exit, "Leave, as /exit and Ctrl-D do"},
        {"/exit", "", &Chat::exit, ""},
    };
    return all;
  }

  const Model& model() const { return conversation_.session().model(); }
  std::vector<Message>& messages() { return conversation_.messages(); }
  bool has_system_message() { return !messages().empty() && messages()[0].role == "system"; }

  void reply_to(std::vector<Message> next) {
    std::vector<Message> before = std::exchange(messages(), std::move(next));
    const Cancellable cancellable;
    ProgressBar bar("Reading", ProgressBar::Unit::tokens);
    conversation_.options().progress = bar.callback();
    ReplyOutput output(1);
    if (settings_.shows_markdown() && base::is_terminal(base::Stream::output) &&
        base::is_terminal(base::Stream::error)) {
      output.render_markdown();
    }
    Reply reply;
    try {
      reply = conversation_.reply(settings_.decode(), [&](const ReplyPiece& piece) { output.stream(piece); });
    } catch (const Error& error) {
      messages() = std::move(before);
      output.end_line();
      if (error.kind() != ErrorKind::context_overflow) throw;
      fail(error.kind(), "{}: shorten the message, {}", error.what(), ways_to_make_room);
    }
    output.finish(reply);
    if (reply.dropped_messages > 0) note_line(fmt::format("Dropped the oldest {} messages.", reply.dropped_messages));
    if (reply.finish_reason() == FinishReason::context && !conversation_.options().drop_old_turns) {
      note_line(fmt::format("The context is full{}: {}.", model().context_advice(), ways_to_make_room));
    }
  }

  void attach_file(std::string_view name) { note_line(files_.add(dropped_path(name))); }
  void attach_image(std::string_view name) { note_line(files_.add(dropped_path(name), MediaKind::image)); }
  void attach_audio(std::string_view name) { note_line(files_.add(dropped_path(name), MediaKind::audio)); }

  void undo(std::string_view /*argument*/) {
    if (const auto kind = files_.take_back()) {
      note_line(fmt::format("Took back the {}.", *kind));
      return;
    }
    const auto last =
        std::find_if(messages().rbegin(), messages().rend(), [](const Message& one) { return one.role == "user"; });
    if (last == messages().rend()) fail(ErrorKind::invalid_argument, "there is nothing to undo");
    note_line(fmt::format("Took back: {}", base::printable(last->content, 60)));
    messages().erase(last.base() - 1, messages().end());
  }

  void retry(std::string_view /*argument*/) {
    std::vector<Message> next = messages();
    if (!next.empty() && next.back().role == "assistant") next.pop_back();
    if (next.empty() || next.back().role == "system") fail(ErrorKind::invalid_argument, "there is nothing to retry");
    if (auto& seed = settings_.decode().seed) ++*seed;  // The same seed would give the same reply.
    reply_to(std::move(next));
  }

  void set(std::string_view text) {
    std::string_view name = take_word(text);
    if (name == "parameter") name = take_word(text);  // As Ollama has it.
    if (name == "system") return system(text);
    if (!text.empty()) settings_.set(name, text);
    conversation_.options().chat = settings_.chat();
    for (const std::string& line : settings_.describe(model(), name)) note_line(line);
  }

  void system(std::string_view text) {
    if (!text.empty()) set_system_message(messages(), text == "-" ? "" : text);
    note_line(has_system_message() ? "System message: " + messages()[0].content : "There is no system message.");
  }

  /// The model replies once each of its calls has a result.
  void answer_call(std::string_view result) {
    std::vector<Message> next = messages();
    const auto asker = std::find_if(next.rbegin(), next.rend(), [](const Message& one) { return one.role != "tool"; });
    const auto answered = static_cast<std::size_t>(asker - next.rbegin());
    const std::vector<ToolCall> calls = asker == next.rend() ? std::vector<ToolCall>() : asker->tool_calls;
    if (answered >= calls.size()) fail(ErrorKind::invalid_argument, "no tool call waits for a result");
    const ToolCall& call = calls[answered];
    next.push_back({.role = "tool", .content = std::string(result), .tool_call_id = call.id, .name = call.name});
    if (answered + 1 == calls.size()) {
      reply_to(std::move(next));
    } else {
      messages() = std::move(next);
      note_line(fmt::format("Now the result of {}.", base::printable(calls[answered + 1].name)));
    }
  }

  void save(std::string_view name) {
    const fs::path path = typed_path(name);
    const std::string json = messages_to_json(messages()) + "\n";
    if (json.size() > base::max_text_file_bytes) {
      fail(ErrorKind::invalid_argument, "with its files the chat has {} bytes, and /load reads up to {}: /undo some",
           json.size(), base::max_text_file_bytes);
    }
    base::write_file_atomically(path, {"a saved chat", is_saved_chat}, json);
    note_line(fmt::format("Saved {} messages to {}.", messages().size(), path.string()));
  }

  void load(std::string_view name) {
    messages() = read_chat(typed_path(name));
    note_line(fmt::format("Loaded {} messages.", messages().size()));
  }

  void clear(std::string_view /*argument*/) {
    messages().resize(has_system_message() ? 1 : 0);
    files_.clear();
    note_line("Cleared.");
  }

  void help(std::string_view /*argument*/) {
    for (const Command& command : commands()) {
      if (command.help.empty()) continue;
      note_line(fmt::format("{:<21}{}", fmt::format("{} {}", command.name, command.argument), command.help));
    }
    note_line(R"(For several lines, paste them, press Alt-Enter, end a line with \, or put them between """.)");
    note_line("Ctrl-C ends a reply, or discards what you have typed.");
  }

  void exit(std::string_view /*argument*/) { ended_ = true; }

  Conversation conversation_;
  ChatSettings settings_;
  WaitingFiles files_;
  bool ended_ = false;
};

/// A person gets another try after an error, and keeps the chat after Ctrl-C.
void talk_with_person(Chat& chat, ChatInput& input) {
  const Cancellable cancellable;
  note_line("Type a message, /help for commands, or /bye to leave.");
  while (!chat.ended() && !*cancel_flag()) {
    const auto entry = input.read();
    clear_interrupt();
    if (!entry) break;
    try {
      chat.take(*entry);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::cancelled) {
        note_line("Interrupted before the reply began. The chat is as it was.");
      } else {
        report_error(error.what());
      }
    }
    clear_interrupt();
  }
}

void follow_script(Chat& chat, ChatInput& input) {
  while (!chat.ended() && !*cancel_flag()) {
    const auto entry = input.read();
    if (!entry) break;
    chat.take(*entry);
  }
}

}  // namespace

void hold_chat(const ModelFlags& loading, const GenerationFlags& generation, const ChatFlags& flags) {
  ConversationOptions options = prepare_conversation(generation);
  options.drop_old_turns = flags.drop_old_turns;
  std::vector<Message> messages = flags.load ? read_chat(*flags.load) : std::vector<Message>();
  if (generation.system) set_system_message(messages, *generation.system);
  Decoding decoding = prepare_decoding(generation, loading);
  decoding.options.logprobs = false;

  const Model model = load_model(loading);
  if (!options.template_source && !has_chat_template(model)) {
    fail(ErrorKind::unsupported,
         "{} has no chat template: give one with --template, or have it continue a text with 'dunnock run MODEL TEXT'",
         model.name());
  }
  Conversation conversation(model, std::move(options));
  conversation.messages() = std::move(messages);
  Chat chat(std::move(conversation), ChatSettings(generation.options, decoding.options));
  ChatInput input;
  (input.is_terminal() ? talk_with_person : follow_script)(chat, input);
}

void execute(const ChatCommand& command) { hold_chat(command.model, command.generation, command.own); }

}  // namespace dunnock::cli
