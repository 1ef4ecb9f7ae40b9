#include "core/frontends/tensorflow/foreign_files.h"

#include <algorithm>
#include <filesystem>

#include "core/base/file.h"
#include "core/base/lookalikes.h"
#include "core/base/saved_text.h"

namespace predictd::tensorflow {
namespace {

// Enough to get past the comments that head a text file.
constexpr size_t kHeadBytes = 4096;

constexpr std::string_view kFreezeSavedModel =
    "`import tensorflow as tf; from tensorflow.python.framework.convert_to_constants import "
    "convert_variables_to_constants_v2 as freeze; m = tf.saved_model.load(FOLDER); "
    "g = freeze(m.signatures['serving_default']).graph.as_graph_def(add_shapes=True); "
    "tf.io.write_graph(g, '.', 'model.graphdef', as_text=False)`";

absl::Status IsSavedModel() {
  return Unsupported("this is a SavedModel; convert it to a frozen GraphDef in Python: ",
                     kFreezeSavedModel);
}

absl::Status IsKerasModel() {
  return Unsupported(
      "this is a Keras model; convert it to a frozen GraphDef in Python: `import keras; "
      "keras.models.load_model(FILE).export(FOLDER)`, and then ",
      kFreezeSavedModel);
}

absl::Status IsTextGraph() {
  return Unsupported(
      "this is a GraphDef in text form; convert it to the binary form in Python: `import "
      "tensorflow as tf; from google.protobuf import text_format; "
      "tf.io.write_graph(text_format.Parse(open(FILE).read(), tf.compat.v1.GraphDef()), '.', "
      "'model.graphdef', as_text=False)`");
}

// The first word of a text, after blank space and comments. Empty for binary data.
std::string_view FirstWord(std::string_view text) {
  const auto is_binary = [](unsigned char byte) { return byte < ' ' && !std::isspace(byte); };
  if (std::ranges::any_of(text, is_binary)) return "";
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with('#')) return text.substr(0, text.find_first_of(" \t\r\n:{"));
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  }
}

absl::Status CheckHead(std::string_view head) {
  PD_RETURN_IF_ERROR(RefuseLookalikes(head));
  if (head.starts_with("\x89HDF") || head.starts_with("PK\x03\x04")) return IsKerasModel();
  // Its first fields are the schema's version, which is 1, and a MetaGraphDef.
  if (head.starts_with("\x08\x01\x12")) return IsSavedModel();
  if (head.size() > 8 && head.substr(4, 4) == "TFL3") {
    return Unsupported("this is a TensorFlow Lite model; use the graph that it was made from");
  }
  const std::string_view word = FirstWord(WithoutByteOrderMark(head));
  if (word == "saved_model_schema_version" || word == "meta_graphs") return IsSavedModel();
  if (word == "node" || word == "library" || word == "versions") return IsTextGraph();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadGraphFile(const std::string& path) {
  const std::filesystem::path place(path);
  std::error_code ignored;
  if (std::filesystem::exists(place / "saved_model.pb", ignored) ||
      std::filesystem::exists(place / "saved_model.pbtxt", ignored)) {
    return IsSavedModel();
  }
  PD_ASSIGN_OR_RETURN(const std::string head, ReadFile(path, kHeadBytes));
  PD_RETURN_IF_ERROR(CheckHead(head));
  return ReadFile(path);
}

absl::Status IsLayersModel() {
  return Unsupported(
      "this is a Keras layers model; convert it to a graph model: `tensorflowjs_converter "
      "--input_format=tfjs_layers_model --output_format=tfjs_graph_model model.json FOLDER`");
}

absl::Status NotFrozen() {
  return Unsupported(
      "the graph is not frozen, and holds no values for its variables; restore them in a session "
      "and convert it: `tf.io.write_graph(tf.compat.v1.graph_util.convert_variables_to_constants("
      "session, session.graph_def, OUTPUT_NAMES), '.', 'model.graphdef', as_text=False)`");
}

}  // namespace predictd::tensorflow
