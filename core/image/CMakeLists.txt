find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET GLOBAL libexif)

predictd_library(predictd_image
  SOURCES heat_map.cc jpeg.cc orientation.cc parameters.cc png.cc preprocess.cc resample.cc
  PUBLIC predictd_tensor
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::EXIF)
# Only the pragma that vectorises a loop, which -O2 would leave alone; no threads.
set_source_files_properties(resample.cc PROPERTIES
  COMPILE_OPTIONS -fopenmp-simd SKIP_PRECOMPILE_HEADERS ON)
