#include "core/frontends/onnx/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <limits>

namespace predictd::onnx {
namespace {

namespace io = google::protobuf::io;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Of messages and strings, each of which takes far more memory than it does in the file.
constexpr int64_t kMaxItems = int64_t{1} << 23;
// Protobuf's own limit. A branch within a branch is three deeper.
constexpr int kMaxDepth = 100;

int WireTypeOf(uint32_t tag) { return static_cast<int>(tag & 7); }

}  // namespace

struct Wire::Stream {
  explicit Stream(const OpenFile& source) : size(source.size()), file(source.descriptor()) {}

  int64_t size;
  io::FileInputStream file;
  io::CodedInputStream coded{&file};
};

Wire::Wire(const OpenFile& file) : stream_(std::make_unique<Stream>(file)) {}
Wire::~Wire() = default;

absl::Status Wire::ReadFile(FieldReader read_field) {
  if (stream_->size >= std::numeric_limits<int>::max()) {
    return Invalid("an ONNX file must be under 2 GiB, found ", ByteSize(stream_->size),
                   ": save its weights as external data");
  }
  stream_->coded.PushLimit(static_cast<int>(stream_->size));
  ReadFields(read_field);
  return status_;
}

void Wire::ReadFields(FieldReader read_field) {
  io::CodedInputStream& coded = stream_->coded;
  while (status_.ok() && coded.BytesUntilLimit() > 0) {
    tag_ = coded.ReadTag();
    Check(tag_ >> 3 != 0);
    if (!status_.ok()) return;
    read_field(static_cast<int>(tag_ >> 3));
    if (tag_ == 0) continue;
    const int type = WireTypeOf(tag_);
    if (type == kVarint) {
      Int();
    } else if (type == kDelimited) {
      Bytes();
    } else {
      Check((type == kFixed32 && coded.Skip(4)) || (type == kFixed64 && coded.Skip(8)));
    }
  }
  tag_ = 0;
}

void Wire::Message(FieldReader read_field) {
  if (!Take(kDelimited)) return;
  if (depth_ == kMaxDepth) {
    status_ = Invalid("its messages are nested more than ", kMaxDepth, " deep");
    return;
  }
  const io::CodedInputStream::Limit outer = stream_->coded.PushLimit(Length());
  ++depth_;
  ReadFields(read_field);
  --depth_;
  stream_->coded.PopLimit(outer);
}

int64_t Wire::Int() { return Take(kVarint) ? Varint() : 0; }

std::string Wire::String() {
  std::string text;
  if (Take(kDelimited)) Check(stream_->coded.ReadString(&text, Length()));
  return text;
}

Extent Wire::Bytes() {
  if (!Take(kDelimited)) return {};
  const int length = Length();
  const Extent extent{stream_->coded.CurrentPosition(), length};
  Check(stream_->coded.Skip(length));
  return extent;
}

void Wire::Ints(absl::FunctionRef<void(int64_t)> add) {
  if (WireTypeOf(tag_) == kVarint) {
    add(Int());
    return;
  }
  if (!Take(kDelimited)) return;
  const io::CodedInputStream::Limit outer = stream_->coded.PushLimit(Length());
  while (status_.ok() && stream_->coded.BytesUntilLimit() > 0) add(Varint());
  stream_->coded.PopLimit(outer);
}

void Wire::AppendFixed(int width, std::string& bytes) {
  const bool is_packed = WireTypeOf(tag_) == kDelimited;
  const int single = width == 4 ? kFixed32 : kFixed64;
  if (!Take(is_packed ? kDelimited : single)) return;
  const int length = is_packed ? Length() : width;
  Check(length % width == 0);
  if (!status_.ok()) return;
  const size_t filled = bytes.size();
  bytes.resize(filled + length);
  Check(stream_->coded.ReadRaw(bytes.data() + filled, length));
}

bool Wire::Take(int wire_type) {
  Check(WireTypeOf(std::exchange(tag_, 0)) == wire_type);
  if (wire_type == kDelimited && ++items_ > kMaxItems) {
    status_.Update(Invalid("it holds more than ", kMaxItems, " messages and strings"));
  }
  return status_.ok();
}

int Wire::Length() {
  const int64_t length = Varint();
  const int left = stream_->coded.BytesUntilLimit();
  if (depth_ == 0 && length > left) {
    status_.Update(Invalid("it is cut short, or is not an ONNX model: expected ", length,
                           " more bytes at byte ", stream_->coded.CurrentPosition(), ", found ",
                           left));
  }
  Check(length >= 0 && length <= left);
  return status_.ok() ? static_cast<int>(length) : 0;
}

int64_t Wire::Varint() {
  uint64_t number = 0;
  Check(stream_->coded.ReadVarint64(&number));
  return static_cast<int64_t>(number);
}

void Wire::Check(bool holds) {
  if (holds || !status_.ok()) return;
  status_ = Invalid("it is damaged, or is not an ONNX model: the protobuf is malformed at byte ",
                    stream_->coded.CurrentPosition());
}

}  // namespace predictd::onnx
