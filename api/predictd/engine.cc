#include "api/predictd/engine.h"

#include <utility>
#include <vector>

#include "core/frontends/locate.h"

namespace predictd {

absl::StatusOr<std::shared_ptr<const Model>> OpenModel(const std::string& path,
                                                       const ModelOptions& options) {
  PD_ASSIGN_OR_RETURN(const std::vector<LocatedModel> models, LocateModels(path));
  if (models.empty()) return absl::NotFoundError(Text(Quoted(path), " holds no model"));
  if (models.size() > 1) {
    return Invalid(Quoted(path), " holds several models, so give the folder or a file of one: ",
                   CommaList(models, [](const LocatedModel& each) { return Quoted(each.name); }));
  }
  PD_ASSIGN_OR_RETURN(const ModelFiles files, models[0].files);
  PD_ASSIGN_OR_RETURN(Program program, LoadProgram(files));
  program.warnings.insert(program.warnings.end(), models[0].warnings.begin(),
                          models[0].warnings.end());
  return std::make_shared<const Model>(std::move(program), options);
}

}  // namespace predictd
