#include "server/http/json_request.h"

#include <simdjson.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/lookalikes.h"
#include "core/base/saved_text.h"
#include "core/tensor/shape.h"
#include "protos/inference.pb.h"
#include "protos/tensor_codec.h"
#include "server/http/json_elements.h"
#include "server/http/message.h"
#include "server/protocol/parameters.h"

namespace predictd::server {
namespace {

namespace json = simdjson::ondemand;
using Input = inference::ModelInferRequest::InferInputTensor;
using Output = inference::ModelInferRequest::InferRequestedOutputTensor;

static_assert(kBodyPadding >= simdjson::SIMDJSON_PADDING);

// Of inputs, outputs or parameters. Each takes far more memory than its text.
constexpr int kMaxEntries = 4096;

// Thrown, as simdjson's own errors are, and caught in this file.
struct Refusal {
  absl::Status status;
};

void Require(const absl::Status& status) {
  if (!status.ok()) throw Refusal{status};
}

// Runs `read`, and puts `context` before what it refuses.
template <typename Read>
void Within(std::string_view context, const Read& read) {
  try {
    read();
  } catch (const Refusal& refusal) {
    throw Refusal{WithContext(refusal.status, context)};
  }
}

std::string_view TokenOf(json::value& value) {
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

bool Begins(json::value& value, char letter) { return value.raw_json_token().starts_with(letter); }

void Expect(json::value& value, char first_letter, std::string_view kind, std::string_view what) {
  if (Begins(value, first_letter)) return;
  Require(Invalid("expected ", kind, " for ", what, ", found ", Quoted(TokenOf(value))));
}

std::string StringOf(json::value value, std::string_view what) {
  Expect(value, '"', "a string", what);
  return std::string(std::string_view(value));
}

json::array ListOf(json::value value, std::string_view what) {
  Expect(value, '[', "a list", what);
  return value.get_array();
}

json::object ObjectOf(json::value value, std::string_view what) {
  Expect(value, '{', "an object", what);
  return value.get_object();
}

// A field that is null counts as absent.
template <typename Visit>
void ForEachField(json::object& object, const Visit& visit) {
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    if (TokenOf(field.value()) != "null") visit(key, field.value());
  }
}

void CheckCount(size_t count, std::string_view what) {
  if (count >= kMaxEntries) Require(Invalid("expected at most ", kMaxEntries, " ", what));
}

// Lists and objects mean nothing to this server, and are passed over.
void ReadParameters(json::value value, Parameters& parameters, size_t& count) {
  json::object object = ObjectOf(value, "'parameters'");
  ForEachField(object, [&](std::string_view key, json::value& entry) {
    CheckCount(count++, "parameters");
    inference::InferParameter& parameter = parameters[std::string(key)];
    if (Begins(entry, '[') || Begins(entry, '{')) return;
    if (Begins(entry, '"')) return parameter.set_string_param(StringOf(entry, key));
    if (Begins(entry, 't') || Begins(entry, 'f')) return parameter.set_bool_param(entry.get_bool());
    const json::number number = entry.get_number();
    if (number.is_int64()) return parameter.set_int64_param(number.get_int64());
    if (number.is_uint64()) return parameter.set_uint64_param(number.get_uint64());
    parameter.set_double_param(number.get_double());
  });
}

void ReadShape(json::value value, Input& input) {
  input.clear_shape();
  for (json::value entry : ListOf(value, "'shape'")) {
    CheckCount(input.shape_size(), "axes");
    int64_t size = 0;
    if (entry.get(size) != simdjson::SUCCESS) {
      Require(Invalid("expected integers in 'shape', found ", Quoted(TokenOf(entry))));
    }
    input.add_shape(size);
  }
}

// Flattens an input's data, however it is nested.
class DataReader {
 public:
  DataReader(const Input& input, std::string& raw)
      : shape_(input.shape().begin(), input.shape().end()), raw_(raw) {
    Require(Validate(shape_));
    if (input.datatype() == kBytesDatatype) return;
    const absl::StatusOr<DType> dtype = ParseDatatype(input.datatype());
    Require(dtype.status());
    dtype_ = *dtype;
  }

