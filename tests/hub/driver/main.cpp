// For tests/python/test_hub.py: the ways to call `pull` that `dunnock pull` does not use.
//
//     hub_driver load MODEL         as when a model is loaded
//     hub_driver tokenizer MODEL    the tokenizer's files only
//     hub_driver cancel MODEL       gives up in the middle of a file

#include <cstdio>

#include "dunnock/error.h"
#include "dunnock/hub.h"

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  const std::string_view mode = arguments[1];
  const auto on_progress = [&](const dunnock::PullProgress& progress) {
    return mode != "cancel" || progress.bytes == 0 || progress.bytes + 1 >= progress.total;
  };
  std::puts(dunnock::pull(arguments[2], {.tokenizer_only = mode == "tokenizer", .on_progress = on_progress})
                .string()
                .c_str());
} catch (const dunnock::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
