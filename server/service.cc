#include "server/service.h"

#include <malloc.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/guarded.h"
#include "protos/inference.pb.h"
#include "server/protocol/infer_messages.h"
#include "server/scheduler/refusal.h"

namespace predictd::server {
namespace {

using Clock = std::chrono::steady_clock;

// Up to these sizes, handing the work to another thread would cost more than it spares.
constexpr size_t kMaxInlineRequestBytes = size_t{256} << 10;
constexpr size_t kMaxInlineOutputBytes = size_t{64} << 10;

constexpr size_t kHugeRequestBytes = size_t{4} << 20;

// Each may hold a whole request twice, so a large machine does not get one for each core.
int PoolThreads(int most) {
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 2, 2, most);
}

}  // namespace

// One request, from its arrival to its reply. Each step passes it on to the next, or ends it.
class Service::Inference : public std::enable_shared_from_this<Inference> {
 public:
  Inference(Service& service, std::shared_ptr<InferExchange> exchange, Arrival arrival)
      : exchange_(std::move(exchange)), service_(service), arrival_(std::move(arrival)) {}

  void Start() {
    if (arrival_.bytes <= kMaxInlineRequestBytes && !arrival_.is_compressed) {
      return Run(&Inference::Parse);
    }
    is_on_pool_ = true;
    Post(service_.message_pool_, &Inference::Parse);
  }

 private:
  // An error ends the request. With OK the step has passed it on.
  using Step = absl::Status (Inference::*)();

  void Run(Step step) {
    const absl::Status status = Guarded([&] { return (this->*step)(); });
    if (!status.ok()) Finish(status);
  }

  void Post(WorkPool& pool, Step step) {
    pool.Post([self = shared_from_this(), step] { self->Run(step); });
  }

  absl::Status Parse() {
    message_ = std::make_shared<inference::ModelInferRequest>();
    PD_RETURN_IF_ERROR(exchange_->ReadRequest(*message_));
    id_ = message_->id();
    const std::string& version = message_->model_version();
    PD_ASSIGN_OR_RETURN(model_, service_.repository_.Find(message_->model_name(), version));
    PD_RETURN_IF_ERROR(model_->CheckServes(version));
    TrimIfFlooded();
    if (is_on_pool_ || !ReadsSharedMemory(*message_)) return Decode();
    Post(service_.message_pool_, &Inference::Decode);
    return absl::OkStatus();
  }

  // Large requests arrive in pieces on several threads, and malloc keeps the most that each thread
  // has freed. Beside a queue that is nearly full, that is worth the page faults of giving back.
  void TrimIfFlooded() const {
    if (arrival_.bytes < kHugeRequestBytes) return;
    if (!model_->served->CheckRoom(service_.options_.max_receiving_bytes).ok()) malloc_trim(0);
  }

  absl::Status Decode() {
    PD_RETURN_IF_ERROR(model_->served->CheckRoom());
    PD_ASSIGN_OR_RETURN(decoded_, DecodeRequest(std::exchange(message_, nullptr), interface(),
                                                service_.shared_memory_, service_.options_));
    return decoded_.pictures ? QueuePictures() : Submit();
  }

  // Small files can make a large batch, so that is held to the limits on tensors.
  absl::Status CheckRoomForBatch() const {
    const image::Preprocessing& preprocessing = *interface().image;
    const TensorType batch{interface().FindInput(preprocessing.input)->dtype,
                           preprocessing.BatchShape(std::ssize(decoded_.pictures->files))};
    const size_t limit = service_.options_.max_request_bytes;
    if (batch.bytes() <= limit) return model_->served->CheckRoom(batch.bytes());
    return absl::ResourceExhaustedError(Text(
        "input ", Quoted(preprocessing.input), ": the pictures become ", batch, ", which takes ",
        batch.bytes(), " bytes, and the limit is ", limit, " (--max-request-bytes)"));
  }

  absl::Status QueuePictures() {
    PD_RETURN_IF_ERROR(CheckRoomForBatch());
    size_t bytes = 0;
    for (const std::string_view file : decoded_.pictures->files) bytes += file.size();
    ByteBudget::Ticket ticket(service_.waiting_pictures_);
    if (!ticket.Resize(std::max(bytes, arrival_.bytes))) {
      return Overloaded(Text("the pictures waiting to be decoded would take more than ",
                             ByteSize(service_.options_.max_receiving_bytes),
                             " (--max-receiving-bytes)"));
    }
    arrival_.ticket = std::move(ticket);
    Post(service_.picture_pool_, &Inference::DecodePictures);
    return absl::OkStatus();
  }

