// What a TensorArray and a TensorList have in common: numbered tensors, some of them unwritten.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/flow/datum.h"
#include "core/frontends/tensorflow/graph_def.h"
#include "core/frontends/tensorflow/tensorflow.h"

namespace predictd::tensorflow {

// All that either says, or an error if they disagree.
absl::StatusOr<PartialShape> MergeShapes(const PartialShape& a, const PartialShape& b);

// The entries of axis 0, of which there must be `count` if that is given.
absl::StatusOr<std::vector<Tensor>> Unstack(const flow::HostCall& call, const Tensor& tensor,
                                            std::optional<size_t> count = std::nullopt);
// Cuts axis 0 into pieces of these lengths.
absl::StatusOr<std::vector<Tensor>> SplitRows(const flow::HostCall& call, const Tensor& tensor,
                                              const Shape& lengths);

// A copy shares the tree that holds the tensors, and a change copies only the path to its entry. So
// a loop that fills a list takes linear time, even if it keeps reading the list's older versions.
class Entries {
 public:
  Entries(DType dtype, PartialShape shape) : dtype_(dtype), shape_(std::move(shape)) {}

  // Of an entry, as declared.
  const PartialShape& shape() const { return shape_; }
  // Of the entry that was written last.
  const PartialShape& written_shape() const { return written_shape_; }
  int64_t size() const { return size_; }
  // To TF.js the entries end after the highest that has been written.
  int64_t Length(ListRules rules) const { return rules == ListRules::kTfjs ? extent_ : size_; }
  size_t bytes() const;

  absl::Status Resize(const flow::HostCall& call, int64_t size);

  absl::Status CheckIndex(int64_t index) const;
  // Null if it is unwritten. `index` must be in range.
  const Tensor* Find(int64_t index) const;
  // Checks the index, and the tensor's type.
  absl::Status Put(const flow::HostCall& call, int64_t index, Tensor tensor);
  void Erase(int64_t index) { Replace(index, std::nullopt); }

  // In the next three, an unwritten entry is zeros if `shape()` and `hint` together tell its shape.
  absl::StatusOr<Tensor> Read(const flow::HostCall& call, int64_t index,
                              const PartialShape& hint) const;
  // `indices` come from `IndicesToGather`.
  absl::StatusOr<Tensor> Gather(const flow::HostCall& call, const Shape& indices,
                                const PartialShape& hint, ListRules rules) const;
  // Joins them along their axis 0, and also gives the int64 length of each. `lengths` may tell
  // those of unwritten ones.
  absl::StatusOr<std::vector<flow::Datum>> Concat(const flow::HostCall& call,
                                                  const PartialShape& hint, const Shape& lengths,
                                                  ListRules rules) const;

  // Those of `indices` that a gather uses under these rules, all of them checked.
  absl::StatusOr<Shape> IndicesToGather(Shape indices, ListRules rules) const;

 private:
  struct Branch;

  void Replace(int64_t index, std::optional<Tensor> tensor);

  DType dtype_;
  PartialShape shape_;
  PartialShape written_shape_;
  int64_t size_ = 0;
  int64_t extent_ = 0;
  size_t tensor_bytes_ = 0;
  std::shared_ptr<Branch> root_;
};

}  // namespace predictd::tensorflow
