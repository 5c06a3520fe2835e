#include "chat/jinja/loop.h"

#include "chat/jinja/operators.h"

namespace dunnock::chat::jinja {

std::size_t Loop::admit(std::size_t count) {
  if (!setup_.admits) return setup_.items.length();
  const Nesting nesting = Sandbox::descend();  // The condition may ask about this loop.
  while (admitted_.size() < count && examined_ < setup_.items.length()) {
    Value item = setup_.items.item(examined_++);
    if (setup_.admits(item)) admitted_.push_back(std::move(item));
  }
  return admitted_.size();
}

std::optional<Value> Loop::advance() {
  if (admit(index_ + 1) == index_) return {};
  return admitted(index_++);
}

Value Loop::attribute(const Value& name) {
  const std::string_view word = name.view();
  if (word == "index") return index_;
  if (word == "index0") return index_ - 1;
  if (word == "first") return index_ == 1;
  if (word == "last") return admit(index_ + 1) == index_;
  if (word == "length") return admit(Text::npos);
  if (word == "revindex") return admit(Text::npos) - index_ + 1;
  if (word == "revindex0") return admit(Text::npos) - index_;
  if (word == "depth") return setup_.depth + 1;
  if (word == "depth0") return setup_.depth;
  if (word == "previtem" && index_ > 1) return admitted(index_ - 2);
  if (word == "nextitem" && admit(index_ + 1) > index_) return admitted(index_);
  if (word == "cycle") return make_function([this](const Arguments& arguments) { return cycle(arguments); });
  if (word == "changed") return make_function([this](const Arguments& arguments) { return changed(arguments); });
  return Object::attribute(name);
}

Value Loop::call(const Arguments& arguments) {
  if (!setup_.recurse) raise("only a loop that is marked 'recursive' can be called");
  return setup_.recurse(arguments[0]);
}

Value Loop::cycle(const Arguments& arguments) const {
  if (!arguments.given(0)) raise("there are no items to cycle through");
  return arguments[(index_ - 1) % arguments.positional.size()];
}

Value Loop::changed(const Arguments& arguments) {
  const Value now = arguments.positional;
  return !equal(std::exchange(last_changed_, now), now);
}

}  // namespace dunnock::chat::jinja
