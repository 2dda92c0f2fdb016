#pragma once

#include <memory>
#include <string_view>

#include "tasks/sound/decoder.h"

// These functions read a file's header before libsndfile does, because it trusts what it finds there.
namespace cameo::tasks {

std::unique_ptr<SoundDecoder> open_wav(std::string_view file);
std::unique_ptr<SoundDecoder> open_flac(std::string_view file);

}  // namespace cameo::tasks
