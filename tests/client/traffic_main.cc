// For tests/deploy/test_replicas.py: one Client, asking the model `net` until standard input ends.
// Exits with 1 at the first failure.
//
//   client_traffic ADDRESSES RETRIES TIMEOUT_SECONDS
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "client/client.h"

namespace predictd {
namespace {

constexpr int kThreads = 4;

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::_Exit(EXIT_FAILURE);
}

void Ask(const std::stop_token& stop, const client::Client& client) {
  absl::StatusOr<Tensor> one = Tensor::Allocate({DType::kFloat32, {1, 1}});
  Check(one.status());
  one->mutable_values<float>()[0] = 1;
  while (!stop.stop_requested()) {
    Check(client.Infer({.model = "net", .inputs = {{"data", *one}}}).status());
  }
}

}  // namespace
}  // namespace predictd

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const auto client = predictd::client::Client::Create(
      argv[1],
      {.timeout = std::chrono::seconds(std::stoi(argv[3])), .retries = std::stoi(argv[2])});
  predictd::Check(client.status());
  std::vector<std::jthread> threads(predictd::kThreads);
  for (std::jthread& thread : threads) thread = std::jthread(predictd::Ask, *client);
  while (std::getchar() != EOF) {
  }
  return 0;
}
