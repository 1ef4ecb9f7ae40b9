// Gives stored tensors their elements.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/frontends/onnx/document.h"
#include "core/tensor/tensor.h"

namespace predictd::onnx {

// Where the array's external data is. Fails unless the location lies below the model's folder as it
// is spelled; links are not looked at.
absl::StatusOr<std::string> ExternalPath(const std::string& model_path, const StoredArray& array);

// Elements are copied, not mapped, so that later changes to the files do no harm.
class TensorReader {
 public:
  // `model` is the file at `model_path`, and must outlive this.
  TensorReader(std::string model_path, const OpenFile& model)
      : model_path_(std::move(model_path)), model_(model) {}

  // Reads each tensor once, however often it is asked for.
  absl::StatusOr<Tensor> Read(const StoredTensor& stored);

  // Of all that has been read.
  size_t bytes() const { return bytes_; }

 private:
  absl::StatusOr<Tensor> ReadArray(const StoredArray& array);
  absl::StatusOr<Tensor> ReadExternal(const StoredArray& array, const TensorType& type);
  absl::StatusOr<Tensor> ReadSparse(const StoredTensor& stored);
  absl::StatusOr<std::filesystem::path> Confined(const std::string& path) const;
  // Counts bytes that no file holds.
  absl::Status Grow(int64_t bytes);

  std::string model_path_;
  const OpenFile& model_;
  std::map<const StoredTensor*, Tensor> tensors_;
  std::map<std::filesystem::path, int64_t> unread_bytes_;  // Of each external file.
  int64_t growth_ = 0;
  size_t bytes_ = 0;
};

}  // namespace predictd::onnx
