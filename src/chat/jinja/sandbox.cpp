#include "chat/jinja/sandbox.h"

#include "chat/jinja/value.h"

namespace dunnock::chat::jinja {
namespace {

constexpr std::size_t steps_per_object = 8;

thread_local Sandbox* current = nullptr;

}  // namespace

Sandbox::Sandbox(std::size_t steps) : steps_(steps), bytes_left_(steps * bytes_per_step) { current = this; }

Sandbox::~Sandbox() { current = nullptr; }

void Sandbox::spend_bytes(std::size_t bytes) {
  if (current == nullptr) return;
  if (bytes > current->bytes_left_) {
    fail(ErrorKind::unsupported, "it takes more than the limit of {} steps", current->steps_);
  }
  current->bytes_left_ -= bytes;
}

Nesting Sandbox::descend() { return {current->depth_, max_call_depth}; }

Object* Sandbox::keep(std::unique_ptr<Object> object) {
  spend(steps_per_object);
  return current->objects_.emplace_back(std::move(object)).get();
}

}  // namespace dunnock::chat::jinja