  absl::Status DecodePictures() {
    if (std::chrono::system_clock::now() > arrival_.deadline) {
      return absl::DeadlineExceededError("the deadline passed before the pictures were decoded");
    }
    if (arrival_.cancellation.stop_requested()) return absl::CancelledError("the client has gone");
    PD_RETURN_IF_ERROR(CheckRoomForBatch());  // The queue may have filled meanwhile.

    const image::Preprocessing& preprocessing = *interface().image;
    absl::StatusOr<Tensor> batch = image::Preprocess(
        preprocessing, decoded_.pictures->files, interface().FindInput(preprocessing.input)->dtype,
        {.pixels = service_.options_.max_image_pixels, .flag = "--max-image-pixels"});
    PD_RETURN_IF_ERROR(WithContext(batch.status(), Text("input ", Quoted(preprocessing.input))));
    decoded_.pictures.reset();
    decoded_.request.inputs.push_back({preprocessing.input, *std::move(batch)});
    return Submit();
  }

  absl::Status Submit() {
    Request request = std::move(decoded_.request);
    request.id = id_;
    request.cancellation = arrival_.cancellation;
    request.deadline = arrival_.deadline;
    const ByteBudget::Ticket ticket = std::move(arrival_.ticket);
    const Repository::Entry model = model_;  // The reply may be out before `Submit` returns.
    model->served->Submit(std::move(request),
                          std::bind_front(&Inference::OnRun, shared_from_this()));
    return absl::OkStatus();
  }

  void OnRun(absl::StatusOr<Outputs> outputs, const Timing& timing) {
    timing_ = timing;
    if (!outputs.ok()) return Finish(outputs.status());
    outputs_ = *std::move(outputs);
    size_t bytes = 0;
    for (const NamedTensor& output : outputs_) bytes += output.tensor.type().bytes();
    if (bytes <= kMaxInlineOutputBytes) return Run(&Inference::Reply);
    // Already, since outputs may come faster than the pool encodes them.
    const absl::Status reserved = service_.admission_.ReserveReply(reply_room_, bytes);
    if (!reserved.ok()) return Finish(reserved);
    Post(service_.message_pool_, &Inference::Reply);
  }

  absl::Status Reply() {
    const Clock::time_point start = Clock::now();
    inference::ModelInferResponse reply;
    reply.set_model_name(model_->name);
    reply.set_model_version(Text(model_->version));
    reply.set_id(id_);
    PD_RETURN_IF_ERROR(EncodeOutputs(outputs_, decoded_.forms, interface(), reply));
    outputs_.clear();
    PD_RETURN_IF_ERROR(service_.admission_.ReserveReply(reply_room_, reply.ByteSizeLong()));
    PD_RETURN_IF_ERROR(exchange_->WriteReply(reply, std::move(reply_room_)));
    timing_.encoding = Clock::now() - start;
    Finish(absl::OkStatus());
    return absl::OkStatus();
  }

  void Finish(const absl::Status& status) {
    if (RefusalOf(status) == Refusal::kQueueFull) service_.admission_.NoteFullQueue();
    if (model_) {
      model_->metrics->RecordRequest(status, Clock::now() - start_, timing_, id_);
    } else {
      service_.metrics_.RecordUnroutedRequest(status);
    }
    // First, so that a client's next request does not find this one still counted.
    arrival_.ticket = {};
    reply_room_ = {};
    exchange_->Finish(status);
  }

  const ModelInterface& interface() const { return model_->served->interface(); }

  // First, so that it goes last: the service may end as soon as it has.
  const std::shared_ptr<InferExchange> exchange_;
  Service& service_;
  Arrival arrival_;
  const Clock::time_point start_ = Clock::now();
  bool is_on_pool_ = false;

  std::shared_ptr<inference::ModelInferRequest> message_;
  std::string id_;
  Repository::Entry model_;
  DecodedRequest decoded_;
  Timing timing_;
  Outputs outputs_;
  ByteBudget::Ticket reply_room_ = service_.admission_.NewReplyTicket();
};

Service::Service(const Repository& repository, ModelControl& control, const Health& health,
                 Metrics& metrics, const ServiceOptions& options, Tokens tokens)
    : repository_(repository),
      control_(control),
      health_(health),
      metrics_(metrics),
      options_(options),
      shared_memory_(options.allow_shared_memory),
      waiting_pictures_(options.max_receiving_bytes),
      picture_pool_(PoolThreads(16)),
      message_pool_(PoolThreads(4)),
      admission_(repository, metrics, options, std::move(tokens)) {}

void Service::Infer(std::shared_ptr<InferExchange> exchange, Arrival arrival) {
  std::make_shared<Inference>(*this, std::move(exchange), std::move(arrival))->Start();
}

std::string Service::RenderMetrics() const {
  std::vector<ModelSample> samples;
  for (const Repository::Entry& entry : repository_.List()) {
    if (!entry->metrics) continue;
    samples.push_back({.name = entry->name,
                       .version = entry->version,
                       .is_ready = entry->served != nullptr,
                       .plan_cache = entry->served ? entry->served->model().plan_cache_stats()
                                                   : PlanCacheStats()});
  }
  return metrics_.Render(samples);
}

}  // namespace predictd::server
