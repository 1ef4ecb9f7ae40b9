find_package(GTest REQUIRED)
include(GoogleTest)

predictd_precompile(predictd_test_headers <gmock/gmock.h> <gtest/gtest.h>)
target_compile_options(predictd_test_headers PRIVATE -O0)
target_link_libraries(predictd_test_headers PRIVATE GTest::gmock)

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(bench)
add_subdirectory(bench/serving)
add_subdirectory(fuzz)
