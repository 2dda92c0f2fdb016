#pragma once

#include <cstdint>

#include "tasks/speech/spectrogram.h"

// Whisper invents words for a window in which nobody speaks, and is often sure of them. These functions judge the
// window that starts at the frame `first` by its sound alone.
namespace cameo::tasks {

// Returns whether too little of it can be heard to be a word.
bool is_silent(const Spectrogram& sound, int64_t first);

// Returns whether it is so quiet that speech is unlikely, though the model could hear it.
bool is_faint(const Spectrogram& sound, int64_t first);

// Returns whether it stays as level as a hiss or a hum does. Each syllable of speech rises above the rest at some
// pitch.
bool is_steady(const Spectrogram& sound, int64_t first);

}  // namespace cameo::tasks
