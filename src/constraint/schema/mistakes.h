#pragma once

#include "base/json.h"
#include "constraint/limits.h"

// The standard ignores what it does not know, so a slip of the pen lets through what the author meant to forbid. These
// checks tell such slips from the notes that tools and vendors leave in schemas.

namespace dunnock::constraint {

/// The schema within a request's format or a function's definition, or else `document` itself.
base::Json unwrapped(base::Json document);

/// Throws if `root` has no keyword, and is some other kind of document.
void check_is_schema(const base::Json& root);

/// Throws if a member of the object `schema` has no effect, but looks as if it was meant to restrict values.
void check_members(const base::Json& schema, Budget& budget);

}  // namespace dunnock::constraint
