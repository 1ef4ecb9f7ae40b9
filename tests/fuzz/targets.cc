#include "tests/fuzz/targets.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "absl/strings/match.h"

namespace predictd::fuzz {

std::span<const Target> Targets() {
  static constexpr Target kTargets[] = {
      {"params", Syntax::kBinary, ReadParams},
      {"numpy", Syntax::kBinary, ReadNumpy},
      {"archive", Syntax::kBinary, LoadArchive},
      {"symbol", Syntax::kTextAndBinary, RunSymbol, /*is_model=*/true},
      {"onnx", Syntax::kProtobuf, RunOnnx, /*is_model=*/true},
      {"graphdef", Syntax::kProtobuf, RunGraphDef, /*is_model=*/true},
      {"tfjs", Syntax::kTextAndBinary, RunTfjs, /*is_model=*/true},
      {"config", Syntax::kText, ServeWithConfig},
      {"rest", Syntax::kText, CallRest},
      {"grpc", Syntax::kProtobuf, CallGrpc},
  };
  return kTargets;
}

const Target* FindTarget(std::string_view name) {
  const auto found = std::ranges::find(Targets(), name, &Target::name);
  return found == Targets().end() ? nullptr : &*found;
}

void Require(bool holds, std::string_view promise) {
  if (holds) return;
  std::cerr << "SUMMARY: broken promise: " << Printable(promise) << '\n';
  std::abort();
}

absl::Status Checked(absl::Status status) {
  if (status.ok()) return status;
  Require(!absl::IsInternal(status) && !absl::IsUnknown(status),
          Text("bad input is never an internal error: ", status.message()));
  Require(!status.message().empty(), "a refusal says why");
  // That is what becomes of the exception for a negative count.
  Require(!absl::EndsWith(status.message(), "out of memory"),
          "a size is checked before it is allocated");
  return status;
}

std::pair<std::string_view, std::string_view> Cut(std::string_view input,
                                                  std::string_view separator) {
  const size_t at = input.find(separator);
  if (at == std::string_view::npos) return {input, {}};
  return {input.substr(0, at), input.substr(at + separator.size())};
}

}  // namespace predictd::fuzz
