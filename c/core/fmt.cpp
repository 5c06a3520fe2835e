// What is otherwise in fmt's shared library, for systems that have no static one.

// The header-only mode needs no other file, but makes its functions inline, so that none would be emitted. So their
// header is held back until it can be read without that.
#define FMT_HEADER_ONLY
#define FMT_FORMAT_INL_H_
#include <fmt/format.h>

#undef FMT_FORMAT_INL_H_
#undef FMT_FUNC
#define FMT_FUNC
#include <fmt/format-inl.h>
