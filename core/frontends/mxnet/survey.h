// Describes a row of the table for the operator reference, by watching its function at work.
// So a function should read all its attributes, and give its input count, even when it fails.
#pragma once

#include "core/frontends/mxnet/operator.h"

namespace predictd::mxnet {

// An attribute that is read only for some values of the others is listed too. It is required only
// if it is required whatever they are.
OperatorEntry Survey(const Operator& op);

}  // namespace predictd::mxnet
