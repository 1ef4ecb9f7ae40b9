# What `cmake --install` and the .deb hold. The components are `programs`, `cuda`, `libraries` and
# `extras`, and then `site` for the one and `service` for the other.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(_package ${PROJECT_SOURCE_DIR}/deploy/package)
set(_staging ${PROJECT_BINARY_DIR}/package)

# Programs and the C library look for the CUDA module in the library folder, wherever it is moved.
file(RELATIVE_PATH _bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(predictd predictctl PROPERTIES INSTALL_RPATH $ORIGIN/${_bin_to_lib})
set_target_properties(mxnet_predict PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS predictd predictctl COMPONENT programs)
if(PREDICTD_HAS_CUDA)
  install(TARGETS predictd_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()

install(TARGETS mxnet_predict COMPONENT libraries)
install(DIRECTORY core/c_api/include/ TYPE INCLUDE COMPONENT libraries)
file(RELATIVE_PATH _lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${_package}/mxnet_predict.pc.in ${_staging}/mxnet_predict.pc @ONLY)
install(FILES ${_staging}/mxnet_predict.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT libraries)

install(DIRECTORY protos DESTINATION ${CMAKE_INSTALL_DATADIR}/predictd COMPONENT libraries
  FILES_MATCHING PATTERN *.proto)

include(${CMAKE_CURRENT_LIST_DIR}/export.cmake)
predictd_export(predictd_engine predictd_client_api)
configure_package_config_file(${_package}/predictd-config.cmake.in ${_staging}/predictd-config.cmake
  INSTALL_DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/predictd)
write_basic_package_version_file(${_staging}/predictd-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${_staging}/predictd-config.cmake ${_staging}/predictd-config-version.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/predictd COMPONENT libraries)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE COMPONENT libraries)

# The shells' files find this from the program that they complete.
install(PROGRAMS deploy/completions/complete DESTINATION libexec/predictd COMPONENT extras)
foreach(program predictd predictctl)
  install(FILES deploy/completions/predictd.bash RENAME ${program}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT extras)
  install(FILES deploy/completions/predictd.fish RENAME ${program}.fish
    DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d COMPONENT extras)
endforeach()
# Debian's zsh reads the first of these under /usr, and every zsh the second under /usr/local.
install(FILES deploy/completions/predictd.zsh RENAME _predictd
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/completions/predictd.zsh RENAME _predictd
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions COMPONENT site)
install(DIRECTORY docs/ TYPE DOC COMPONENT extras)

install(FILES ${_package}/predictd.service
  DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${_package}/predictd.default RENAME predictd
  DESTINATION /etc/default COMPONENT service EXCLUDE_FROM_ALL)
install(DIRECTORY DESTINATION /var/lib/predictd/models COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL programs cuda libraries extras service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The predictd authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "model server with its own inference engine")
set(CPACK_PACKAGE_DESCRIPTION "\
Serves MXNet, ONNX and TensorFlow models over gRPC and REST. Includes the
command-line client, the C and C++ libraries, and the protocol's files.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "graphviz, libabsl-dev")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(PREDICTD_HAS_CUDA)
  # dpkg-shlibdeps must find NVIDIA's libraries, even where no package owns them.
  cmake_path(GET CUDNN_LIBRARY PARENT_PATH _cudnn_folder)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CUDAToolkit_LIBRARY_DIR} ${_cudnn_folder})
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/optional_cuda.cmake)
endif()
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  ${_package}/conffiles ${_package}/postinst ${_package}/prerm ${_package}/postrm)
include(CPack)
