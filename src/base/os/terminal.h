#pragma once

namespace dunnock::base {

bool input_is_file();
/// A socket counts, since that is what Node.js gives a child for a pipe.
bool input_is_pipe();

}  // namespace dunnock::base
