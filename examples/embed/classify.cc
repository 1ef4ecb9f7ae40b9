// Classifies drawn digits with the example model: in this process, and then on a server if one is
// named.
//
//   classify examples/models/digits [HOST:PORT]
#include <predictd/client.h>
#include <predictd/engine.h>

#include <algorithm>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace {

using predictd::DType;
using predictd::Predictor;
using predictd::Tensor;

constexpr int kSide = 8;
constexpr int kClasses = 10;

// clang-format off
constexpr std::string_view kSeven = " ###### " "     ## " "     #  " "  ##### "
                                    "    ##  " "   ##   " "   #    " "  ##    ";
constexpr std::string_view kZero  = "   ##   " "  ####  " "  #  ## " "  #   # "
                                    "  #   # " "  #  ## " "  ####  " "   ##   ";
// clang-format on

absl::StatusOr<Tensor> Images(const std::vector<std::string_view>& drawings) {
  const auto rows = static_cast<int64_t>(drawings.size());
  PD_ASSIGN_OR_RETURN(Tensor images, Tensor::Allocate({DType::kFloat32, {rows, 1, kSide, kSide}}));
  auto pixel = images.mutable_values<float>().begin();
  for (const std::string_view drawing : drawings) {
    for (const char mark : drawing) *pixel++ = mark == '#' ? 1 : 0;
  }
  return images;
}

void PrintClasses(std::string_view title, const Tensor& scores) {
  std::cout << title << ':';
  for (int64_t i = 0; i < scores.shape()[0]; ++i) {
    const std::span<const float> row = scores.values<float>().subspan(i * kClasses, kClasses);
    std::cout << ' ' << std::ranges::max_element(row) - row.begin();
  }
  std::cout << '\n';
}

absl::Status ClassifyHere(const std::string& path) {
  PD_ASSIGN_OR_RETURN(const Tensor one, Images({kSeven}));
  PD_ASSIGN_OR_RETURN(const Tensor two, Images({kZero, kSeven}));

  PD_ASSIGN_OR_RETURN(const auto model, predictd::OpenModel(path));
  PD_ASSIGN_OR_RETURN(
      const Predictor for_one,
      Predictor::Create(model, predictd::cpu::NewDevice(), {.inputs = {{"data", one.type()}}}));
  const std::vector<predictd::NamedShape> shapes = {{"data", two.shape()}};
  PD_ASSIGN_OR_RETURN(const Predictor for_two, for_one.Reshape(shapes));

  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> of_two, for_two.Run(std::vector{two}));
  PrintClasses("reshaped", of_two[0]);
  PD_ASSIGN_OR_RETURN(const std::vector<Tensor> of_one, for_one.Run(std::vector{one}));
  PrintClasses("original", of_one[0]);
  return absl::OkStatus();
}

absl::Status ClassifyOnServer(const std::string& address) {
  PD_ASSIGN_OR_RETURN(const Tensor two, Images({kZero, kSeven}));
  PD_ASSIGN_OR_RETURN(const auto client, predictd::client::Client::Create(address, {.retries = 3}));
  PD_ASSIGN_OR_RETURN(const auto result,
                      client.Infer({.model = "digits", .inputs = {{"data", two}}}));
  PrintClasses("served", result.outputs[0].tensor);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::cerr << "usage: classify MODEL_PATH [HOST:PORT]\n";
    return 2;
  }
  absl::Status status = ClassifyHere(argv[1]);
  if (status.ok() && argc == 3) status = ClassifyOnServer(argv[2]);
  if (!status.ok()) std::cerr << "classify: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
