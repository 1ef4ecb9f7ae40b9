predictd_library(predictd_tensor
  SOURCES convert.cc dtype.cc npy.cc precision.cc shape.cc tensor.cc views.cc
  PUBLIC predictd_base absl::inlined_vector)
