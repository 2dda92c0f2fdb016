#pragma once

#include <string_view>

#include "cameo/memory.h"

namespace cameo::tasks {

// Reads all of an Ogg file's pages before libsndfile does, which would pass over damaged ones and over further streams
// in silence. Throws for those, and for headers that are damaged or too large. Returns the memory that the file's
// packets and tables will take.
MemoryReservation inspect_ogg(std::string_view file);

}  // namespace cameo::tasks
