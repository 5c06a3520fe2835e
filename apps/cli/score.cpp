#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "base/math.h"
#include "chat_common.h"
#include "commands.h"
#include "inputs.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

void print_ranking(const std::vector<std::string>& targets, const std::vector<Score>& scores) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) { return scores[a].logprob > scores[b].logprob; });

  const double best = scores[order.front()].logprob;
  const auto weight = [best](const Score& score) {
    return score.logprob == best ? 1 : base::exp(score.logprob - best);
  };
  double total = 0;
  for (const Score& score : scores) total += weight(score);

  std::vector<std::vector<std::string>> rows = {{"logprob", "share", "tokens", "greedy", "target"}};
  for (const std::size_t i : order) {
    const Score& score = scores[i];
    rows.push_back({fmt::format("{:.4f}", score.logprob), fmt::format("{:.1f}%", 100 * weight(score) / total),
                    std::to_string(score.tokens.size()), score.greedy ? "yes" : "no", base::json_quote(targets[i])});
  }
  print_table(">>><<", rows);
}

Session session_after_prompt(const ScoreCommand& command) {
  const std::vector<Attachment> media = read_attachments(command.media);
  const std::string prompt = command.prompt.given() ? read_text(command.prompt) : read_piped_text(command.prompt);
  Session session = load_model(command.model).session();
  ProgressBar bar("Reading", ProgressBar::Unit::tokens);
  if (!prompt.empty() || !media.empty()) session.prefill(prompt, media, {.progress = bar.callback()});
  return session;
}

Session session_after_messages(const ScoreCommand& command) {
  const ConversationOptions chat = prepare_conversation(command.chat);
  std::vector<Message> messages = read_messages(*command.messages);
  attach_to_last_question(read_attachments(command.media), messages);
  if (command.chat.system) set_system_message(messages, *command.chat.system);
  const Model model = load_model(command.model);
  refuse_if_far_too_long(model, messages);
  Session session = model.session();
  ProgressBar bar("Reading", ProgressBar::Unit::tokens);
  const ChatTurn turn(model, chat_template(model, chat), messages, chat.chat);
  session.prefill(MediaPrompt{turn.tokens(), turn.media()}, {.progress = bar.callback()});
  return session;
}

}  // namespace

void execute(const ScoreCommand& command) {
  const Session session = command.messages ? session_after_messages(command) : session_after_prompt(command);
  ProgressBar bar("Scoring", ProgressBar::Unit::tokens);
  const auto scores = session.score(std::span<const std::string>(command.targets),
                                    {.temperature = command.temperature, .progress = bar.callback()});
  if (command.json) return print_line(scores_to_json(command.targets, scores));
  print_ranking(command.targets, scores);
}

}  // namespace dunnock::cli
