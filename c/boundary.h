#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "dunnock/c.h"

// How arguments, results and errors cross between C and C++.
namespace dunnock::c {

/// A handle is in use.
class Busy : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The exception that is being handled, as a value.
dunnock_error* current_error() noexcept;

/// The body of every function that can fail.
template <class Call>
dunnock_error* guarded(const Call& call) noexcept {
  try {
    call();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorKind::invalid_argument, "the argument '{}' is NULL", name);
  return *pointer;
}

/// Clears an output, so that it is NULL or 0 after any error.
template <class T>
void clear(T* output) {
  if (output != nullptr) *output = {};
}

template <class T>
T& output(T* pointer, std::string_view name) {
  clear(pointer);
  return required(pointer, name);
}

/// An empty array may be NULL.
template <class T>
std::span<const T> array_in(const T* items, std::size_t count, std::string_view name) {
  if (count > 0) required(items, name);
  return {items, count};
}

/// Refuses what is not UTF-8, such as text in a code page of Windows.
std::string text_in(const char* text, std::string_view name);
std::vector<std::string> texts_in(const char* const* texts, std::size_t count, std::string_view name);

/// The name of a file or a model. Where the system's names are bytes, so is this.
std::string name_in(const char* name, std::string_view argument);
std::filesystem::path to_path(std::string_view utf8);

/// Memory for `dunnock_free`. It is never NULL.
void* allocate(std::size_t bytes);

template <class T>
T* array_out(const std::vector<T>& items) {
  T* copy = static_cast<T*>(allocate(items.size() * sizeof(T)));
  std::ranges::copy(items, copy);
  return copy;
}

char* text_out(const std::string& text);

}  // namespace dunnock::c
