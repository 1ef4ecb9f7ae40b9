// predictctl's `describe` and `plot`, on a model's files or on a served model.
#pragma once

#include "client/ctl/commands.h"

namespace predictd::ctl {

// For wrong usage.
absl::Status CheckPlotOptions(const Options& options);

absl::Status DescribeCommand(const Options& options);
absl::Status PlotCommand(const Options& options);

}  // namespace predictd::ctl
