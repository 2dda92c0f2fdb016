#pragma once

#include <sndfile.h>
#include <soxr.h>

#include "tasks/support/shared_library.h"

// These libraries are loaded on first use, because with their codecs they would add ten files to every start.
namespace cameo::tasks {

#define CAMEO_FUNCTION(prefix, name) \
  decltype(&prefix##name) const name = library.find<decltype(prefix##name)>(#prefix #name)

struct Libsndfile {
  const SharedLibrary library{"libsndfile.so.1", "sound needs libsndfile 1.1 or later, which is Debian's libsndfile1"};
  CAMEO_FUNCTION(sf_, close);
  CAMEO_FUNCTION(sf_, command);
  CAMEO_FUNCTION(sf_, error);
  CAMEO_FUNCTION(sf_, open_virtual);
  CAMEO_FUNCTION(sf_, readf_float);
  CAMEO_FUNCTION(sf_, writef_float);
};

struct Libsoxr {
  const SharedLibrary library{"libsoxr.so.0", "resampling sound needs soxr, which is Debian's libsoxr0"};
  CAMEO_FUNCTION(soxr_, create);
  CAMEO_FUNCTION(soxr_, process);
  decltype(&soxr_delete) const destroy = library.find<decltype(soxr_delete)>("soxr_delete");
};

#undef CAMEO_FUNCTION

inline const Libsndfile& libsndfile() {
  static const Libsndfile functions;
  return functions;
}

inline const Libsoxr& libsoxr() {
  static const Libsoxr functions;
  return functions;
}

}  // namespace cameo::tasks
