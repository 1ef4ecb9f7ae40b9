// A TensorArray is changed in place through its handle. Each write gives a "flow", a float that
// means nothing, and a step that reads the flow runs after that write.
#include <numeric>

#include "core/frontends/tensorflow/builtins.h"
#include "core/frontends/tensorflow/entries.h"

namespace predictd::tensorflow {
namespace {

using flow::Attributes;
using flow::HostCall;
using flow::HostStep;
using Result = absl::StatusOr<std::vector<flow::Datum>>;

constexpr std::string_view kKind = "a TensorArray";

struct ArrayOptions {
  DType dtype;
  PartialShape shape;
  bool grows;
  bool clears_after_read;
  bool has_identical_shapes;
};

class TensorArray final : public flow::Object {
 public:
  explicit TensorArray(const ArrayOptions& options)
      : options_(options), entries_(options.dtype, options.shape) {}

  std::string kind() const override { return std::string(kKind); }
  size_t bytes() const override { return entries_.bytes(); }
  const Entries& entries() const { return entries_; }
  bool grows() const { return options_.grows; }

  absl::Status Resize(const HostCall& call, int64_t size) {
    PD_RETURN_IF_ERROR(entries_.Resize(call, size));
    was_read_.resize(size);
    return absl::OkStatus();
  }

  absl::Status Write(const HostCall& call, int64_t index, Tensor value) {
    if (grows() && index >= entries_.size() && index < INT32_MAX) {
      PD_RETURN_IF_ERROR(Resize(call, index + 1));
    }
    PD_RETURN_IF_ERROR(entries_.CheckIndex(index));
    if (was_read_[index]) return Invalid("entry ", index, " is written after it has been read");
    if (entries_.Find(index) != nullptr) return Invalid("entry ", index, " is written twice");
    PD_RETURN_IF_ERROR(MergeShapes(LearntShape(), value.shape()).status());
    return entries_.Put(call, index, std::move(value));
  }

  absl::StatusOr<Tensor> Read(const HostCall& call, int64_t index) {
    PD_RETURN_IF_ERROR(entries_.CheckIndex(index));
    PD_RETURN_IF_ERROR(MarkRead({index}));
    PD_ASSIGN_OR_RETURN(Tensor value, entries_.Read(call, index, LearntShape()));
    Clear({index});
    return value;
  }

  absl::StatusOr<Tensor> Gather(const HostCall& call, Shape indices, PartialShape hint,
                                ListRules rules) {
    PD_ASSIGN_OR_RETURN(indices, entries_.IndicesToGather(std::move(indices), rules));
    PD_RETURN_IF_ERROR(MarkRead(indices));
    // TensorFlow shapes an empty result by what the graph declares, and by nothing else.
    if (!indices.empty()) {
      PD_ASSIGN_OR_RETURN(hint, MergeShapes(hint, LearntShape()));
    }
    PD_ASSIGN_OR_RETURN(Tensor stack, entries_.Gather(call, indices, hint, rules));
    Clear(indices);
    return stack;
  }

  Result Concat(const HostCall& call, PartialShape hint, ListRules rules) {
    const Shape indices = FirstIndices(entries_.Length(rules));
    PD_RETURN_IF_ERROR(MarkRead(indices));
    PD_ASSIGN_OR_RETURN(hint, MergeShapes(hint, LearntShape()));
    Result joined = entries_.Concat(call, hint, {}, rules);
    Clear(indices);
    return joined;
  }

  static Shape FirstIndices(int64_t count) {
    Shape indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  }

 private:
  PartialShape LearntShape() const {
    return options_.has_identical_shapes ? entries_.written_shape() : std::nullopt;
  }

  absl::Status MarkRead(const Shape& indices) {
    for (const int64_t index : indices) {
      if (was_read_[index] && options_.clears_after_read) {
        return Invalid("entry ", index, " is read twice, but the array has clear_after_read");
      }
      was_read_[index] = true;
    }
    return absl::OkStatus();
  }

  void Clear(const Shape& indices) {
    if (!options_.clears_after_read) return;
    for (const int64_t index : indices) entries_.Erase(index);
  }

  ArrayOptions options_;
  Entries entries_;
  std::vector<bool> was_read_;
};

Tensor Flow() { return flow::IntScalar(0, DType::kFloat32); }

absl::StatusOr<std::shared_ptr<TensorArray>> ArrayOf(const HostCall& call) {
  return call.Take<TensorArray>(0, kKind);
}

Result WriteAll(const HostCall& call, TensorArray& array, const Shape& indices,
                std::vector<Tensor> values) {
  for (size_t place = 0; place < values.size(); ++place) {
    PD_RETURN_IF_ERROR(array.Write(call, indices[place], std::move(values[place])));
  }
  return {{Flow()}};
}

HostStep Create(Attributes& attributes, ListRules /*rules*/) {
  const ArrayOptions options{attributes.Type("dtype"), attributes.OptionalInts("element_shape"),
                             attributes.Bool("dynamic_size", false),
                             attributes.Bool("clear_after_read", true),
                             attributes.Bool("identical_element_shapes", false)};
  return [options](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const int64_t size, call.IntAt(0));
    auto array = std::make_shared<TensorArray>(options);
    PD_RETURN_IF_ERROR(array->Resize(call, size));
    return {{std::move(array), Flow()}};
  };
}

HostStep Write(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
    PD_ASSIGN_OR_RETURN(const int64_t index, call.IntAt(1));
    PD_ASSIGN_OR_RETURN(Tensor value, call.TensorAt(2));
    PD_RETURN_IF_ERROR(array->Write(call, index, std::move(value)));
    return {{Flow()}};
  };
}

