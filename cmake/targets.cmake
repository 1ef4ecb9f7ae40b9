# The three kinds of target. Sources are named relative to the calling folder.

function(_predictd_configure target)
  # A project that embeds this one may have folders of the same names. Neither must see the other's.
  target_include_directories(${target} BEFORE PRIVATE ${PROJECT_SOURCE_DIR})
  # Containers count in size_t and tensors in int64_t; option structs are filled in part.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local> -Wno-sign-compare
    -Wno-missing-field-initializers)
  # GCC raises these falsely wherever it inlines Abseil's InlinedVector.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:
    -Wno-array-bounds -Wno-free-nonheap-object -Wno-maybe-uninitialized -Wno-stringop-overflow
    -Wno-stringop-overread -Wno-uninitialized>)
  set_property(GLOBAL APPEND PROPERTY PREDICTD_TARGETS ${target})
endfunction()

# predictd_library(NAME SOURCES ... [PUBLIC libraries...] [PRIVATE libraries...])
function(predictd_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  _predictd_configure(${name})
endfunction()

# predictd_program(NAME SOURCES ... PRIVATE libraries...)
function(predictd_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PRIVATE")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_PRIVATE})
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  _predictd_configure(${name})
endfunction()

# predictd_test(NAME SOURCES ... PRIVATE libraries...): a GoogleTest program known to CTest.
function(predictd_test name)
  predictd_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE predictd_test_support GTest::gmock_main)
  # Optimising test bodies doubles their compile time and tests nothing more.
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} REUSE_FROM predictd_test_headers)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()
