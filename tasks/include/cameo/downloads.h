#pragma once

#include <stop_token>
#include <string>

#include "cameo/model_location.h"

namespace cameo {

// Names the file of certificate authorities that downloads trust, unless SSL_CERT_FILE names one. The default is
// libcurl's, which a program that brings its own libcurl cannot count on. Call this before the first download.
void set_certificate_authorities(const std::string& path);

// Finds a model as the other locate_model does, but throws kCancelled within a second of a request to stop.
ModelLocation locate_model(const std::string& source, const FetchObserver& observer, const std::stop_token& stop);

}  // namespace cameo