HostStep Read(Attributes& attributes, ListRules /*rules*/) {
  attributes.Type("dtype");
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
    PD_ASSIGN_OR_RETURN(const int64_t index, call.IntAt(1));
    PD_ASSIGN_OR_RETURN(Tensor value, array->Read(call, index));
    return {{std::move(value)}};
  };
}

HostStep Gather(Attributes& attributes, ListRules rules) {
  attributes.Type("dtype");
  return [rules, hint = attributes.OptionalInts("element_shape")](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
    PD_ASSIGN_OR_RETURN(Shape indices, call.IntsAt(1));
    PD_ASSIGN_OR_RETURN(Tensor stack, array->Gather(call, std::move(indices), hint, rules));
    return {{std::move(stack)}};
  };
}

HostStep Pack(Attributes& attributes, ListRules rules) {
  attributes.Type("dtype");
  return [rules, hint = attributes.OptionalInts("element_shape")](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
    Shape indices = TensorArray::FirstIndices(array->entries().Length(rules));
    PD_ASSIGN_OR_RETURN(Tensor stack, array->Gather(call, std::move(indices), hint, rules));
    return {{std::move(stack)}};
  };
}

HostStep Scatter(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
    PD_ASSIGN_OR_RETURN(const Shape indices, call.IntsAt(1));
    PD_ASSIGN_OR_RETURN(const Tensor stack, call.TensorAt(2));
    PD_ASSIGN_OR_RETURN(std::vector<Tensor> values, Unstack(call, stack, indices.size()));
    return WriteAll(call, *array, indices, std::move(values));
  };
}

// Unless the array grows, there must be a value for each of its entries.
Result Fill(const HostCall& call, std::vector<Tensor> values) {
  PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
  const int64_t count = std::ssize(values);
  const int64_t size = array->entries().size();
  if (count < size || (count > size && !array->grows())) {
    return Invalid("expected a value for each of ", size, " entries, found ", count);
  }
  return WriteAll(call, *array, TensorArray::FirstIndices(count), std::move(values));
}

HostStep Unpack(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const Tensor stack, call.TensorAt(1));
    PD_ASSIGN_OR_RETURN(std::vector<Tensor> values, Unstack(call, stack));
    return Fill(call, std::move(values));
  };
}

HostStep Split(Attributes& /*attributes*/, ListRules /*rules*/) {
  return [](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const Tensor whole, call.TensorAt(1));
    PD_ASSIGN_OR_RETURN(const Shape lengths, call.IntsAt(2));
    PD_ASSIGN_OR_RETURN(std::vector<Tensor> values, SplitRows(call, whole, lengths));
    return Fill(call, std::move(values));
  };
}

HostStep Concat(Attributes& attributes, ListRules rules) {
  attributes.Type("dtype");
  PartialShape hint = attributes.OptionalInts("element_shape_except0");
  if (hint) hint->insert(hint->begin(), -1);
  return [rules, hint](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
    return array->Concat(call, hint, rules);
  };
}

HostStep Size(Attributes& /*attributes*/, ListRules rules) {
  return [rules](const HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const auto array, ArrayOf(call));
    return {{flow::IntScalar(array->entries().Length(rules), DType::kInt32)}};
  };
}

constexpr Builtin kRows[] = {
    {"TensorArrayV3", "Makes an array of unwritten entries.", "size", "handle flow:float32", Create,
     "TensorArrayV2 TensorArray"},
    {"TensorArrayWriteV3", "Writes an entry, which may be done once.", "handle index value flow",
     "flow_out:float32", Write, "TensorArrayWriteV2 TensorArrayWrite"},
    {"TensorArrayReadV3", "Reads an entry.", "handle index flow", "value:dtype", Read,
     "TensorArrayReadV2 TensorArrayRead"},
    {"TensorArrayGatherV3", "Stacks the entries that the indices pick.", "handle indices flow",
     "value:dtype", Gather, "TensorArrayGatherV2 TensorArrayGather"},
    {"TensorArrayPack", "Stacks all the entries.", "handle flow", "value:dtype", Pack},
    {"TensorArrayScatterV3", "Writes each row of a tensor to the entry that its index picks.",
     "handle indices value flow", "flow_out:float32", Scatter,
     "TensorArrayScatterV2 TensorArrayScatter"},
    {"TensorArrayUnpack", "Writes the rows of a tensor to the entries in turn.",
     "handle value flow", "flow_out:float32", Unpack},
    {"TensorArraySplitV3", "Cuts a tensor along its first axis, and writes the pieces in turn.",
     "handle value lengths flow", "flow_out:float32", Split, "TensorArraySplitV2 TensorArraySplit"},
    {"TensorArrayConcatV3", "Joins the entries along their first axis.", "handle flow",
     "value:dtype lengths:int64", Concat, "TensorArrayConcatV2 TensorArrayConcat"},
    {"TensorArraySizeV3", "The number of entries.", "handle flow", "size:int32", Size,
     "TensorArraySizeV2 TensorArraySize"},
};

}  // namespace

std::span<const Builtin> TensorArrayOperators() { return kRows; }

}  // namespace predictd::tensorflow
