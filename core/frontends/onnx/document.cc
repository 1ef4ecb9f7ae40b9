// The numbers in each `switch` are those of the message's fields in the standard's onnx.proto.
#include "core/frontends/onnx/document.h"

#include <algorithm>
#include <cstring>

#include "core/base/lookalikes.h"
#include "core/frontends/onnx/wire.h"

namespace predictd::onnx {
namespace {

void ReadGraph(Wire& wire, FileGraph& graph);

std::string ReadDomain(Wire& wire) {
  std::string domain = wire.String();
  return domain == "ai.onnx" ? "" : domain;
}

void AppendInts(Wire& wire, Shape& list) {
  wire.Ints([&](int64_t number) { list.push_back(number); });
}

void ReadEntry(Wire& wire, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  wire.Message([&](int field) {
    if (field == 1) key = wire.String();
    if (field == 2) value = wire.String();
  });
  entries[key] = std::move(value);
}

StoredArray ReadArray(Wire& wire) {
  StoredArray array;
  wire.Message([&](int field) {
    switch (field) {
      case 1:
        AppendInts(wire, array.shape);
        break;
      case 2:
        array.element_type = wire.Int();
        break;
      case 4:
        wire.AppendFixed(sizeof(float), array.float_bytes);
        break;
      case 10:
        wire.AppendFixed(sizeof(double), array.float_bytes);
        break;
      case 5:
      case 7:
      case 11:
        wire.Ints([&](int64_t number) { array.integers.push_back(number); });
        break;
      case 8:
        array.name = wire.String();
        break;
      case 9:
        array.raw = wire.Bytes();
        break;
      case 13:
        ReadEntry(wire, array.external);
        break;
      case 14:
        array.is_external = wire.Int() == 1;
        break;
      default:
        break;
    }
  });
  return array;
}

StoredTensor ReadDense(Wire& wire) {
  StoredTensor tensor{.values = ReadArray(wire)};
  tensor.shape = tensor.values.shape;
  return tensor;
}

StoredTensor ReadSparse(Wire& wire) {
  StoredTensor tensor{.indices = std::make_unique<StoredArray>()};
  wire.Message([&](int field) {
    if (field == 1) tensor.values = ReadArray(wire);
    if (field == 2) *tensor.indices = ReadArray(wire);
    if (field == 3) AppendInts(wire, tensor.shape);
  });
  return tensor;
}

Shape ReadShape(Wire& wire) {
  Shape shape;
  wire.Message([&](int field) {
    if (field != 1) return;
    shape.push_back(-1);
    wire.Message([&](int part) {
      if (part == 1) shape.back() = std::max<int64_t>(wire.Int(), -1);
    });
  });
  return shape;
}

void ReadType(Wire& wire, Declaration& declared) {
  const auto read_tensor_type = [&](int field) {
    if (field == 1) declared.element_type = wire.Int();
    if (field == 2) declared.shape = ReadShape(wire);
  };
  wire.Message([&](int field) {
    switch (field) {
      case 1:
        wire.Message(read_tensor_type);
        break;
      case 4:
        declared.other_kind = "a sequence";
        break;
      case 5:
        declared.other_kind = "a map";
        break;
      case 7:
        declared.other_kind = "an opaque value";
        break;
      case 8:
        declared.other_kind = "a sparse tensor";
        break;
      case 9:
        declared.other_kind = "an optional";
        break;
      default:
        break;
    }
  });
}

Declaration ReadDeclaration(Wire& wire) {
  Declaration declared;
  wire.Message([&](int field) {
    if (field == 1) declared.name = wire.String();
    if (field == 2) ReadType(wire, declared);
  });
  return declared;
}

std::vector<double> FloatsOf(const std::string& bytes) {
  std::vector<double> numbers;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    float number = 0;
    std::memcpy(&number, bytes.data() + offset, sizeof(float));
    numbers.push_back(number);
  }
  return numbers;
}

// AttributeProto.AttributeType.
enum AttributeType : uint8_t { kFloat = 1, kInt, kString, kFloats = 6, kInts, kStrings };

// An attribute's plain fields. Some writers set them all, and some leave out a zero or an empty
// list, so the stated type decides. Files before IR version 2 state none.
struct PlainFields {
  int64_t stated_type = 0;
  int64_t last_type = 0;
  int64_t integer = 0;
  std::string number;
  std::string text;
  std::string numbers;
  Shape integers;
  std::vector<std::string> texts;

  void Read(Wire& wire, int field) {
    switch (field) {
      case 2:
        wire.AppendFixed(sizeof(float), number);
        break;
      case 3:
        integer = wire.Int();
        break;
      case 4:
        text = wire.String();
        break;
      case 7:
        wire.AppendFixed(sizeof(float), numbers);
        break;
      case 8:
        AppendInts(wire, integers);
        break;
      case 9:
        texts.push_back(wire.String());
        break;
      default:
        return;
    }
    last_type = field - 1;
  }

