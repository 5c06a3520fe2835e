#include "completion.h"

#include <algorithm>
#include <map>
#include <span>
#include <string_view>

#include "base/utf8.h"
#include "commands.h"
#include "dunnock/hub.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

#include "completion_scripts.inc"

class Candidates {
 public:
  explicit Candidates(std::string typed) : typed_(std::move(typed)) {}

  void add(const std::string& word, const std::string& help = {}) {
    if (word.starts_with(typed_)) lines_ += word + (help.empty() ? "" : "\t") + help + '\n';
  }

  /// `before` is "--flag=" where the value shares a word with its flag.
  void add_values(const Flag& flag, const std::string& before = {}) {
    const std::string& kind = flag.value.empty() ? flag.names : flag.value;
    files_ = flag.takes_path && (kind == "MODEL" || kind == "FILE" || kind == "OUT");
    if (kind == "MODEL") {
      add_models(before);
    } else if (kind.find('|') != std::string::npos) {
      for (const std::string& word : split(kind, '|')) add(before + word);
    }
  }

  std::string text() const { return (files_ ? "files\n" : "words\n") + lines_; }

 private:
  /// A model is offered by its short name where its full one does not fit what is typed.
  void add_models(const std::string& before) {
    std::map<std::string, int> short_names;
    for (const CachedModel& model : list_models()) {
      const std::string name = base::printable(model.name, model.name.size());
      add(before + name);
      if (!(before + name).starts_with(typed_)) ++short_names[name.substr(name.find('/') + 1)];
    }
    for (const auto& [name, owners] : short_names) {
      if (owners == 1) add(before + name);
    }
  }

  std::string typed_;
  std::string lines_;
  bool files_ = false;
};

void complete_command(const Syntax& command, std::span<const std::string> finished, const std::string& typed,
                      Candidates& candidates) {
  std::vector<const Flag*> arguments;
  std::vector<std::pair<std::string, const Flag*>> flags;
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      if (flag.is_argument()) {
        arguments.push_back(&flag);
      } else {
        for (const std::string& name : split(flag.names, ',')) flags.emplace_back(name, &flag);
      }
    }
  }
  const auto flag_with_value = [&](const std::string& name) -> const Flag* {
    const auto found = std::ranges::find(flags, name, [](const auto& entry) { return entry.first; });
    return found == flags.end() || found->second->value.empty() ? nullptr : found->second;
  };

  const Flag* waiting = nullptr;
  std::size_t position = 0;
  bool flags_ended = false;
  for (const std::string& word : finished) {
    if (waiting != nullptr) {
      waiting = nullptr;
    } else if (flags_ended || word == "-" || !word.starts_with('-')) {
      ++position;
    } else {
      flags_ended = word == "--";
      waiting = flag_with_value(word);
    }
  }

  if (waiting != nullptr) {
    candidates.add_values(*waiting);
  } else if (position < arguments.size() && (flags_ended || !typed.starts_with('-'))) {
    candidates.add_values(*arguments[position]);
  } else if (const std::size_t equals = typed.find('='); equals != std::string::npos) {
    const Flag* flag = flag_with_value(typed.substr(0, equals));
    if (flag != nullptr) candidates.add_values(*flag, typed.substr(0, equals + 1));
  } else if (!flags_ended) {
    for (const auto& [name, flag] : flags) candidates.add(name, flag->help);
    candidates.add("--help", "Print the help");
  }
}

}  // namespace

std::string complete(const std::vector<Syntax>& commands, const std::vector<std::string>& words) {
  const std::string typed = words.empty() ? "" : words.back();
  Candidates candidates(typed);
  const bool first = words.size() <= 1;
  if (first && typed.starts_with('-')) {
    candidates.add("--help", "List the commands");
    candidates.add("--version", "Print the version");
  }
  for (const Syntax& command : commands) {
    if (first || (words.size() == 2 && words[0] == "help")) {
      candidates.add(command.command, command.summary);
    } else if (command.command == words[0]) {
      complete_command(command, std::span(words).subspan(1, words.size() - 2), typed, candidates);
    }
  }
  return candidates.text();
}

void execute(const CompletionCommand& command) {
  if (command.shell == Shell::bash) print(bash_script);
  if (command.shell == Shell::zsh) print(zsh_script);
  if (command.shell == Shell::fish) print(fish_script);
}

}  // namespace dunnock::cli
