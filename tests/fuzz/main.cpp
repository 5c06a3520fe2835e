// NAME_fuzz is libFuzzer's program where the build has it. Elsewhere it runs the seeds, or the files that it is given.

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "dunnock/error.h"
#include "fuzz/fuzz.h"
#include "support/files.h"

namespace dunnock::fuzz {
namespace {

const test::TempDir& scratch() {
  static const test::TempDir folder;
  return folder;
}

void try_input(std::string_view input) {
  try {
    run(input);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(!message.empty() && message.find('\n') == std::string_view::npos, "an error is not one line of text");
  }
}

}  // namespace

void require(bool condition, std::string_view what) {
  if (condition) return;
  std::fprintf(stderr, "fault: %.*s\n", static_cast<int>(what.size()), what.data());
  std::abort();
}

const std::filesystem::path& scratch_folder() { return scratch().path(); }

std::filesystem::path scratch_file(std::string_view name, std::string_view content) {
  return scratch().write(name, content);
}

}  // namespace dunnock::fuzz

using namespace dunnock;

#ifdef DUNNOCK_LIBFUZZER

/// Adds the seeds to the folder that DUNNOCK_FUZZ_CORPUS names.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  if (const char* corpus = std::getenv("DUNNOCK_FUZZ_CORPUS")) {
    int index = 0;
    for (const std::string& seed : fuzz::seeds()) {
      std::ofstream(std::filesystem::path(corpus) / ("seed-" + std::to_string(index++)), std::ios::binary) << seed;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}

#else

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) {
    std::ifstream file(arguments[i], std::ios::binary);
    fuzz::require(file.is_open(), "cannot open an input");
    fuzz::try_input(std::string(std::istreambuf_iterator<char>(file), {}));
  }
  if (count > 1) return 0;
  const std::vector<std::string> seeds = fuzz::seeds();
  fuzz::require(!seeds.empty(), "there are no seeds");
  for (const std::string& seed : seeds) fuzz::run(seed);
}

#endif
