#include <utility>

#include "base/fail.h"
#include "base/os/atomic_file.h"
#include "base/os/terminal.h"
#include "chat_common.h"
#include "commands.h"
#include "generation_json.h"
#include "inputs.h"
#include "interrupt.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

bool is_empty(const Message& prompt) { return prompt.content.empty() && prompt.media.empty(); }

/// A person who gives nothing to answer, and no flag that `chat` lacks, wants to talk.
bool wants_chat(const RunCommand& command) {
  const bool has_input = command.prompt.given() || command.prompt.no_stdin || !command.media.images.empty() ||
                         !command.media.sounds.empty();
  const bool needs_run = command.raw || command.json || command.load_session || command.save_session ||
                         command.generation.options.has("n");
  return !has_input && !needs_run && base::is_terminal(base::Stream::input) &&
         base::is_terminal(base::Stream::output) && base::is_terminal(base::Stream::error);
}

Message read_prompt(const RunCommand& command) {
  const TextFlags& flags = command.prompt;
  Message prompt = {.media = read_attachments(command.media)};
  prompt.content = command.load_session ? read_text(flags) : read_question(flags);
  if (is_empty(prompt) && !command.load_session && !flags.given()) {
    throw UsageError("PROMPT or --prompt-file is required (see 'dunnock run --help')");
  }
  return prompt;
}

/// Prints what `generate` streams to the callback that it is given, or with --json what it returns.
template <class Generate>
void print_reply(const RunCommand& command, const Model& model, std::size_t candidates, const Generate& generate) {
  if (command.json) {
    ProgressBar bar("Generating", ProgressBar::Unit::tokens);
    const Reply reply = generate([&](const ReplyPiece&) { bar.update(0, 0); });
    print_line(to_json(reply, *model.tokenizer()));
  } else {
    ReplyOutput output(candidates);
    output.finish(generate([&](const ReplyPiece& piece) { output.stream(piece); }));
  }
}

void continue_text(const RunCommand& command, const Model& model, const Message& prompt, const DecodeOptions& options) {
  Session session = command.load_session ? model.load_session(*command.load_session) : model.session();
  if (!is_empty(prompt) || !command.load_session) {
    ProgressBar bar("Reading", ProgressBar::Unit::tokens);
    session.prefill(prompt.content, prompt.media, {.progress = bar.callback()});
  }
  const Cancellable cancellable;
  print_reply(command, model, options.candidates, [&](const ReplyCallback& on_piece) {
    const auto as_text = [&](const Piece& piece) { on_piece({.text = piece.text, .raw = piece}); };
    return plain_reply(session.decode(options, as_text));
  });
  if (command.save_session) session.save(*command.save_session);
}

void answer_message(const RunCommand& command, const Model& model, const Message& prompt, const DecodeOptions& options,
                    ConversationOptions chat) {
  if (is_empty(prompt)) fail(ErrorKind::invalid_argument, "the prompt is empty");
  ProgressBar bar("Reading", ProgressBar::Unit::tokens);
  chat.progress = bar.callback();
  Conversation conversation(model, std::move(chat));
  if (const auto& system = command.generation.system) {
    conversation.messages().push_back({.role = "system", .content = *system});
  }
  conversation.messages().push_back(prompt);
  const Cancellable cancellable;
  print_reply(command, model, options.candidates,
              [&](const ReplyCallback& on_piece) { return conversation.reply(options, on_piece); });
  if (command.save_session) conversation.session().save(*command.save_session);
}

}  // namespace

void execute(const RunCommand& command) {
  if (wants_chat(command)) return hold_chat(command.model, command.generation);
  if (command.save_session) base::check_writable(*command.save_session, base::session_file);
  ConversationOptions chat = prepare_conversation(command.generation);
  Decoding decoding = prepare_decoding(command.generation, command.model);
  decoding.options.logprobs = command.json;
  // After the other files, so that one that is given as `-` has taken standard input and left none for the prompt.
  const Message prompt = read_prompt(command);
  ModelFlags flags = command.model;
  flags.load.quick_start = true;
  const Model model = load_model(flags);
  if (command.raw || command.load_session || !(command.generation.needs_template() || has_chat_template(model))) {
    continue_text(command, model, prompt, decoding.options);
  } else {
    answer_message(command, model, prompt, decoding.options, std::move(chat));
  }
}

}  // namespace dunnock::cli
