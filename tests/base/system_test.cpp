// What each system's sources in src/base/os must agree on.

#include <future>
#include <thread>

#include "base/os/append_file.h"
#include "base/os/calendar.h"
#include "base/os/file_calls.h"
#include "base/text_file.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock::base {
namespace {

TEST(System, FormatsTheDatesOfChatTemplates) {
  std::tm day = {};
  day.tm_year = 126;
  day.tm_mon = 4;
  day.tm_mday = 1;
  day.tm_wday = 5;
  EXPECT_EQ(format_time("%d %b %Y, %A %B %-d, %F %H:%M %-H", day), "01 May 2026, Friday May 1, 2026-05-01 00:00 0");
  EXPECT_EQ(format_time("%Y年%-m月 100%% %Q", day), "2026年5月 100% %Q");
  EXPECT_EQ(format_time(std::string(1020, 'x') + "%Y", day), "");
}

TEST(System, ALockKeepsOthersOutWhileItLives) {
  const test::TempDir folder;
  auto lock = try_lock(folder / "lock");
  EXPECT_TRUE(lock);
  EXPECT_FALSE(try_lock(folder / "lock"));
  lock.reset();
  EXPECT_TRUE(try_lock(folder / "lock"));
}

TEST(System, AFileThatGrowsCanBeReadAndKeepsEveryByte) {
  const test::TempDir folder;
  const AppendFile file(folder.write("語 😀", "a\nlost"));
  file.cut(2);
  file.append("b\r\n\x1A\n");
  EXPECT_EQ(read_file(folder / "語 😀"), "a\nb\r\n\x1A\n");
  EXPECT_ERROR(AppendFile(folder / "語 😀"), io, "語 😀 is being written by another run");
}

TEST(System, AThreadsVariablesLastUntilTheirDestructorsRun) {
  std::promise<std::string> last_words;
  struct Speaker {
    std::promise<std::string>* listener;
    std::string words = "goodbye";
    ~Speaker() { listener->set_value(words); }
  };
  std::thread([&] { thread_local const Speaker speaker = {&last_words}; }).join();
  EXPECT_EQ(last_words.get_future().get(), "goodbye");
}

}  // namespace
}  // namespace dunnock::base
