find_package(nlohmann_json REQUIRED)

predictd_library(predictd_base
  SOURCES file.cc json_nesting.cc labels.cc lookalikes.cc saved_text.cc status.cc text.cc
  PUBLIC absl::status absl::statusor absl::strings Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)
