#include "base/os/windows/system.h"
// It needs windows.h.
#include <winioctl.h>

#include <optional>

#include "base/any_file.h"
#include "base/os/atomic_file.h"
#include "base/os/cores.h"
#include "base/os/environment.h"
#include "base/os/file_calls.h"
#include "base/os/input_file.h"
#include "base/os/memory.h"
#include "base/text_file.h"
#include "support/errors.h"

namespace dunnock::base {
namespace {

TEST(Windows, AKillLosesNothingAndLeavesNothing) {
  // The process that dies runs this test from its start, and must write to the same file.
  const auto write_and_die = [] {
    AtomicFile file(environment_variable("DUNNOCK_TEST_FILE"), any_file);
    file.write(std::string(100'000, 'x'));
    TerminateProcess(GetCurrentProcess(), 9);
  };
  std::optional<test::TempDir> folder;
  if (environment_variable("DUNNOCK_TEST_FILE").empty()) {
    SetEnvironmentVariableW(L"DUNNOCK_TEST_FILE", folder.emplace().write("saved", "old").c_str());
  }
  EXPECT_EXIT(write_and_die(), testing::ExitedWithCode(9), "");
  EXPECT_EQ(read_file(*folder / "saved"), "old");
  EXPECT_EQ(entries(*folder), 1);
  SetEnvironmentVariableW(L"DUNNOCK_TEST_FILE", nullptr);
}

TEST(Windows, AFileThatIsOpenIsKept) {
  const test::TempDir folder;
  const InputFile in_use(folder.write("saved", "old"));
  EXPECT_ERROR(write_file_atomically(folder / "saved", any_file, "new"), io, "saved: a program has it open");
  EXPECT_EQ(read_file(folder / "saved"), "old");
  EXPECT_EQ(entries(folder), 1);
}

TEST(Windows, ReadsPastFourGigabytes) {
  const test::TempDir folder;
  constexpr std::uint64_t size = std::uint64_t{1} << 32;
  const File file = File::for_appending(folder.write("large", "start"));
  DWORD ignored = 0;
  DeviceIoControl(handle_of(file.descriptor()), FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &ignored, nullptr);
  resize(file, size);
  file.write("end");
  std::string text(10, '\0');
  text.resize(read_at(file, size, std::as_writable_bytes(std::span(text))));
  EXPECT_EQ(text, "end");
  EXPECT_EQ(file.size(), size + 3);
}

TEST(Windows, ADeviceIsNoPlaceToSave) {
  EXPECT_ERROR(check_writable("NUL", any_file), io, "not a regular file");
  EXPECT_ERROR(check_writable("what?", any_file), io, "a character that Windows forbids");
}

TEST(Windows, AModelCannotNameADriveAStreamOrADevice) {
  for (const char* name :
       {"C:", "C:x", "x:stream", "..", ".. ", "x.", "NUL", "con.json", "Aux .txt", "COM1", "lpt².x"}) {
    EXPECT_FALSE(is_ordinary_name(name)) << name;
  }
  for (const char* name : {"config.json", "common.json", "null", "com", ".gitattributes", "é 語.gguf"}) {
    EXPECT_TRUE(is_ordinary_name(name)) << name;
  }
}

TEST(Windows, VariablesComeAsUtf8) {
  SetEnvironmentVariableW(L"DUNNOCK_TEST_TEXT", L"é語😀");
  EXPECT_EQ(environment_variable("DUNNOCK_TEST_TEXT"), "é語😀");
  EXPECT_EQ(environment_variable("DUNNOCK_TEST_ABSENT"), "");
}

TEST(Windows, KnowsTheMachine) {
  EXPECT_GT(peak_resident_memory(), 1'000'000U);
  EXPECT_GT(free_memory(), 0U);
  EXPECT_LE(free_memory(), available_memory());

  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  SetProcessAffinityMask(GetCurrentProcess(), allowed & ~(allowed - 1));
  EXPECT_EQ(usable_cores(), 1U);
  SetProcessAffinityMask(GetCurrentProcess(), allowed);
}

}  // namespace
}  // namespace dunnock::base
