#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "dunnock/error.h"

namespace dunnock::test {

/// Whether `action` throws a one-line Error of this kind whose message holds `text`.
template <class Action>
::testing::AssertionResult throws(const Action& action, ErrorKind kind, std::string_view text) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const bool one_line = message.find('\n') == std::string_view::npos;
    if (error.kind() == kind && one_line && message.find(text) != std::string_view::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "expected kind " << static_cast<int>(kind) << " and one line with \""
                                         << text << "\", got kind " << static_cast<int>(error.kind()) << ": "
                                         << message;
  }
  return ::testing::AssertionFailure() << "expected an error with \"" << text << "\", got none";
}

}  // namespace dunnock::test

/// EXPECT_ERROR(session.prefill(""), invalid_argument, "empty");
#define EXPECT_ERROR(expression, kind, text) \
  EXPECT_TRUE(::dunnock::test::throws([&] { static_cast<void>(expression); }, ::dunnock::ErrorKind::kind, text))
