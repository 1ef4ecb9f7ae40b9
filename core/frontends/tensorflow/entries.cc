#include "core/frontends/tensorflow/entries.h"

#include <algorithm>
#include <limits>

#include "core/tensor/views.h"

namespace predictd::tensorflow {
namespace {

constexpr int kDigitBits = 4;
constexpr int kTopShift = 32 - kDigitBits;  // Indices are int32.
// About what an entry takes in the tree. It is charged whether or not the entry is written.
constexpr size_t kEntryBytes = 192;

size_t Digit(int64_t index, int shift) { return (index >> shift) % (1 << kDigitBits); }

std::string Spelled(const PartialShape& shape) { return shape ? ToString(*shape) : "unknown"; }

absl::Status OutOfRange(int64_t index, int64_t length) {
  return Invalid("index ", index, " is out of range for ", length, " entries");
}

absl::Status Unwritten(int64_t index, const PartialShape& shape) {
  return Invalid("entry ", index, " was never written, and zeros cannot stand for it, as the ",
                 "shape of an entry is ", Spelled(shape));
}

}  // namespace

absl::StatusOr<PartialShape> MergeShapes(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return a ? a : b;
  const auto agree = [](int64_t x, int64_t y) { return x < 0 || y < 0 || x == y; };
  if (!std::ranges::equal(*a, *b, agree)) {
    return Invalid("expected entries of shape ", *a, ", found ", *b);
  }
  Shape merged = *a;
  for (int axis = 0; axis < merged.rank(); ++axis)
    merged[axis] = std::max(merged[axis], (*b)[axis]);
  return merged;
}

absl::StatusOr<std::vector<Tensor>> Unstack(const flow::HostCall& call, const Tensor& tensor,
                                            std::optional<size_t> count) {
  if (tensor.shape().empty()) return Invalid("expected a tensor with rows, found a scalar");
  const int64_t rows = tensor.shape()[0];
  if (count && *count != rows) {
    return Invalid("expected a row for each of ", *count, " indices, found ", tensor.type());
  }
  PD_RETURN_IF_ERROR(call.CheckRoom(static_cast<double>(rows) * kEntryBytes));
  std::vector<Tensor> entries;
  entries.reserve(rows);
  for (int64_t row = 0; row < rows; ++row) entries.push_back(EntryOf(tensor, row));
  return entries;
}

absl::StatusOr<std::vector<Tensor>> SplitRows(const flow::HostCall& call, const Tensor& tensor,
                                              const Shape& lengths) {
  if (tensor.shape().empty()) return Invalid("expected a tensor with rows, found a scalar");
  PD_RETURN_IF_ERROR(call.CheckRoom(static_cast<double>(lengths.size()) * kEntryBytes));
  std::vector<Tensor> pieces;
  int64_t first = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > tensor.shape()[0] - first) break;
    pieces.push_back(tensor.Rows(first, length));
    first += length;
  }
  if (pieces.size() == lengths.size() && first == tensor.shape()[0]) return pieces;
  return Invalid("expected lengths of 0 or more that add up to the rows of ", tensor.type());
}

// A leaf has a tensor, and any other branch a child for each digit of an index.
struct Entries::Branch {
  std::vector<std::shared_ptr<Branch>> children;
  std::optional<Tensor> tensor;
};

size_t Entries::bytes() const { return tensor_bytes_ + size_ * kEntryBytes; }

absl::Status Entries::Resize(const flow::HostCall& call, int64_t size) {
  if (size < 0 || size > std::numeric_limits<int32_t>::max()) {
    return Invalid("expected a number of entries from 0 to 2147483647, found ", size);
  }
  PD_RETURN_IF_ERROR(call.CheckRoom(tensor_bytes_ + size * kEntryBytes));
  for (; extent_ > size; --extent_) {
    if (Find(extent_ - 1) != nullptr) Erase(extent_ - 1);
  }
  size_ = size;
  return absl::OkStatus();
}

absl::Status Entries::CheckIndex(int64_t index) const {
  return index >= 0 && index < size_ ? absl::OkStatus() : OutOfRange(index, size_);
}

const Tensor* Entries::Find(int64_t index) const {
  const Branch* branch = root_.get();
  for (int shift = kTopShift; shift >= 0 && branch != nullptr; shift -= kDigitBits) {
    const size_t digit = Digit(index, shift);
    branch = digit < branch->children.size() ? branch->children[digit].get() : nullptr;
  }
  return branch != nullptr && branch->tensor ? &*branch->tensor : nullptr;
}

void Entries::Replace(int64_t index, std::optional<Tensor> tensor) {
  const auto own = [](std::shared_ptr<Branch>& branch) {
    if (branch.use_count() != 1) branch = std::make_shared<Branch>(branch ? *branch : Branch());
    return branch.get();
  };
  Branch* branch = own(root_);
  for (int shift = kTopShift; shift >= 0; shift -= kDigitBits) {
    const size_t digit = Digit(index, shift);
    if (digit >= branch->children.size()) branch->children.resize(digit + 1);
    branch = own(branch->children[digit]);
  }
  if (branch->tensor) tensor_bytes_ -= branch->tensor->bytes().size();
  if (tensor) tensor_bytes_ += tensor->bytes().size();
  branch->tensor = std::move(tensor);
}

