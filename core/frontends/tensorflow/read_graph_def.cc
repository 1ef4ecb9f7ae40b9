#include <algorithm>
#include <limits>

#include "core/frontends/tensorflow/foreign_files.h"
#include "core/frontends/tensorflow/graph.pb.h"
#include "core/frontends/tensorflow/readers.h"
#include "core/tensor/convert.h"

namespace predictd::tensorflow {
namespace {

// A few bytes can declare a constant of any size, since its last value repeats.
constexpr size_t kMaxRepeatedBytes = size_t{1} << 30;

PartialShape ReadShape(const wire::Shape& shape) {
  if (shape.unknown_rank()) return std::nullopt;
  Shape sizes;
  for (const wire::Shape::Axis& axis : shape.axes()) sizes.push_back(axis.size());
  return sizes;
}

// The list in which a tensor without raw content has its elements.
struct TypedList {
  DType dtype;
  const void* data;
  int64_t size;
};

TypedList ListOf(const wire::Tensor& tensor, DType dtype, bool is_complex) {
  const auto list = [](DType stored, const auto& field) {
    return TypedList{stored, field.data(), field.size()};
  };
  switch (dtype) {
    case DType::kFloat32:
      return list(dtype, is_complex ? tensor.complex_floats() : tensor.floats());
    case DType::kFloat64:
      return list(dtype, is_complex ? tensor.complex_doubles() : tensor.doubles());
    case DType::kFloat16:
    case DType::kBfloat16:
      return list(DType::kInt32, tensor.half_bits());
    case DType::kInt64:
      return list(dtype, tensor.int64s());
    case DType::kUint32:
      return list(dtype, tensor.uint32s());
    case DType::kUint64:
      return list(dtype, tensor.uint64s());
    case DType::kBool:
      return list(dtype, tensor.bools());
    default:
      return list(DType::kInt32, tensor.ints());
  }
}

absl::StatusOr<Tensor> FromContent(const TensorType& type, const std::string& content) {
  PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Copy(type, std::as_bytes(std::span(content))));
  if (type.dtype == DType::kBool) {
    for (uint8_t& byte : tensor.mutable_values<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

flow::AttributeValue ReadList(const wire::Value::List& list) {
  if (list.floats_size() > 0)
    return std::vector<double>(list.floats().begin(), list.floats().end());
  if (list.bools_size() > 0) return Shape(list.bools().begin(), list.bools().end());
  std::vector<std::string> names(list.strings().begin(), list.strings().end());
  for (const int type : list.types()) names.push_back(TypeName(type));
  for (const wire::Named& function : list.functions()) names.push_back(function.name());
  if (!names.empty()) return names;
  return Shape(list.ints().begin(), list.ints().end());
}

class Reader {
 public:
  explicit Reader(Weights weights) : weights_(weights) {}

  // Both empty the nodes as they go, so that weights are not held twice.
  Node TakeNode(wire::Node& stored);
  Function TakeFunction(wire::Function& stored);

 private:
  absl::StatusOr<Tensor> ReadTensor(const wire::Tensor& stored);
  void ReadAttribute(const std::string& name, const wire::Value& value, Node& node);

  Weights weights_;
  size_t repeated_bytes_ = 0;
};

absl::StatusOr<Tensor> Reader::ReadTensor(const wire::Tensor& stored) {
  const flow::AttributeValue element = TypeAttribute(stored.type());
  PD_ASSIGN_OR_RETURN(const TensorType type, HeldType(element, ReadShape(stored.shape())));
  if (!stored.content().empty()) return FromContent(type, stored.content());

  const int64_t parts = std::holds_alternative<DType>(element) ? 1 : 2;
  const TypedList list = ListOf(stored, type.dtype, /*is_complex=*/parts == 2);
  const int64_t given = std::min(list.size / parts * parts, type.shape.elements());
  const size_t given_bytes = given * SizeOf(type.dtype);
  if (type.bytes() - given_bytes > kMaxRepeatedBytes - repeated_bytes_) {
    return Invalid("it is ", type, " with ", given, " values given, and a file's constants may ",
                   "fill at most ", ByteSize(kMaxRepeatedBytes), " by repeating a value");
  }
  repeated_bytes_ += type.bytes() - given_bytes;

  PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  const std::span<std::byte> bytes = tensor.mutable_bytes();
  if (given == 0) {
    std::ranges::fill(bytes, std::byte{0});
    return tensor;
  }
  const bool is_bits = type.dtype == DType::kFloat16 || type.dtype == DType::kBfloat16;
  ConvertElements(list.dtype, list.data, is_bits ? DType::kUint16 : type.dtype, bytes.data(),
                  given);
  // Each copy doubles the run of the last value.
  const std::span<std::byte> run = bytes.subspan(given_bytes - parts * SizeOf(type.dtype));
  for (size_t done = parts * SizeOf(type.dtype); done < run.size(); done *= 2) {
    std::copy_n(run.begin(), std::min(done, run.size() - done), &run[done]);
  }
  return tensor;
}

void Reader::ReadAttribute(const std::string& name, const wire::Value& value, Node& node) {
  const auto set = [&](flow::AttributeValue read) { node.attributes[name] = std::move(read); };
  switch (value.kind_case()) {
    case wire::Value::kList:
      if (name != "_output_shapes") return set(ReadList(value.list()));
      for (const wire::Shape& shape : value.list().shapes()) {
        node.output_shapes.push_back(ReadShape(shape));
      }
      return;
    case wire::Value::kText:
      return set(value.text());
    case wire::Value::kInteger:
      return set(value.integer());
    case wire::Value::kReal:
      return set(double{value.real()});
    case wire::Value::kTruth:
      return set(int64_t{value.truth()});
    case wire::Value::kType:
      return set(TypeAttribute(value.type()));
    case wire::Value::kShape:
      if (PartialShape shape = ReadShape(value.shape())) set(*std::move(shape));
      return;
    case wire::Value::kTensor:
      if (node.op == "Const") node.output_shapes = {ReadShape(value.tensor().shape())};
      if (weights_ == Weights::kRead) set(TensorAttribute(ReadTensor(value.tensor())));
      return;
    case wire::Value::kFunction:
      return set(value.function().name());
    case wire::Value::KIND_NOT_SET:
      return set(Unsupported("its value is empty, or is left to the function's caller"));
  }
}

Node Reader::TakeNode(wire::Node& stored) {
  wire::Node taken;
  taken.Swap(&stored);
  Node node{taken.name(), taken.op(), {taken.inputs().begin(), taken.inputs().end()}};
  for (const wire::Node::Attribute& attribute : taken.attributes()) {
    ReadAttribute(attribute.name(), attribute.value(), node);
  }
  return node;
}

Function Reader::TakeFunction(wire::Function& stored) {
  Function function{.argument_count = stored.signature().arguments_size()};
  for (const wire::Named& argument : stored.signature().arguments()) {
    function.nodes.push_back({argument.name(), std::string(kArgumentOp)});
  }
  for (wire::Node& node : *stored.mutable_nodes()) function.nodes.push_back(TakeNode(node));
  std::map<std::string, std::string> returns;
  for (const auto& entry : stored.returns()) returns[entry.result()] = entry.tensor();
  for (const wire::Named& result : stored.signature().results()) {
    function.results.push_back(returns[result.name()]);
  }
  return function;
}

absl::Status Parse(const std::string& path, wire::Graph& graph) {
  PD_ASSIGN_OR_RETURN(const std::string bytes, ReadGraphFile(path));
  if (bytes.size() > std::numeric_limits<int32_t>::max()) {
    return Invalid("a GraphDef holds at most 2 GiB, and this file has ", ByteSize(bytes.size()));
  }
  if (!graph.ParseFromString(bytes)) {
    return Invalid("this is not a GraphDef, or it is truncated or damaged");
  }
  if (graph.nodes().empty()) return Invalid("this is not a GraphDef, or it has no nodes");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GraphDef> ReadGraphDef(const std::string& path, Weights weights) {
  wire::Graph stored;
  PD_RETURN_IF_ERROR(Parse(path, stored));
  Reader reader(weights);
  GraphDef graph{.producer = stored.versions().producer()};
  for (wire::Node& node : *stored.mutable_nodes()) {
    graph.main.nodes.push_back(reader.TakeNode(node));
  }
  for (wire::Function& function : *stored.mutable_library()->mutable_functions()) {
    graph.library[function.signature().name()] = reader.TakeFunction(function);
  }
  return graph;
}

}  // namespace predictd::tensorflow
