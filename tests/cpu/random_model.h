#pragma once

#include "support/random_model.h"
