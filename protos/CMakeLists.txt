# pkg-config, because Debian's CMake package for gRPC insists on every language's plugin.
find_package(PkgConfig REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET GLOBAL grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set(generated_sources)

# generate_proto(NAME [SERVICE] [IMPORTS files...]): "protos/NAME.pb.h", and with SERVICE also
# "protos/NAME.grpc.pb.h".
function(generate_proto name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SERVICE" "" "IMPORTS")
  set(stem ${generated}/protos/${name})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(flags --cpp_out=${generated})
  if(arg_SERVICE)
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    list(APPEND flags --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR} ${flags}
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto ${arg_IMPORTS}
    VERBATIM)
  set(generated_sources ${generated_sources} ${outputs} PARENT_SCOPE)
endfunction()

generate_proto(health)
generate_proto(model_config)
generate_proto(inference SERVICE IMPORTS model_config.proto)
generate_proto(introspection SERVICE)

predictd_library(predictd_protos
  SOURCES config_text.cc introspection_codec.cc tensor_codec.cc ${generated_sources}
  PUBLIC predictd_tensor PkgConfig::grpc)
target_include_directories(predictd_protos SYSTEM PUBLIC ${generated})
# Generated code is not ours to fix, and full optimisation only slows its build.
set_source_files_properties(${generated_sources} PROPERTIES COMPILE_OPTIONS "-w;-O1")
