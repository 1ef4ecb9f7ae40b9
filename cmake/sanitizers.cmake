# Instruments every target. Needs Clang, for libFuzzer and for an OpenMP that ThreadSanitizer can follow.
set(PREDICTD_SANITIZE "" CACHE STRING "Empty, `address` (with UBSan and the fuzzer) or `thread`")

if(PREDICTD_SANITIZE STREQUAL "address")
  # The tests and the fuzzer share one build. The assertions catch an index that is past a
  # container's end but still inside its memory.
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -D_GLIBCXX_ASSERTIONS
    -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/unguided.txt)
  add_link_options(-fsanitize=address,undefined)
elseif(PREDICTD_SANITIZE STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
  # With this macro protobuf's maps have other members than in its library, which is not sanitized.
  cmake_language(DEFER CALL set_property TARGET PkgConfig::grpc PkgConfig::protobuf_runtime
    APPEND PROPERTY INTERFACE_COMPILE_OPTIONS -U__SANITIZE_THREAD__)
elseif(PREDICTD_SANITIZE)
  message(FATAL_ERROR "PREDICTD_SANITIZE is `${PREDICTD_SANITIZE}`; it must be empty, `address` or `thread`")
else()
  return()
endif()

add_compile_options(-fno-omit-frame-pointer)
# ccache can keep Clang's precompiled headers only if they have no timestamps.
add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
