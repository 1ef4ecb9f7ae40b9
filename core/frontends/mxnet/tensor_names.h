// MXNet's names for a network's tensors, such as "fc1_output".
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/frontends/mxnet/network.h"

namespace predictd::mxnet {

// For each tensor, the name that MXNet gives it. They need not be unique.
std::vector<std::string> MxnetNames(const Network& network);

// Where tensors share a name, the first head keeps it, or else the first tensor. The others get
// "_2", "_3" and so on appended.
class TensorNames {
 public:
  explicit TensorNames(const Network& network);

  // One for each head, all different.
  const std::vector<std::string>& head_names() const { return head_names_; }

  // A name for each of the `count` tensors that `Find` takes. A head's is among `head_names`.
  std::vector<std::string> All(TensorId count) const;

  // The error for an unknown name suggests near ones.
  absl::StatusOr<TensorId> Find(const std::string& name) const;

 private:
  std::vector<std::string> head_names_;
  absl::flat_hash_map<std::string, TensorId> ids_;
};

}  // namespace predictd::mxnet
