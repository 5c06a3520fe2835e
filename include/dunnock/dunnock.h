#pragma once

// The whole interface. model.h and session.h are the place to start. Aids for tests are apart, in testing.h.

#include "dunnock/chat.h"
#include "dunnock/constraint.h"
#include "dunnock/constraints.h"
#include "dunnock/conversation.h"
#include "dunnock/convert.h"
#include "dunnock/error.h"
#include "dunnock/executor.h"
#include "dunnock/hub.h"
#include "dunnock/limits.h"
#include "dunnock/logits.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/sampler.h"
#include "dunnock/sampling.h"
#include "dunnock/scheduler.h"
#include "dunnock/session.h"
#include "dunnock/stream.h"
#include "dunnock/token.h"
#include "dunnock/tokenizer.h"
