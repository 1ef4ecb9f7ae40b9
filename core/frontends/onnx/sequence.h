// ONNX's sequence of tensors.
#pragma once

#include <memory>
#include <vector>

#include "core/flow/datum.h"

namespace predictd::onnx {

using Data = absl::StatusOr<std::vector<flow::Datum>>;

class Sequence final : public flow::Object {
 public:
  // Input `slot` of the call. The second is the caller's to change.
  static absl::StatusOr<std::shared_ptr<Sequence>> Read(const flow::HostCall& call, int slot);
  static absl::StatusOr<std::shared_ptr<Sequence>> Own(const flow::HostCall& call, int slot);

  std::string kind() const override { return "a sequence"; }
  size_t bytes() const override { return bytes_; }

  const std::vector<Tensor>& tensors() const { return tensors_; }
  int64_t size() const { return std::ssize(tensors_); }

  // `position` may be `size()`. All tensors must have one dtype.
  absl::Status Insert(int64_t position, Tensor tensor);
  void Erase(int64_t position);

 private:
  std::vector<Tensor> tensors_;
  size_t bytes_ = 0;
};

// Host steps, with the inputs of SequenceConstruct, SequenceInsert and SequenceAt.
Data ConstructSequence(const flow::HostCall& call);
Data InsertIntoSequence(const flow::HostCall& call);
Data TensorOfSequence(const flow::HostCall& call);

// The results of a host step that has one.
inline Data Only(flow::Datum result) {
  std::vector<flow::Datum> results;
  results.push_back(std::move(result));
  return results;
}

}  // namespace predictd::onnx
