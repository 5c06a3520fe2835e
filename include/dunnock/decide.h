#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/token.h"

namespace dunnock {

struct Decision {
  struct Choice {
    std::string text = {};
    double probability = 0;  ///< That the whole reply is this text, given that it is one of the choices.

    bool operator==(const Choice&) const = default;
  };

  std::string choice = {};           ///< The most probable. At a tie, the first.
  std::vector<Choice> choices = {};  ///< In the order given. The probabilities add up to 1.

  bool operator==(const Decision&) const = default;
};

/// `{"choice": ..., "choices": [{"text": ..., "probability": ...}]}`
std::string decision_to_json(const Decision& decision);

/// Tells how probable each of some choices is as the assistant's reply, with no sampling and no thinking. The end of
/// the turn counts, so "Yes" gains nothing from being the start of "Yes, but". It is safe from any thread.
///
///     const dunnock::Decider decider(model, dunnock::chat_template(model), {"yes", "no"});
///     dunnock::Decision decision = decider.decide(messages);
///
/// On a Scheduler, that is:
///
///     decision = decider.decision(scheduler.score(decider.prompt(messages), decider.targets()).result);
class Decider {
 public:
  /// Throws unless there are two or more different choices, none of them empty, or if `options` ask for thinking or
  /// require a call.
  Decider(Model model, ChatTemplate chat_template, std::vector<std::string> choices, ChatOptions options = {});

  /// Runs the steps below in a new session. `progress` is that of the prompt.
  Decision decide(std::span<const Message> messages, const Progress& progress = {}, CancelFlag cancel = nullptr) const;

  /// The tokens up to where the answer starts. The last message must not be the assistant's.
  std::vector<Token> prompt(std::span<const Message> messages) const;

  /// The same for messages that may hold pictures or sounds, which `prompt` refuses.
  MediaPrompt media_prompt(std::span<const Message> messages) const;

  /// The tokens of each choice as the template spells it in a reply, and then those that end the turn.
  const std::vector<Input>& targets() const { return targets_; }

  /// `scores` are those of `targets()` after a `prompt`.
  Decision decision(std::span<const Score> scores) const;

 private:
  ChatPrompt open_answer(std::span<const Message> messages) const;

  Model model_;
  ChatTemplate template_;
  std::vector<std::string> choices_;
  ChatOptions options_;
  std::string lead_;  ///< What the template writes between the start of a reply and its text.
  std::vector<Input> targets_;
};

/// Decides on one message of the user, through the model's own template.
Decision decide(const Model& model, std::string question, std::vector<std::string> choices,
                std::vector<Attachment> media = {});

}  // namespace dunnock
