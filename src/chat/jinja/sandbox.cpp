#include "chat/jinja/sandbox.h"

#include "chat/jinja/value.h"

namespace dunnock::chat::jinja {
namespace {

constexpr std::size_t steps_per_object = 8;

thread_local Sandbox* current = nullptr;

}  // namespace

Sandbox::Sandbox() { current = this; }

Sandbox::~Sandbox() { current = nullptr; }

void Sandbox::spend_bytes(std::size_t bytes) {
  if (current == nullptr) return;
  if (bytes > current->bytes_left_) fail(ErrorKind::unsupported, "it takes more than the limit of {} steps", max_steps);
  current->bytes_left_ -= bytes;
}

Object* Sandbox::keep(std::unique_ptr<Object> object) {
  spend(steps_per_object);
  return current->objects_.emplace_back(std::move(object)).get();
}

}  // namespace dunnock::chat::jinja
