// Loads ONNX models.
#pragma once

#include <string>
#include <vector>

#include "core/graph/catalogue.h"
#include "core/graph/outline.h"
#include "core/graph/program.h"

namespace predictd::onnx {

// Only what the model's outputs need must be supported. `outputs`, unless it is empty, names the
// tensors that take their place.
absl::StatusOr<Program> LoadModel(const std::string& path,
                                  const std::vector<std::string>& outputs = {});

// Reads no weights, and opens no external data.
absl::StatusOr<Outline> ReadOutline(const std::string& path);

// The files of external data that the model names, whether or not they exist. Reads no weights.
// Empty if the model cannot be parsed.
std::vector<std::string> DataFiles(const std::string& path);

std::vector<OperatorEntry> ListOperators();

}  // namespace predictd::onnx
