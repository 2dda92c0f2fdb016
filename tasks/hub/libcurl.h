#pragma once

#include <curl/curl.h>

#include "tasks/support/shared_library.h"

namespace cameo::tasks {

// libcurl is loaded on first use, because it and its thirty dependencies would add 5 MB and 6 ms to every start.
struct Libcurl {
  const SharedLibrary library{"libcurl.so.4", "downloads need libcurl 7.85 or later, which is Debian's libcurl4"};
#define CAMEO_CURL(name) decltype(&curl_##name) const name = library.find<decltype(curl_##name)>("curl_" #name)
  CAMEO_CURL(easy_cleanup);
  CAMEO_CURL(easy_escape);
  CAMEO_CURL(easy_getinfo);
  CAMEO_CURL(easy_header);
  CAMEO_CURL(easy_init);
  CAMEO_CURL(easy_perform);
  CAMEO_CURL(easy_reset);
  CAMEO_CURL(easy_setopt);
  CAMEO_CURL(easy_strerror);
  CAMEO_CURL(free);
#undef CAMEO_CURL
};

inline const Libcurl& libcurl() {
  static const Libcurl functions;
  return functions;
}

}  // namespace cameo::tasks
