# A project of its own. It uses an installed predictd, or with -DPREDICTD_URL=... builds one.
cmake_minimum_required(VERSION 3.25)
project(classify CXX)

if(PREDICTD_URL)
  include(FetchContent)
  set(PREDICTD_TAG main CACHE STRING "The branch, tag or commit of predictd")
  FetchContent_Declare(predictd GIT_REPOSITORY ${PREDICTD_URL} GIT_TAG ${PREDICTD_TAG})
  FetchContent_MakeAvailable(predictd)
else()
  find_package(predictd 0.1 REQUIRED)
endif()

add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE predictd::engine predictd::client)
