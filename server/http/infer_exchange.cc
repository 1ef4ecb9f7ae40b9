#include "server/http/infer_exchange.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "protos/inference.pb.h"
#include "protos/tensor_codec.h"
#include "server/http/json_request.h"
#include "server/http/json_text.h"
#include "server/protocol/inflate.h"
#include "server/protocol/parameters.h"

namespace predictd::server {
namespace {

using Message = inference::ModelInferRequest;
using Output = inference::ModelInferResponse::InferOutputTensor;

// As text, each takes up to 25 bytes and far longer to write.
constexpr int64_t kMaxJsonValues = int64_t{1} << 25;

// The shape that `bytes` of an input have, if that leaves one choice. As in Triton, a batch is one
// row where another axis is open too.
absl::StatusOr<Shape> ShapeOfBareBody(const PublicTensor& input, size_t bytes) {
  Shape shape = input.shape;
  if (std::ranges::count(shape, TensorSpec::kAnySize) > 1 && shape[0] == TensorSpec::kAnySize) {
    shape[0] = 1;
  }
  if (std::ranges::count(shape, TensorSpec::kAnySize) > 1) {
    return Invalid("a body without JSON cannot give the open sizes of ", input.shape);
  }
  if (auto* open = std::ranges::find(shape, TensorSpec::kAnySize); open != shape.end()) {
    *open = 1;
    *open = bytes / std::max<size_t>(1, TensorType{input.dtype, shape}.bytes());
  }
  return shape;
}

// The whole body is the model's only input.
absl::Status ReadBareBody(std::string body, const ModelInterface& model, Message& message) {
  if (model.inputs.size() != 1) {
    return Invalid("a body without JSON needs a model with one input, and this has ",
                   model.inputs.size());
  }
  auto& input = *message.add_inputs();
  input.set_name(model.inputs[0].name);
  (*message.mutable_parameters())["binary_data_output"].set_bool_param(true);
  if (model.image && image::IsPicture(body)) {
    input.set_datatype(std::string(kBytesDatatype));
    input.add_shape(1);
    input.mutable_contents()->add_bytes_contents(std::move(body));
    return absl::OkStatus();
  }
  PD_ASSIGN_OR_RETURN(const Shape shape, ShapeOfBareBody(model.inputs[0], body.size()));
  input.set_datatype(std::string(DatatypeName(model.inputs[0].dtype)));
  input.mutable_shape()->Add(shape.begin(), shape.end());
  message.add_raw_input_contents(std::move(body));
  return absl::OkStatus();
}

absl::Status AppendData(const Output& output, const std::string& raw, std::string& json) {
  const Shape shape(output.shape().begin(), output.shape().end());
  if (output.datatype() == kBytesDatatype) {
    PD_ASSIGN_OR_RETURN(const auto elements, SplitBytesElements(raw, shape.elements()));
    json += Text("[", CommaList(elements, JsonString), "]");
    return absl::OkStatus();
  }
  PD_ASSIGN_OR_RETURN(const DType dtype, ParseDatatype(output.datatype()));
  PD_ASSIGN_OR_RETURN(const Tensor tensor,
                      Tensor::Borrow({dtype, shape}, std::as_bytes(std::span(raw))));
  return AppendJsonList(tensor, json);
}

class RestInfer final : public HttpExchange,
                        public InferExchange,
                        public std::enable_shared_from_this<RestInfer> {
 public:
  RestInfer(Service& service, Admission::InFlight in_flight, std::string model, std::string version)
      : service_(service),
        in_flight_(std::move(in_flight)),
        ticket_(service.admission().NewTicket()),
        model_(std::move(model)),
        version_(std::move(version)) {}

  absl::Status ReadHeaders(const HttpRequest& request) {
    const std::string length(request.Header("inference-header-content-length"));
    if (!length.empty() && !absl::SimpleAtoi(length, &json_bytes_.emplace())) {
      return Invalid("expected a number for Inference-Header-Content-Length, found ",
                     Quoted(length));
    }
    const std::string coding =
        absl::AsciiStrToLower(std::string(request.Header("content-encoding")));
    if (coding.empty() || coding == "identity") return absl::OkStatus();
    if (coding != "gzip" && coding != "deflate") {
      return Unsupported("expected the Content-Encoding gzip or deflate, found ", Quoted(coding));
    }
    is_compressed_ = true;
    return service_.admission().CheckCompressionAllowed();
  }

  bool MustWait(size_t body_bytes) override {
    if (body_bytes > service_.options().max_request_bytes || ticket_.Resize(body_bytes))
      return false;
    const auto model = service_.repository().FindServed(model_, version_);
    return model.ok() && (*model)->served->CheckRoom(QueuedBytes(body_bytes)).ok();
  }

  std::optional<HttpResponse> Reserve(size_t body_bytes) override {
    absl::Status status = service_.admission().Reserve(ticket_, body_bytes);
    if (status.ok())
      status = service_.admission().CheckQueue(model_, version_, QueuedBytes(body_bytes));
    if (status.ok()) return std::nullopt;
    return ErrorResponse(status);
  }

  std::optional<HttpResponse> GiveWay(ByteBudget::Clock::time_point time) override {
    const absl::Status status = service_.admission().CheckNotInTheWay(ticket_, time);
    if (status.ok()) return std::nullopt;
    return ErrorResponse(status);
  }

  void Serve(std::string body, std::stop_token cancellation, HttpRespond respond) override {
    body_ = std::move(body);
    respond_ = std::move(respond);
    service_.Infer(shared_from_this(), {.ticket = std::move(ticket_),
                                        .bytes = body_.size(),
                                        .is_compressed = is_compressed_,
                                        .cancellation = std::move(cancellation)});
  }

  absl::Status ReadRequest(Message& message) override {
    std::string body = std::move(body_);
    if (is_compressed_) {
      PD_ASSIGN_OR_RETURN(body, Inflate(body, service_.options().max_request_bytes));
    }
    message.set_model_name(model_);
    message.set_model_version(version_);
    const size_t json_bytes = json_bytes_.value_or(body.size());
    if (json_bytes > body.size()) {
      return Invalid("Inference-Header-Content-Length is ", json_bytes, ", and the body has only ",
                     body.size(), " bytes");
    }
    if (json_bytes_ == 0) {
      PD_ASSIGN_OR_RETURN(const auto entry, service_.repository().FindServed(model_, version_));
      PD_RETURN_IF_ERROR(ReadBareBody(std::move(body), entry->served->interface(), message));
    } else {
      PD_RETURN_IF_ERROR(ReadInferBody(std::move(body), json_bytes, message));
    }
    return ChooseBinaryOutputs(message);
  }

  absl::Status WriteReply(inference::ModelInferResponse& reply, ByteBudget::Ticket room) override {
    PD_RETURN_IF_ERROR(WriteBody(reply));
    PD_RETURN_IF_ERROR(service_.admission().ReserveReply(room, response_.body.size()));
    response_.room = std::make_shared<ByteBudget::Ticket>(std::move(room));
    return absl::OkStatus();
  }

  void Finish(const absl::Status& status) override {
    if (!status.ok()) response_ = ErrorResponse(status);
    response_.kept_until_sent = in_flight_;
    respond_(std::move(response_));
  }

 private:
  // Only binary tensors take as much in the queue as in the body.
  size_t QueuedBytes(size_t body_bytes) const {
    return body_bytes - std::min(body_bytes, json_bytes_.value_or(body_bytes));
  }

  absl::Status ChooseBinaryOutputs(const Message& message) {
    PD_ASSIGN_OR_RETURN(is_binary_by_default_,
                        SwitchParameter(message.parameters(), "binary_data_output", false));
    for (const auto& output : message.outputs()) {
      PD_ASSIGN_OR_RETURN(const bool is_binary, SwitchParameter(output.parameters(), "binary_data",
                                                                is_binary_by_default_));
      if (is_binary != is_binary_by_default_) excepted_outputs_.insert(output.name());
    }
    return absl::OkStatus();
  }

  absl::Status WriteBody(const inference::ModelInferResponse& reply) {
    std::string& body = response_.body;
    body = Text(R"({"model_name":)", JsonString(reply.model_name()), R"(,"model_version":)",
                JsonString(reply.model_version()));
    if (!reply.id().empty()) body += Text(R"(,"id":)", JsonString(reply.id()));
    body += R"(,"outputs":[)";
    std::vector<const std::string*> binary;
    for (int i = 0; i < reply.outputs_size(); ++i) {
      if (i > 0) body += ',';
      PD_RETURN_IF_ERROR(AppendOutput(reply.outputs(i), reply.raw_output_contents(i), binary));
    }
    body += "]}";
    if (binary.empty()) return absl::OkStatus();
    response_.content_type = "application/octet-stream";
    response_.headers["Inference-Header-Content-Length"] = Text(body.size());
    for (const std::string* raw : binary) body += *raw;
    return absl::OkStatus();
  }

  absl::Status CountJsonValues(const Output& output) {
    json_values_ += Shape(output.shape().begin(), output.shape().end()).elements();
    if (json_values_ <= kMaxJsonValues) return absl::OkStatus();
    return absl::ResourceExhaustedError(Text("output ", Quoted(output.name()), ": a reply holds ",
                                             kMaxJsonValues, " values as JSON, and this needs ",
                                             json_values_, "; ask for binary_data"));
  }

  absl::Status AppendOutput(const Output& output, const std::string& raw,
                            std::vector<const std::string*>& binary) {
    std::string& json = response_.body;
    json += Text(R"({"name":)", JsonString(output.name()), R"(,"datatype":")", output.datatype(),
                 R"(","shape":)", Shape(output.shape().begin(), output.shape().end()));
    if (UsesSharedMemory(output.parameters())) {
      // No more is said: Triton's C++ client takes any parameters to mean binary data.
    } else if (is_binary_by_default_ != excepted_outputs_.contains(output.name())) {
      json += Text(R"(,"parameters":{"binary_data_size":)", raw.size(), "}");
      binary.push_back(&raw);
    } else {
      PD_RETURN_IF_ERROR(CountJsonValues(output));
      json += R"(,"data":)";
      PD_RETURN_IF_ERROR(AppendData(output, raw, json));
    }
    json += '}';
    return absl::OkStatus();
  }

  Service& service_;
  const Admission::InFlight in_flight_;
  ByteBudget::Ticket ticket_;
  const std::string model_;
  const std::string version_;
  std::optional<size_t> json_bytes_;
  bool is_compressed_ = false;
  std::string body_;

  bool is_binary_by_default_ = false;
  std::set<std::string> excepted_outputs_;
  int64_t json_values_ = 0;
  HttpResponse response_;
  HttpRespond respond_;
};

}  // namespace

HttpRouting BeginInfer(Service& service, const HttpRequest& request, std::string model,
                       std::string version) {
  absl::StatusOr<Admission::InFlight> in_flight = service.admission().Admit();
  if (!in_flight.ok()) return ErrorResponse(in_flight.status());
  auto exchange = std::make_shared<RestInfer>(service, *std::move(in_flight), std::move(model),
                                              std::move(version));
  if (const absl::Status status = exchange->ReadHeaders(request); !status.ok()) {
    return ErrorResponse(status);
  }
  return exchange;
}

}  // namespace predictd::server
