#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Each file in targets/ defines `seeds` and `run`, and becomes the program NAME_fuzz.
namespace dunnock::fuzz {

/// Inputs to start from. `run` must accept each of them.
std::vector<std::string> seeds();

/// Reads one input, and uses the result as the product would. Throwing an Error refuses the input. Any other exception
/// is a fault.
void run(std::string_view input);

/// Reports a fault unless the condition holds.
void require(bool condition, std::string_view what);

/// A folder that lasts as long as the process.
const std::filesystem::path& scratch_folder();

/// Writes a file in that folder, and returns its path.
std::filesystem::path scratch_file(std::string_view name, std::string_view content);

}  // namespace dunnock::fuzz
