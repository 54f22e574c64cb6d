// What pipit's own code may do with a recording, beyond pipit_tasks.h.
#ifndef TOOLS_AUDIO_AUDIO_H
#define TOOLS_AUDIO_AUDIO_H

#include "tools/audio/source.h"

// The messages of a recording that is read from a path start with it.
PIPIT_MUST_USE pipit_status audio_open(audio_origin origin, pipit_audio **audio);
// A second reader from the start, in the stored form. It is NULL for a pipe.
PIPIT_MUST_USE pipit_status audio_open_again(const pipit_audio *audio, pipit_audio **again);
// The path, or words that stand for one in a message.
const char *audio_name(const pipit_audio *audio);

#endif  // TOOLS_AUDIO_AUDIO_H
