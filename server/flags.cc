#include "server/flags.h"

#include <filesystem>
#include <string_view>

#include "server/flag_set.h"

namespace predictd::server {

std::variant<Flags, Exit> ParseFlags(int argc, const char* const* argv) {
  // A manifest for Triton's image has the program's name among the arguments.
  if (std::error_code ignored; argc > 2 && std::string_view(argv[1]) == "tritonserver" &&
                               !std::filesystem::exists(argv[1], ignored)) {
    --argc;
    ++argv;
  }
  Flags flags;
  FlagSet set("predictd", PREDICTD_VERSION,
              "Serves MXNet, ONNX and TensorFlow models over the Open Inference Protocol.");
  DeclareFlags(set, flags.repository);
  DeclareFlags(set, flags.protocol);
  DeclareFlags(set, flags.scheduler);
  if (const std::optional<int> code = set.Parse(argc, argv)) return Exit{*code};
  return flags;
}

}  // namespace predictd::server
