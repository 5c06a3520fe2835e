#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/any_file.h"
#include "base/os/atomic_file.h"
#include "base/os/input_file.h"
#include "base/text_file.h"
#include "support/errors.h"

namespace dunnock::base {
namespace {

namespace fs = std::filesystem;

TEST(TextFile, StopsReadingAnEndlessDevice) {
  EXPECT_ERROR(read_file("/dev/zero", 100'000), bad_file, "limit of 100000 bytes");
}

TEST(TextFile, NamesAFileWithoutItsControlCharacters) {
  const test::TempDir folder;
  EXPECT_ERROR(read_file(folder / "a\nb\x1B[2J\xC2\x9B"), not_found, R"(a\nb\x1b[2J\x9b: no such file)");
}

TEST(AtomicFile, KeepsAFilePrivate) {
  const test::TempDir folder;
  const fs::path path = folder.write("saved", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  write_file_atomically(path, any_file, "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(TextFile, ReadsANamedPipe) {
  const test::TempDir folder;
  const fs::path path = folder / "pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_ERROR(InputFile(path), bad_file, "not a regular file");
  const std::string text(200'000, 'x');
  std::thread writer([&] { std::ofstream(path) << text << "\r\n"; });
  EXPECT_EQ(read_text_file(path), text + '\n');
  writer.join();
}

TEST(TextFile, ReadsStandardInputThatIsANonBlockingSocket) {
  const int usual = dup(STDIN_FILENO);
  for (const char* name : {"-", "/dev/stdin"}) {
    int ends[2] = {};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);
    std::thread writer([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      EXPECT_EQ(write(ends[1], "late", 4), 4);
      close(ends[1]);
    });
    EXPECT_NO_THROW(EXPECT_EQ(read_text_file(name), "late"));
    writer.join();
  }
  dup2(usual, STDIN_FILENO);
  close(usual);
}

TEST(AtomicFile, WritesThroughALink) {
  const test::TempDir folder;
  const fs::path target = folder.write("saved", "old");
  fs::create_symlink("saved", folder / "link");
  write_file_atomically(folder / "link", any_file, "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(target), "new");
}

TEST(AtomicFile, MakesTheFileThatLinksLeadTo) {
  const test::TempDir folder;
  fs::create_directory(folder / "disk");
  fs::create_symlink("disk/link", folder / "link");
  fs::create_symlink("saved", folder / "disk/link");
  write_file_atomically(folder / "link", any_file, "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(folder / "disk/saved"), "new");
}

TEST(AtomicFile, RefusesALinkThatLeadsToNoName) {
  const test::TempDir folder;
  fs::create_symlink("loop", folder / "loop");
  EXPECT_ERROR(AtomicFile(folder / "loop", any_file), io, "cannot write");
  const int descriptor = open(folder.write("gone", "").c_str(), O_WRONLY);
  fs::remove(folder / "gone");
  EXPECT_ERROR(AtomicFile("/dev/fd/" + std::to_string(descriptor), any_file), io, "cannot write");
  close(descriptor);
  EXPECT_EQ(entries(folder), 1);
}

TEST(AtomicFile, AKillLosesNothingAndItsPartGoesInADay) {
  const test::TempDir folder;
  const fs::path path = folder.write("saved", "old");
  if (fork() == 0) {
    AtomicFile file(path, any_file);
    file.write(std::string(100'000, 'x'));
    raise(SIGKILL);
  }
  int status = 0;
  wait(&status);
  ASSERT_TRUE(WIFSIGNALED(status));
  EXPECT_EQ(read_file(path), "old");

  folder.write(".dunnock-0123456789abcdef.part", "as on NFS");
  folder.write("film.part", "");
  for (const auto& entry : fs::directory_iterator(folder.path())) {
    fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(25));
  }
  const fs::path in_use = folder.write(".dunnock-fedcba9876543210.part", "");
  remove_abandoned_parts(folder.path());
  EXPECT_TRUE(fs::exists(in_use));
  EXPECT_EQ(entries(folder), 3);
}

TEST(AtomicFile, AFullDiskLosesNothing) {
  const test::TempDir folder;
  const fs::path path = folder.write("saved", "old");
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto failed =
      test::throws([&] { write_file_atomically(path, any_file, std::string(2000, 'x')); }, ErrorKind::io, "saved");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(failed);
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(entries(folder), 1);
}

}  // namespace
}  // namespace dunnock::base