absl::Status Entries::Put(const flow::HostCall& call, int64_t index, Tensor tensor) {
  PD_RETURN_IF_ERROR(CheckIndex(index));
  if (tensor.dtype() != dtype_) {
    return Invalid("expected an entry of ", dtype_, ", found ", tensor.type());
  }
  PD_RETURN_IF_ERROR(MergeShapes(shape_, tensor.shape()).status());
  written_shape_ = tensor.shape();
  extent_ = std::max(extent_, index + 1);
  Replace(index, std::move(tensor));
  return call.CheckRoom(bytes());
}

absl::StatusOr<Tensor> Entries::Read(const flow::HostCall& call, int64_t index,
                                     const PartialShape& hint) const {
  PD_RETURN_IF_ERROR(CheckIndex(index));
  if (const Tensor* entry = Find(index)) return *entry;
  PD_ASSIGN_OR_RETURN(const PartialShape shape, MergeShapes(shape_, hint));
  if (!shape || !IsComplete(shape)) return Unwritten(index, shape);
  return call.Zeros({dtype_, *shape});
}

absl::StatusOr<Shape> Entries::IndicesToGather(Shape indices, ListRules rules) const {
  if (rules == ListRules::kTfjs && std::ssize(indices) > extent_) indices.resize(extent_);
  for (const int64_t index : indices) {
    if (index < 0 || index >= Length(rules)) return OutOfRange(index, Length(rules));
  }
  return indices;
}

absl::StatusOr<Tensor> Entries::Gather(const flow::HostCall& call, const Shape& indices,
                                       const PartialShape& hint, ListRules rules) const {
  PD_ASSIGN_OR_RETURN(PartialShape shape, MergeShapes(shape_, hint));
  std::vector<const Tensor*> parts;
  parts.reserve(indices.size());
  for (const int64_t index : indices) {
    parts.push_back(Find(index));
    if (parts.back() == nullptr && !IsComplete(shape)) return Unwritten(index, shape);
  }
  if (!IsComplete(shape) && (!parts.empty() || rules == ListRules::kTfjs)) {
    PD_ASSIGN_OR_RETURN(shape, MergeShapes(shape, parts.empty() ? written_shape_
                                                                : PartialShape(parts[0]->shape())));
  }
  if (!shape || !IsComplete(shape)) {
    return Invalid("there is nothing to gather, and the shape of an entry is ", Spelled(shape));
  }
  return call.Stack(parts, {dtype_, *shape});
}

absl::StatusOr<std::vector<flow::Datum>> Entries::Concat(const flow::HostCall& call,
                                                         const PartialShape& hint,
                                                         const Shape& lengths,
                                                         ListRules rules) const {
  PD_ASSIGN_OR_RETURN(PartialShape shape, MergeShapes(shape_, hint));
  if (shape && shape->empty()) return Invalid("scalars cannot be joined; stack them instead");
  const int64_t usual_rows = shape ? shape->front() : -1;
  if (shape) shape->front() = -1;
  PD_ASSIGN_OR_RETURN(Tensor counts, call.Zeros({DType::kInt64, {Length(rules)}}));
  const std::span<int64_t> rows = counts.mutable_values<int64_t>();
  double total = 0;
  for (int64_t index = 0; index < std::ssize(rows); ++index) {
    if (const Tensor* entry = Find(index)) {
      if (entry->shape().empty()) return Invalid("scalars cannot be joined; stack them instead");
      PD_ASSIGN_OR_RETURN(shape, MergeShapes(shape, entry->shape().With(0, -1)));
      rows[index] = entry->shape()[0];
    } else {
      rows[index] = usual_rows < 0 && index < std::ssize(lengths) ? lengths[index] : usual_rows;
      if (rows[index] < 0) return Unwritten(index, shape);
    }
    total += static_cast<double>(rows[index]);
  }
  if (!shape || !IsComplete(shape->With(0, 0))) {
    return Invalid("there is nothing to join, and the shape of an entry is ", Spelled(shape));
  }
  PD_RETURN_IF_ERROR(call.CheckRoom(total));  // So it also fits an integer.
  PD_ASSIGN_OR_RETURN(Tensor joined,
                      call.Zeros({dtype_, shape->With(0, static_cast<int64_t>(total))}));
  const size_t row_bytes = TensorType{dtype_, shape->With(0, 1)}.bytes();
  std::byte* next = joined.mutable_bytes().data();
  for (int64_t index = 0; index < std::ssize(rows); ++index) {
    if (const Tensor* entry = Find(index)) std::ranges::copy(entry->bytes(), next);
    next += rows[index] * row_bytes;
  }
  return std::vector<flow::Datum>{std::move(joined), std::move(counts)};
}

}  // namespace predictd::tensorflow
