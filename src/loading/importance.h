#pragma once

#include <cstddef>
#include <string>

#include "loading/model_source.h"
#include "loading/recipe.h"

namespace dunnock::loading {

/// The recipe of a type, in which each column's error is weighed by the mean square of its input. That is measured by
/// running `text` through the model. Without a text, it is guessed from the norm before each matrix.
Recipe weighed_recipe(const ModelSource& source, WeightType type, const std::string& text, std::size_t threads,
                      const Progress& progress = {});

/// Throws if there is a text and the type has no use for it.
void check_importance(WeightType type, const std::string& text);

}  // namespace dunnock::loading
