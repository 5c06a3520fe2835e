#pragma once

#include <stdexcept>
#include <string>

namespace dunnock {

enum class ErrorKind {
  invalid_argument,  ///< The caller asked for something that makes no sense.
  context_overflow,  ///< The tokens do not fit the context limit.
  not_found,         ///< No such file, folder or repository.
  bad_file,          ///< A file is damaged, or is not what it should be.
  unsupported,       ///< Valid input that needs a feature which dunnock lacks.
  io,                ///< Reading, writing or downloading failed.
  out_of_memory,     ///< A memory budget is spent.
  bad_output,        ///< A model, executor, sampler or constraint gave something unusable.
  cancelled,         ///< The caller cancelled work that has no partial result.
};

/// What the library throws. `what()` is one line that names the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace dunnock
