#include "tools/audio/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#define NAME(name) #name,

struct audio_sndfile audio_sndfile;
struct audio_soxr audio_soxr;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void audio_lock(void) { pthread_mutex_lock(&lock); }
void audio_unlock(void) { pthread_mutex_unlock(&lock); }

// `functions` has a pointer for each of the names, which NULL ends. Sets dlerror() on a failure.
static bool load(const char *file, const char *const *names, void *functions, bool *loaded) {
  audio_lock();
  void *library = *loaded ? NULL : dlopen(file, RTLD_NOW | RTLD_LOCAL);
  for (int i = 0; library && names[i]; i++) {
    void *function = dlsym(library, names[i]);
    if (!function) break;
    memcpy((char *)functions + i * sizeof function, &function, sizeof function);
    *loaded = !names[i + 1];
  }
  bool ready = *loaded;
  audio_unlock();
  return ready;
}

pipit_status audio_load_sndfile(void) {
  static const char *const names[] = {AUDIO_SNDFILE_FUNCTIONS(NAME) NULL};
  static bool loaded;
  OP_SUPPORT(load("libsndfile.so.1", names, &audio_sndfile, &loaded),
             "audio files need libsndfile: install the package libsndfile1 (%s)", dlerror());
  return PIPIT_OK;
}

pipit_status audio_load_soxr(void) {
  static const char *const names[] = {AUDIO_SOXR_FUNCTIONS(NAME) NULL};
  static bool loaded;
  OP_SUPPORT(load("libsoxr.so.0", names, &audio_soxr, &loaded),
             "changing the sample rate needs libsoxr: install the package libsoxr0 (%s)",
             dlerror());
  return PIPIT_OK;
}
