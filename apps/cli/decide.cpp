#include "dunnock/decide.h"

#include <fmt/core.h>

#include <vector>

#include "base/fail.h"
#include "base/utf8.h"
#include "chat_common.h"
#include "commands.h"
#include "inputs.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

std::vector<Message> read_conversation(const DecideCommand& command) {
  const std::vector<Attachment> media = read_attachments(command.media);
  std::vector<Message> messages;
  if (command.messages) messages = read_messages(*command.messages);
  if (!command.messages || command.question.given()) {
    messages.push_back({.content = read_question(command.question)});
    if (messages.back().content.empty() && media.empty()) {
      throw UsageError("QUESTION is required (see 'dunnock decide --help')");
    }
  }
  attach_to_last_question(media, messages);
  if (command.chat.system) set_system_message(messages, *command.chat.system);
  return messages;
}

}  // namespace

void execute(const DecideCommand& command) {
  const ConversationOptions chat = prepare_conversation(command.chat);
  const std::vector<Message> messages = read_conversation(command);
  const Model model = load_model(command.model);
  if (!chat.template_source && !has_chat_template(model)) {
    fail(ErrorKind::unsupported, "{} has no chat template: give one with --template, or use 'dunnock score'",
         base::printable(model.name()));
  }
  const Decider decider(model, chat_template(model, chat), command.choices, chat.chat);
  ProgressBar bar("Reading", ProgressBar::Unit::tokens);
  const Decision decision = decider.decide(messages, bar.callback());

  if (command.json) {
    print_line(decision_to_json(decision));
    return;
  }
  // A script gets the choice alone, as it gets an answer from `run`.
  print_line(decision.choice);
  for (const Decision::Choice& choice : decision.choices) {
    note_line(fmt::format("{:5.1f}%  {}", 100 * choice.probability, base::printable(choice.text)));
  }
}

}  // namespace dunnock::cli
