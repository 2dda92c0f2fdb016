#pragma once

#include <string>

namespace cameo {

// Names the file of certificate authorities that downloads trust, unless SSL_CERT_FILE names one. The default is
// libcurl's, which a program that brings its own libcurl cannot count on. Call this before the first download.
void set_certificate_authorities(const std::string& path);

}  // namespace cameo
