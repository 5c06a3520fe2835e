#include "boundary.h"

#include <cstdlib>
#include <cstring>
#include <new>

#include "base/utf8.h"
#include "handles.h"

namespace dunnock::c {
namespace {

/// Given when there is no memory to make an error in. It is never freed.
dunnock_error no_memory = {DUNNOCK_ERROR_OUT_OF_MEMORY, "out of memory"};

dunnock_error_kind code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
      return DUNNOCK_ERROR_INVALID_ARGUMENT;
    case ErrorKind::context_overflow:
      return DUNNOCK_ERROR_CONTEXT_OVERFLOW;
    case ErrorKind::not_found:
      return DUNNOCK_ERROR_NOT_FOUND;
    case ErrorKind::bad_file:
      return DUNNOCK_ERROR_BAD_FILE;
    case ErrorKind::unsupported:
      return DUNNOCK_ERROR_UNSUPPORTED;
    case ErrorKind::io:
      return DUNNOCK_ERROR_IO;
    case ErrorKind::out_of_memory:
      return DUNNOCK_ERROR_OUT_OF_MEMORY;
    case ErrorKind::bad_output:
      return DUNNOCK_ERROR_BAD_OUTPUT;
    case ErrorKind::cancelled:
      return DUNNOCK_ERROR_CANCELLED;
  }
  return DUNNOCK_ERROR_INTERNAL;
}

dunnock_error* make_error(dunnock_error_kind kind, const char* message) noexcept {
  try {
    return new dunnock_error{kind, base::printable(message, std::string::npos)};
  } catch (const std::bad_alloc&) {
    return &no_memory;
  }
}

}  // namespace

dunnock_error* current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_error(code_of(error.kind()), error.what());
  } catch (const Busy& error) {
    return make_error(DUNNOCK_ERROR_BUSY, error.what());
  } catch (const std::bad_alloc&) {
    return &no_memory;
  } catch (const std::filesystem::filesystem_error& error) {
    return make_error(DUNNOCK_ERROR_IO, error.what());
  } catch (const std::exception& error) {
    return make_error(DUNNOCK_ERROR_INTERNAL, error.what());
  } catch (...) {
    return make_error(DUNNOCK_ERROR_INTERNAL, "an unknown exception");
  }
}

std::string text_in(const char* text, std::string_view name) {
  std::string copy = &required(text, name);
  if (const std::size_t valid = base::valid_utf8_prefix(copy); valid < copy.size()) {
    fail(ErrorKind::invalid_argument, "the argument '{}' is not valid UTF-8 at byte {}", name, valid);
  }
  return copy;
}

std::vector<std::string> texts_in(const char* const* texts, std::size_t count, std::string_view name) {
  std::vector<std::string> copies;
  for (const char* text : array_in(texts, count, name)) {
    copies.push_back(text_in(text, fmt::format("{}[{}]", name, copies.size())));
  }
  return copies;
}

std::string name_in(const char* name, std::string_view argument) {
  if constexpr (sizeof(std::filesystem::path::value_type) > 1) return text_in(name, argument);
  return &required(name, argument);
}

std::filesystem::path to_path(std::string_view utf8) { return std::u8string(utf8.begin(), utf8.end()); }

void* allocate(std::size_t bytes) {
  void* memory = std::malloc(std::max<std::size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

char* text_out(const std::string& text) {
  return static_cast<char*>(std::memcpy(allocate(text.size() + 1), text.c_str(), text.size() + 1));
}

}  // namespace dunnock::c

const char* dunnock_version() { return DUNNOCK_VERSION; }

void dunnock_free(void* memory) { std::free(memory); }

dunnock_error_kind dunnock_error_code(const dunnock_error* error) {
  return error != nullptr ? error->kind : DUNNOCK_OK;
}

const char* dunnock_error_message(const dunnock_error* error) { return error != nullptr ? error->message.c_str() : ""; }

void dunnock_error_free(dunnock_error* error) {
  if (error != &dunnock::c::no_memory) delete error;
}
