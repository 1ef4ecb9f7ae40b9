#include "core/frontends/locate.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/targets.h"

namespace predictd::fuzz {

absl::Status LoadArchive(std::string_view file) {
  const auto models = LocateModels(WriteScratch("model.tar.gz", file));
  PD_RETURN_IF_ERROR(Checked(models.status()));
  Require(models->size() == 1, "one file is one model");
  const absl::StatusOr<ModelFiles>& files = models->front().files;
  PD_RETURN_IF_ERROR(Checked(files.status()));
  return Checked(LoadProgram(*files).status());
}

}  // namespace predictd::fuzz
