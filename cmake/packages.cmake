# CPack reads this file once for each kind of package.
if(CPACK_GENERATOR STREQUAL "TGZ")
  # NVIDIA's libraries are a gigabyte, and under a licence of their own.
  list(REMOVE_ITEM CPACK_COMPONENTS_ALL cuda_bundled)
  set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
else()
  # Debian 12 has no packages for the cuda plug-in to depend on.
  list(FILTER CPACK_COMPONENTS_ALL EXCLUDE REGEX "bundled|cuda")
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The cameo project")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME cameo)
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS "ca-certificates, libcurl4, libsndfile1, libsoxr0")
  set(CPACK_DEBIAN_OPENCL_PACKAGE_DEPENDS "cameo, opencl-icd")
  set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME cameo-dev)
  set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS
      "libcsv-dev, libexif-dev, libfmt-dev, libgrpc++-dev, libhwy-dev, libjpeg-dev, libonig-dev, libpng-dev, \
libprotobuf-dev, libre2-dev, libssl-dev, libtbb-dev, libutf8proc-dev, libwebp-dev, pkgconf, protobuf-compiler, \
protobuf-compiler-grpc, zlib1g-dev")
endif()
