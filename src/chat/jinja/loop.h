#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "chat/jinja/value.h"

namespace dunnock::chat::jinja {

/// The variable `loop`. It asks the loop's condition about an item only when it must, since the body may change the
/// answer.
class Loop final : public Object {
 public:
  struct Setup {
    Value items = {};  ///< A list or a tuple.
    std::size_t depth = 0;
    std::function<bool(const Value&)> admits = {};
    std::function<Value(const Value&)> recurse = {};
  };

  explicit Loop(Setup setup) : setup_(std::move(setup)) {}

  /// Goes to the next item, if there is one.
  std::optional<Value> advance();
  void skip_to_end() { index_ = admit(Text::npos); }

  std::string_view type_name() const override { return "LoopContext"; }
  Value attribute(const Value& name) override;
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override;

 private:
  /// Admits items until there are `count`, or no more. Returns how many there are.
  std::size_t admit(std::size_t count);
  Value admitted(std::size_t index) const { return setup_.admits ? admitted_[index] : setup_.items.item(index); }
  Value cycle(const Arguments& arguments) const;
  Value changed(const Arguments& arguments);

  Setup setup_;
  std::size_t examined_ = 0;
  Items admitted_;         ///< Only of a loop with a condition.
  std::size_t index_ = 0;  ///< Counts from 1.
  Value last_changed_;
};

}  // namespace dunnock::chat::jinja
