#include "server/http/json_messages.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "absl/strings/ascii.h"
#include "core/base/json_nesting.h"
#include "core/base/saved_text.h"
#include "protos/inference.pb.h"
#include "server/http/json_text.h"

namespace predictd::server {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

absl::Status ParseJson(const std::string& body, pb::Message& message) {
  PD_RETURN_IF_ERROR(WithContext(CheckJsonNesting(body, kMaxNestingInMessage), "the request"));
  const auto status = pb::util::JsonStringToMessage(body, &message);
  if (status.ok()) return absl::OkStatus();
  PD_RETURN_IF_ERROR(WithContext(CheckJsonSyntax(body), "the request"));
  return Invalid("cannot read the request's JSON: ", Quoted(status.message().ToString()));
}

// In REST a parameter is a bare value.
absl::Status ReadParameters(const std::string& body,
                            pb::Map<std::string, inference::ModelRepositoryParameter>& parameters) {
  pb::Struct object;
  PD_RETURN_IF_ERROR(ParseJson(body, object));
  for (const auto& [key, value] :
       (*object.mutable_fields())["parameters"].struct_value().fields()) {
    inference::ModelRepositoryParameter& parameter = parameters[key];
    if (value.has_string_value()) parameter.set_string_param(value.string_value());
    if (value.has_bool_value()) parameter.set_bool_param(value.bool_value());
  }
  return absl::OkStatus();
}

std::string ObjectJson(const pb::Message& message);

// `index` is that of an entry of a repeated field, or else -1.
std::string ValueJson(const pb::Message& m, const Field* field, int index = -1) {
  const pb::Reflection& in = *m.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return index < 0 ? (in.*single)(m, field) : (in.*repeated)(m, field, index);
  };
  using R = pb::Reflection;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return Text(get(&R::GetInt32, &R::GetRepeatedInt32));
    case Field::CPPTYPE_INT64:
      return Text(get(&R::GetInt64, &R::GetRepeatedInt64));
    case Field::CPPTYPE_UINT32:
      return Text(get(&R::GetUInt32, &R::GetRepeatedUInt32));
    case Field::CPPTYPE_UINT64:
      return Text(get(&R::GetUInt64, &R::GetRepeatedUInt64));
    case Field::CPPTYPE_FLOAT:
      return Text(double{get(&R::GetFloat, &R::GetRepeatedFloat)});
    case Field::CPPTYPE_DOUBLE:
      return Text(get(&R::GetDouble, &R::GetRepeatedDouble));
    case Field::CPPTYPE_BOOL:
      return get(&R::GetBool, &R::GetRepeatedBool) ? "true" : "false";
    case Field::CPPTYPE_ENUM:
      return JsonString(get(&R::GetEnum, &R::GetRepeatedEnum)->name());
    case Field::CPPTYPE_STRING:
      return JsonString(get(&R::GetString, &R::GetRepeatedString));
    case Field::CPPTYPE_MESSAGE:
      break;
  }
  return ObjectJson(index < 0 ? in.GetMessage(m, field) : in.GetRepeatedMessage(m, field, index));
}

std::string MapEntryJson(const pb::Message& entry) {
  const std::string key = ValueJson(entry, entry.GetDescriptor()->map_key());
  return Text(key.starts_with('"') ? key : JsonString(key), ":",
              ValueJson(entry, entry.GetDescriptor()->map_value()));
}

std::string FieldJson(const pb::Message& message, const Field* field) {
  if (!field->is_repeated()) return ValueJson(message, field);
  const pb::Reflection& reflection = *message.GetReflection();
  std::string entries;
  for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
    if (i > 0) entries += ',';
    entries += field->is_map() ? MapEntryJson(reflection.GetRepeatedMessage(message, field, i))
                               : ValueJson(message, field, i);
  }
  return field->is_map() ? Text("{", entries, "}") : Text("[", entries, "]");
}

std::string ObjectJson(const pb::Message& message) {
  const pb::Descriptor& type = *message.GetDescriptor();
  std::string fields;
  for (int i = 0; i < type.field_count(); ++i) {
    const Field* field = type.field(i);
    if (field->has_presence() && !message.GetReflection()->HasField(message, field)) continue;
    fields +=
        Text(fields.empty() ? "" : ",", JsonString(field->name()), ":", FieldJson(message, field));
  }
  return Text("{", fields, "}");
}

}  // namespace

absl::Status ReadCallBody(const std::string& bytes, pb::Message& request) {
  const std::string body(WithoutByteOrderMark(bytes));
  if (absl::StripAsciiWhitespace(body).empty()) return absl::OkStatus();
  if (auto* load = dynamic_cast<inference::RepositoryModelLoadRequest*>(&request)) {
    return ReadParameters(body, *load->mutable_parameters());
  }
  if (auto* unload = dynamic_cast<inference::RepositoryModelUnloadRequest*>(&request)) {
    return ReadParameters(body, *unload->mutable_parameters());
  }
  return ParseJson(body, request);
}

std::string CallReplyJson(const pb::Message& reply) {
  if (const auto* wrapper = dynamic_cast<const inference::ModelConfigResponse*>(&reply)) {
    return ObjectJson(wrapper->config());
  }
  if (dynamic_cast<const inference::RepositoryIndexResponse*>(&reply) != nullptr) {
    return FieldJson(reply, reply.GetDescriptor()->FindFieldByName("models"));
  }
  if (const auto* status =
          dynamic_cast<const inference::SystemSharedMemoryStatusResponse*>(&reply)) {
    const auto region_json = [](const auto& entry) { return ObjectJson(entry.second); };
    return Text("[", CommaList(status->regions(), region_json), "]");
  }
  if (dynamic_cast<const inference::CudaSharedMemoryStatusResponse*>(&reply) != nullptr)
    return "[]";
  return ObjectJson(reply);
}

}  // namespace predictd::server
