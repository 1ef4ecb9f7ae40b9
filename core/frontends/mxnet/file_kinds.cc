#include "core/frontends/mxnet/file_kinds.h"

#include "core/base/lookalikes.h"

namespace predictd::mxnet {
namespace {

struct FileKind {
  std::string_view start;
  std::string_view explanation;
};

constexpr FileKind kFileKinds[] = {
    {"DJL@",
     "this is Deep Java Library's own parameter format; use the files that MXNet saved or "
     "exported"},
    {"\x1f\x8b", "this is a gzip archive; unpack it first"},
    {"\x89HDF",
     "this is an HDF5 file, as Keras writes; use the files that MXNet saved or exported"},
    {"\x80\x02\x8a\x0a", "this is a PyTorch file; use the files that MXNet saved or exported"},
};

}  // namespace

absl::Status RefuseForeignFile(std::string_view bytes) {
  for (const FileKind& kind : kFileKinds) {
    if (bytes.starts_with(kind.start)) return Invalid(kind.explanation);
  }
  return RefuseLookalikes(bytes);
}

}  // namespace predictd::mxnet
