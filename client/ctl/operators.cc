// `predictctl op` and `predictctl ops`.
#include <unistd.h>

#include <set>

#include "client/ctl/commands.h"
#include "client/ctl/local.h"
#include "client/ctl/output_files.h"
#include "client/ctl/reports.h"
#include "client/introspection.h"
#include "core/operators/call.h"
#include "core/operators/reference.h"

namespace predictd::ctl {
namespace {

// What stands before the first '=', if anything does.
std::string NameIn(const std::string& argument) {
  const size_t equals = argument.find('=');
  return equals == std::string::npos ? "" : argument.substr(0, equals);
}

// Files keep their own dtypes, and random inputs are float32.
absl::StatusOr<std::vector<NamedTensor>> MakeOperands(const InputOptions& options) {
  std::vector<NamedTensor> operands;
  for (const std::string& argument : options.files) {
    const std::string name = access(argument.c_str(), F_OK) == 0 ? "" : NameIn(argument);
    PD_ASSIGN_OR_RETURN(Tensor tensor,
                        ReadTensor(name.empty() ? argument : argument.substr(name.size() + 1)));
    operands.push_back({name, std::move(tensor)});
  }
  // An input may repeat, so each goes by its number meanwhile.
  InputOptions numbered{.random = true};
  std::vector<TensorSpec> specs;
  for (const std::string& argument : options.shapes) {
    specs.push_back({.name = Text(specs.size())});
    numbered.shapes.push_back(Text(specs.back().name, "=", argument));
  }
  PD_ASSIGN_OR_RETURN(const std::vector<NamedTensor> random, MakeInputs(numbered, specs));
  for (size_t i = 0; i < random.size(); ++i) {
    operands.push_back({NameIn(options.shapes[i]), random[i].tensor});
  }
  return operands;
}

absl::StatusOr<std::vector<NamedTensor>> Call(const Options& options, const OperatorCall& call) {
  if (options.names_server) {
    PD_ASSIGN_OR_RETURN(const client::Client client, NewClient(options.connection));
    return client::Introspection(client).CallOperator(call);
  }
  PD_ASSIGN_OR_RETURN(const std::shared_ptr<const Device> device, OpenDevice(options));
  return CallOperator(call, device);
}

absl::Status List(const Options& options, bool only_callable) {
  const OperatorOptions& wanted = options.operators;
  PD_ASSIGN_OR_RETURN(const std::vector<ListedOperator> operators,
                      FindOperators({wanted.format, wanted.category, wanted.name, only_callable}));
  if (options.json) return PrintText(AsJson(operators));
  if (wanted.markdown) return PrintText(OperatorPage(operators));
  return PrintText(wanted.name.empty() ? OperatorIndex(operators) : OperatorDetails(operators));
}

}  // namespace

absl::Status CheckOperatorOptions(const OperatorOptions& options) {
  std::set<std::string> keys;
  for (const std::string& attribute : options.attributes) {
    const std::string key = NameIn(attribute);
    if (key.empty()) return Invalid("--attr: expected KEY=VALUE, found ", Quoted(attribute));
    if (!keys.insert(key).second) return Invalid("--attr is given twice for ", Quoted(key));
  }
  if (options.format.empty() && options.category.empty()) return absl::OkStatus();
  const absl::Status found = FindOperators({options.format, options.category}).status();
  return absl::IsInvalidArgument(found) ? found : absl::OkStatus();
}

absl::Status Op(const Options& options) {
  if (options.operators.list) return List(options, /*only_callable=*/true);
  OperatorCall call{.op = options.operators.name};
  for (const std::string& attribute : options.operators.attributes) {
    const std::string key = NameIn(attribute);
    call.attributes[key] = attribute.substr(key.size() + 1);
  }
  PD_ASSIGN_OR_RETURN(call.inputs, MakeOperands(options.inputs));
  OperatorReport report{.op = call.op};
  PD_ASSIGN_OR_RETURN(report.outputs, Call(options, call));
  if (!options.output_dir.empty()) {
    PD_ASSIGN_OR_RETURN(report.saved_paths, SaveOutputs(options.output_dir, report.outputs));
  }
  return Print(options, report);
}

absl::Status Ops(const Options& options) { return List(options, /*only_callable=*/false); }

}  // namespace predictd::ctl