  void Read(json::value data) {
    Visit(data, 0);
    if (count_ != shape_.elements()) {
      Require(Invalid("expected ", shape_.elements(), " values in 'data' for the shape ", shape_,
                      ", found ", count_));
    }
    // With as many levels as axes, other lengths mean that the data are transposed or ragged.
    if (lengths_.rank() == shape_.rank() && lengths_ != shape_) {
      Require(Invalid("expected 'data' to be flat or nested as ", shape_, ", found ", lengths_,
                      std::ranges::count(lengths_, kUneven) > 0 ? ", where -1 is uneven" : ""));
    }
  }

 private:
  static constexpr int64_t kUneven = -1;
  static constexpr int64_t kUnseen = -2;

  void Visit(json::value& value, int depth) {
    if (!Begins(value, '[')) return ReadElement(value);
    if (depth == kMaxRank) Require(Invalid("'data' is nested more than ", kMaxRank, " deep"));
    if (depth == lengths_.rank()) lengths_.push_back(kUnseen);
    int64_t length = 0;
    for (json::value entry : value.get_array()) {
      Visit(entry, depth + 1);
      ++length;
    }
    lengths_[depth] = lengths_[depth] == kUnseen || lengths_[depth] == length ? length : kUneven;
  }

  void ReadElement(json::value& value) {
    ++count_;
    if (dtype_) return Require(AppendNumber(TokenOf(value), *dtype_, raw_));
    AppendFile(StringOf(value, "an element of BYTES"), raw_);
  }

  const Shape shape_;
  std::optional<DType> dtype_;  // Nothing for BYTES.
  std::string& raw_;
  int64_t count_ = 0;
  Shape lengths_;  // Of the lists at each depth.
};

class RequestReader {
 public:
  RequestReader(std::string_view binary, inference::ModelInferRequest& message)
      : binary_(binary), message_(message) {}

  void Read(json::object request) {
    bool has_inputs = false;
    ForEachField(request, [&](std::string_view key, json::value& value) {
      if (key == "id") message_.set_id(StringOf(value, "'id'"));
      if (key == "parameters")
        ReadParameters(value, *message_.mutable_parameters(), parameter_count_);
      if (key == "outputs") {
        for (json::value output : ListOf(value, "'outputs'")) ReadOutput(output);
      }
      if (key == "inputs") {
        has_inputs = true;
        for (json::value input : ListOf(value, "'inputs'")) ReadInput(input);
      }
    });
    if (!has_inputs) Require(Invalid("the request has no 'inputs'"));
    if (!binary_.empty()) {
      Require(Invalid(binary_.size(), " bytes of the body belong to no input's binary_data_size"));
    }
  }

 private:
  void ReadOutput(json::value value) {
    CheckCount(message_.outputs_size(), "outputs");
    Output& output = *message_.add_outputs();
    json::object object = ObjectOf(value, "an output");
    ForEachField(object, [&](std::string_view key, json::value& entry) {
      if (key == "name") output.set_name(StringOf(entry, "an output's 'name'"));
      if (key == "parameters")
        ReadParameters(entry, *output.mutable_parameters(), parameter_count_);
    });
  }

