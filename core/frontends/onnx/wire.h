// Walks the fields of a protobuf file. Generated classes would hold every weight in memory, a
// second time, and would let a small file ask for any number of messages.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "core/frontends/onnx/open_file.h"

namespace predictd::onnx {

// Keeps the first error, and from then on finds no fields and yields empty values.
class Wire {
 public:
  // Is given a field's number, and takes its value with one of the calls below, or else leaves it.
  using FieldReader = absl::FunctionRef<void(int)>;

  // `file` must outlive this.
  explicit Wire(const OpenFile& file);
  ~Wire();

  // Reads the whole file as one message.
  absl::Status ReadFile(FieldReader read_field);

  void Message(FieldReader read_field);
  int64_t Int();
  std::string String();
  // Skips the bytes, and says where they are.
  Extent Bytes();
  // These two take a repeated field, packed or not. `width` is that of one number.
  void Ints(absl::FunctionRef<void(int64_t)> add);
  void AppendFixed(int width, std::string& bytes);

 private:
  struct Stream;

  void ReadFields(FieldReader read_field);
  // Whether the field has that wire type. It then counts as taken.
  bool Take(int wire_type);
  int Length();
  int64_t Varint();
  void Check(bool holds);

  std::unique_ptr<Stream> stream_;
  uint32_t tag_ = 0;  // Of the field whose value comes next, or 0 once that is taken.
  int64_t items_ = 0;
  int depth_ = 0;
  absl::Status status_;
};

}  // namespace predictd::onnx