  void MoveTo(Attribute& attribute) && {
    switch (stated_type != 0 ? stated_type : last_type) {
      case kFloat:
        attribute.value = number.empty() ? 0.0 : FloatsOf(number).back();
        break;
      case kInt:
        attribute.value = integer;
        break;
      case kString:
        attribute.value = std::move(text);
        break;
      case kFloats:
        attribute.value = FloatsOf(numbers);
        break;
      case kInts:
        attribute.value = std::move(integers);
        break;
      case kStrings:
        attribute.value = std::move(texts);
        break;
      default:
        break;
    }
  }
};

Attribute ReadAttribute(Wire& wire) {
  Attribute attribute;
  PlainFields plain;
  wire.Message([&](int field) {
    switch (field) {
      case 1:
        attribute.name = wire.String();
        break;
      case 5:
        attribute.value = std::make_unique<StoredTensor>(ReadDense(wire));
        break;
      case 6:
        attribute.value = std::make_unique<FileGraph>();
        ReadGraph(wire, *attribute.graph());
        break;
      case 20:
        plain.stated_type = wire.Int();
        break;
      case 21:
        attribute.reference = wire.String();
        break;
      case 22:
        attribute.value = std::make_unique<StoredTensor>(ReadSparse(wire));
        break;
      default:
        plain.Read(wire, field);
    }
  });
  std::move(plain).MoveTo(attribute);
  return attribute;
}

FileNode ReadNode(Wire& wire) {
  FileNode node;
  wire.Message([&](int field) {
    switch (field) {
      case 1:
        node.inputs.push_back(wire.String());
        break;
      case 2:
        node.outputs.push_back(wire.String());
        break;
      case 3:
        node.name = wire.String();
        break;
      case 4:
        node.op.name = wire.String();
        break;
      case 5:
        node.attributes.push_back(ReadAttribute(wire));
        break;
      case 7:
        node.op.domain = ReadDomain(wire);
        break;
      case 8:
        node.op.overload = wire.String();
        break;
      default:
        break;
    }
  });
  for (const std::string& output : node.outputs) {
    if (node.name.empty()) node.name = output;
  }
  return node;
}

void ReadGraph(Wire& wire, FileGraph& graph) {
  const auto declare = [&](const Declaration& declared) {
    const bool has_type = declared.element_type != 0 || !declared.other_kind.empty();
    if (has_type) graph.declared.emplace(declared.name, declared);
  };
  wire.Message([&](int field) {
    switch (field) {
      case 1:
        graph.nodes.push_back(ReadNode(wire));
        break;
      case 5:
        graph.initializers.push_back(ReadDense(wire));
        break;
      case 11:
        graph.inputs.push_back(ReadDeclaration(wire));
        break;
      case 12:
        declare(graph.outputs.emplace_back(ReadDeclaration(wire)));
        break;
      case 13:
        declare(ReadDeclaration(wire));
        break;
      case 15:
        graph.initializers.push_back(ReadSparse(wire));
        break;
      default:
        break;
    }
  });
}

void ReadOperatorSet(Wire& wire, OperatorSets& sets) {
  std::string domain;
  int64_t version = 0;
  wire.Message([&](int field) {
    if (field == 1) domain = ReadDomain(wire);
    if (field == 2) version = wire.Int();
  });
  sets[domain] = version;
}

void ReadFunction(Wire& wire, std::map<OperatorId, Function>& functions) {
  OperatorId id;
  Function function;
  wire.Message([&](int field) {
    switch (field) {
      case 1:
        id.name = wire.String();
        break;
      case 4:
        function.body.inputs.push_back({.name = wire.String()});
        break;
      case 5:
        function.body.outputs.push_back({.name = wire.String()});
        break;
      case 7:
        function.body.nodes.push_back(ReadNode(wire));
        break;
      case 9:
        ReadOperatorSet(wire, function.operator_sets);
        break;
      case 10:
        id.domain = ReadDomain(wire);
        break;
      case 11:
        function.defaults.push_back(ReadAttribute(wire));
        break;
      case 13:
        id.overload = wire.String();
        break;
      default:
        break;
    }
  });
  functions.insert_or_assign(std::move(id), std::move(function));
}

// What is most often found under a model's name in place of one.
absl::Status RefuseForeignFile(const OpenFile& file) {
  PD_ASSIGN_OR_RETURN(const std::string start, file.ReadStart(kLookalikeBytes));
  PD_RETURN_IF_ERROR(RefuseLookalikes(start));
  if (start.starts_with("PK\3\4")) {
    return Invalid("it is a zip archive, such as a PyTorch checkpoint, not an ONNX model");
  }
  if (start.find("ORTM") == 4) {
    return Unsupported("it is in ONNX Runtime's own format: serve the model that it was made from");
  }
  return absl::OkStatus();
}

absl::StatusOr<Document> Parse(OpenFile file) {
  PD_RETURN_IF_ERROR(RefuseForeignFile(file));
  Document document{.file = std::move(file)};
  bool has_graph = false;
  Wire wire(document.file);
  PD_RETURN_IF_ERROR(wire.ReadFile([&](int field) {
    if (field == 7) ReadGraph(wire, document.graph);
    if (field == 8) ReadOperatorSet(wire, document.operator_sets);
    if (field == 25) ReadFunction(wire, document.functions);
    has_graph |= field == 7;
  }));
  if (!has_graph) return Invalid("it is cut short, or is not an ONNX model: it has no graph");
  return document;
}

}  // namespace

absl::StatusOr<Document> ReadDocument(const std::string& path) {
  PD_ASSIGN_OR_RETURN(OpenFile file, OpenFile::Open(path));
  absl::StatusOr<Document> document = Parse(std::move(file));
  PD_RETURN_IF_ERROR(WithContext(document.status(), Printable(path)));
  return document;
}

}  // namespace predictd::onnx