  // The data are read last, since their type may follow them.
  void ReadInput(json::value value) {
    CheckCount(message_.inputs_size(), "inputs");
    Input& input = *message_.add_inputs();
    json::object object = ObjectOf(value, "an input");
    bool has_shape = false;
    bool has_data = false;
    ForEachField(object, [&](std::string_view key, json::value& entry) {
      if (key == "name") input.set_name(StringOf(entry, "an input's 'name'"));
      if (key == "datatype") input.set_datatype(StringOf(entry, "'datatype'"));
      if (key == "parameters") ReadParameters(entry, *input.mutable_parameters(), parameter_count_);
      if (key == "shape") ReadShape(entry, input);
      has_shape |= key == "shape";
      has_data |= key == "data";
    });
    Within(Text("input ", Quoted(input.name())), [&] {
      if (!has_shape) Require(Invalid("'shape' is missing"));
      const bool is_binary = input.parameters().contains("binary_data_size");
      const int sources =
          int{has_data} + int{is_binary} + int{UsesSharedMemory(input.parameters())};
      if (sources != 1) {
        Require(Invalid("expected one of 'data', 'binary_data_size' and 'shared_memory_region', ",
                        "found ", sources));
      }
      if (is_binary) TakeBinary(input);
      if (has_data) ReadData(object, input);
    });
  }

  void ReadData(json::object& object, const Input& input) {
    DataReader reader(input, *message_.add_raw_input_contents());
    object.reset().value();
    reader.Read(object.find_field("data"));
  }

  void TakeBinary(const Input& input) {
    const absl::StatusOr<uint64_t> size = CountParameter(input.parameters(), "binary_data_size");
    Require(size.status());
    if (*size > binary_.size()) {
      Require(Invalid("binary_data_size is ", *size, ", and the body has only ", binary_.size(),
                      " more bytes after Inference-Header-Content-Length"));
    }
    message_.add_raw_input_contents(binary_.data(), *size);
    binary_.remove_prefix(*size);
  }

  std::string_view binary_;
  inference::ModelInferRequest& message_;
  size_t parameter_count_ = 0;  // Of the request and its tensors together.
};

// `document` has read `text` up to the fault.
absl::Status SyntaxError(std::string_view text, json::document& document) {
  const char* place = nullptr;
  if (document.current_location().get(place) != simdjson::SUCCESS ||
      place >= text.data() + text.size()) {
    return Invalid("the request is not valid JSON: it breaks off");
  }
  return Invalid("the request is not valid JSON: ", DescribeFault(text, place - text.data()));
}

}  // namespace

absl::Status ReadInferBody(std::string body, size_t json_bytes,
                           inference::ModelInferRequest& message) {
  // In a text that breaks off, simdjson takes the byte after it for a token. A NUL stops it, but
  // binary data could lead it on, out of its index. So the text must be a string of its own.
  std::string copy;
  std::string& header = json_bytes == body.size() ? body : copy.assign(body, 0, json_bytes);
  if (header.capacity() < json_bytes + kBodyPadding) header.reserve(json_bytes + kBodyPadding);
  const std::string_view text = WithoutByteOrderMark(header);
  if (!text.empty()) PD_RETURN_IF_ERROR(WithContext(RefuseLookalikes(text), "the request"));
  json::parser parser;
  json::document document;
  const simdjson::error_code unread =
      parser.iterate(text, text.size() + kBodyPadding).get(document);
  if (unread == simdjson::MEMALLOC) return absl::ResourceExhaustedError("out of memory");
  if (unread != simdjson::SUCCESS) {
    return Invalid("the request is not valid JSON: ", simdjson::error_message(unread));
  }
  try {
    if (json::json_type(document.type()) != json::json_type::object) {
      return Invalid("expected the request to be a JSON object");
    }
    RequestReader(std::string_view(body).substr(json_bytes), message).Read(document.get_object());
    if (document.current_location().error() == simdjson::OUT_OF_BOUNDS) return absl::OkStatus();
    return Invalid("the request is not valid JSON: other text follows it");
  } catch (const Refusal& refusal) {
    return refusal.status;
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::INCOMPLETE_ARRAY_OR_OBJECT) {
      return Invalid("the request is not valid JSON: it breaks off, or other text follows it");
    }
    return SyntaxError(text, document);
  }
}

}  // namespace predictd::server
