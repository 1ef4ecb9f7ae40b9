// Writes an ONNX model as a Script, with its functions inlined.
#pragma once

#include "core/flow/script.h"
#include "core/frontends/onnx/document.h"
#include "core/frontends/onnx/tensors.h"

namespace predictd::onnx {

// The document's graphs must have been arranged, and all their operators must be known. The script
// does not refer to the document.
absl::StatusOr<flow::Script> Translate(const Document& document, TensorReader& tensors);

}  // namespace predictd::onnx
