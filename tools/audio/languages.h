// Whisper's languages.
#ifndef TOOLS_AUDIO_LANGUAGES_H
#define TOOLS_AUDIO_LANGUAGES_H

#include <stdbool.h>

// Whether `text` names the language that has Whisper's `code`: by the code, by a locale such as
// "pt-BR", by its token, or in English. Case does not matter.
bool language_is_named(const char *code, const char *text);

#endif  // TOOLS_AUDIO_LANGUAGES_H
