#include "core/frontends/truncation.h"

#include "core/frontends/tensorflow/tensorflow.h"

namespace predictd {

bool MayBeTruncatedBefore(const ModelFiles& files, std::string_view tensor) {
  return files.format == ModelFormat::kGraphDef &&
         tensorflow::MayBeTruncatedBefore(files.graph_path, tensor);
}

}  // namespace predictd
