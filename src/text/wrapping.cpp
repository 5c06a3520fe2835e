#include "text/wrapping.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "text/json_steps.h"

namespace dunnock::text {
namespace {

using base::Json;

constexpr std::size_t max_slots = 1024;

Token read_token(const Json& id, const Vocabulary& vocabulary) {
  if (!vocabulary.contains(id.as<Token>())) id.reject("the vocabulary has no such token");
  return id.as<Token>();
}

std::vector<Slot> read_slots(const Json& step, const Json& items, const Vocabulary& vocabulary) {
  std::vector<Slot> slots;
  for (const Json& item : items.items()) {
    if (const auto special = item.get("SpecialToken")) {
      for (const Json& id : step.at("special_tokens").at(special->at("id").as_string()).at("ids").items()) {
        slots.push_back({read_token(id, vocabulary), special->get<std::uint8_t>("type_id", 0)});
      }
    } else {
      const Json text = item.at("Sequence");
      const Token place = text.get("id", "A") == "A" ? Slot::first_text : Slot::second_text;
      slots.push_back({place, text.get<std::uint8_t>("type_id", 0)});
    }
    if (slots.size() > max_slots) items.reject("unsupported template: it is too long", ErrorKind::unsupported);
  }
  return slots;
}

Wrapping read_step(const Json& step, const Vocabulary& vocabulary) {
  const std::string_view type = step.at("type").as_string();
  const auto token = [&](std::string_view key) { return read_token(step.at(key).at(1), vocabulary); };
  if (type == "BertProcessing") return Wrapping::bert(token("cls"), token("sep"));
  if (type == "RobertaProcessing") return Wrapping::around(token("cls"), token("sep"), token("sep"));
  if (type != "TemplateProcessing") reject_step(step, "post-processor");
  Wrapping wrapping = {.single = read_slots(step, step.at("single"), vocabulary)};
  if (const auto pair = step.get("pair"); pair && pair->size() != 0) {
    wrapping.pair = read_slots(step, *pair, vocabulary);
  }
  if (!wrapping.fits(vocabulary)) {
    step.reject("unsupported template: it must hold each text once", ErrorKind::unsupported);
  }
  if (wrapping.single.front().token >= 0 && wrapping.single[1].token >= 0) {
    step.reject("unsupported template: several tokens start a text", ErrorKind::unsupported);
  }
  return wrapping;
}

}  // namespace

Wrapping Wrapping::bert(Token cls, Token sep) {
  return {{{cls, 0}, {Slot::first_text, 0}, {sep, 0}},
          {{cls, 0}, {Slot::first_text, 0}, {sep, 0}, {Slot::second_text, 1}, {sep, 1}}};
}

Wrapping Wrapping::around(Token begin, Token end, Token separator) {
  Wrapping wrapping = {{{begin, 0}, {Slot::first_text, 0}, {end, 0}},
                       {{begin, 0}, {Slot::first_text, 0}, {end, 0}, {separator, 0}, {Slot::second_text, 0}, {end, 0}}};
  for (auto* slots : {&wrapping.single, &wrapping.pair}) {
    std::erase_if(*slots, [](Slot slot) { return slot.token == no_token; });
  }
  return wrapping;
}

bool Wrapping::fits(const Vocabulary& vocabulary) const {
  const auto holds = [&](const std::vector<Slot>& slots, int texts) {
    const auto count = [&](Token place) { return std::ranges::count(slots, place, &Slot::token); };
    const auto others = std::ranges::count_if(slots, [&](Slot slot) { return !vocabulary.contains(slot.token); });
    return slots.size() <= max_slots && count(Slot::first_text) == 1 && count(Slot::second_text) == texts - 1 &&
           others == texts;
  };
  return holds(single, 1) && holds(pair, 2);
}

Wrapping read_wrapping(const Json& root, const Vocabulary& vocabulary) {
  std::optional<Wrapping> wrapping;
  for (const Json& step : flattened_steps(root, "post_processor")) {
    if (step.at("type").as_string() == "ByteLevel") continue;
    if (wrapping) reject_step(step, "second post-processor");
    wrapping = read_step(step, vocabulary);
  }
  return wrapping.value_or(Wrapping{});
}

}  // namespace dunnock::text
