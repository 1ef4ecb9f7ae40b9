# Runs before CPack makes the .deb. The programs work without the CUDA module, so the libraries that
# only it loads must not become dependencies. dpkg-shlibdeps takes a line of shlibs.local that names
# no package to mean that.
cmake_policy(VERSION 3.25)

function(_predictd_needed_libraries name result)
  file(GLOB_RECURSE files ${CPACK_TEMPORARY_DIRECTORY}/*/${name})
  execute_process(COMMAND ${CPACK_OBJDUMP_EXECUTABLE} -p ${files} OUTPUT_VARIABLE headers ERROR_QUIET)
  string(REGEX MATCHALL "NEEDED +[^\n]+" needed "${headers}")
  set(${result} ${needed} PARENT_SCOPE)
endfunction()

_predictd_needed_libraries(libpredictd_cuda.so optional)
_predictd_needed_libraries(predictd required)
list(REMOVE_ITEM optional ${required})
list(TRANSFORM optional REPLACE "NEEDED +(.+)\\.so\\.(.+)" "\\1 \\2\n")
file(WRITE ${CPACK_TEMPORARY_DIRECTORY}/debian/shlibs.local ${optional})
