// The optional files beside a model, which give its input shapes and its labels.
#pragma once

#include "core/frontends/model_files.h"
#include "core/frontends/mxnet/checkpoint.h"

namespace predictd {

// A file that cannot be used becomes one of the program's warnings.
void AddSideFiles(const ModelFiles& files, const mxnet::FileReader& read, Program& program);

}  // namespace predictd
