#pragma once

#include <cstddef>
#include <string_view>
#include <system_error>

// The process's standard streams. Only the command line uses them.
namespace dunnock::base {

enum class Stream { input, output, error };  // The values are the descriptors.

/// Keeps a file that is opened later from taking the place of a closed stream, and so getting its text.
/// On Windows it also makes them binary, and lets the console obey escape sequences.
void reserve_standard_streams();

bool is_terminal(Stream stream);
bool input_is_file();
/// A socket counts, since that is what Node.js gives a child for a pipe.
bool input_is_pipe();

/// The next byte of standard input, through the C library's buffer, or EOF.
int read_input_byte();

/// The columns of the terminal on stderr, or 80.
std::size_t terminal_width();

/// Writes at once, with no buffer.
std::error_code write_to(Stream stream, std::string_view text);

/// Makes the C library read characters as UTF-8: in the user's locale if that does, and otherwise in a common one.
void use_utf8_locale();

}  // namespace dunnock::base
