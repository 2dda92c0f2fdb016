#pragma once

// Otherwise mpg123.h renames some of its functions, which are looked up here by name.
#define MPG123_ENUM_API
#include <mpg123.h>
#include <sndfile.h>
#include <soxr.h>
#include <vorbis/codec.h>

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

inline const Libsndfile& libsndfile() {
  static const Libsndfile functions;
  return functions;
}

// libsndfile links mpg123, libogg and libvorbis, so their functions are found through it.
struct Libmpg123 {
  const SharedLibrary& library = libsndfile().library;
  CAMEO_FUNCTION(mpg123_, getformat);
  CAMEO_FUNCTION(mpg123_, length);
  CAMEO_FUNCTION(mpg123_, open_handle);
  CAMEO_FUNCTION(mpg123_, param);
  CAMEO_FUNCTION(mpg123_, read);
  CAMEO_FUNCTION(mpg123_, replace_reader_handle);
  decltype(&mpg123_new) const create = library.find<decltype(mpg123_new)>("mpg123_new");
  decltype(&mpg123_delete) const destroy = library.find<decltype(mpg123_delete)>("mpg123_delete");
};

inline const Libmpg123& libmpg123() {
  static const Libmpg123 functions;
  return functions;
}

struct Libvorbis {
  const SharedLibrary& library = libsndfile().library;
  CAMEO_FUNCTION(ogg_, page_bos);
  CAMEO_FUNCTION(ogg_, page_eos);
  CAMEO_FUNCTION(ogg_, page_serialno);
  CAMEO_FUNCTION(ogg_, stream_clear);
  CAMEO_FUNCTION(ogg_, stream_init);
  CAMEO_FUNCTION(ogg_, stream_packetout);
  CAMEO_FUNCTION(ogg_, stream_pagein);
  CAMEO_FUNCTION(ogg_, sync_buffer);
  CAMEO_FUNCTION(ogg_, sync_clear);
  CAMEO_FUNCTION(ogg_, sync_init);
  CAMEO_FUNCTION(ogg_, sync_pageout);
  CAMEO_FUNCTION(ogg_, sync_wrote);
  CAMEO_FUNCTION(vorbis_, comment_clear);
  CAMEO_FUNCTION(vorbis_, comment_init);
  CAMEO_FUNCTION(vorbis_, dsp_clear);
  CAMEO_FUNCTION(vorbis_, info_clear);
  CAMEO_FUNCTION(vorbis_, info_init);
  CAMEO_FUNCTION(vorbis_, synthesis_headerin);
  CAMEO_FUNCTION(vorbis_, synthesis_init);
};

inline const Libvorbis& libvorbis() {
  static const Libvorbis functions;
  return functions;
}

struct Libsoxr {
  const SharedLibrary library{"libsoxr.so.0", "resampling sound needs soxr, which is Debian's libsoxr0"};
  CAMEO_FUNCTION(soxr_, create);
  CAMEO_FUNCTION(soxr_, process);
  decltype(&soxr_delete) const destroy = library.find<decltype(soxr_delete)>("soxr_delete");
};

inline const Libsoxr& libsoxr() {
  static const Libsoxr functions;
  return functions;
}

#undef CAMEO_FUNCTION

}  // namespace cameo::tasks
