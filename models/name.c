#include "models/name.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "models/folder.h"
#include "models/status.h"

pipit_status models_locate(const char *name, models_path *path, bool *is_folder) {
  MODELS_REQUIRE(name, "the model's name is NULL");
  struct stat about;
  if (stat(name, &about) == 0) {
    *is_folder = S_ISDIR(about.st_mode);
    snprintf(path->text, sizeof path->text, "%s", name);
    return PIPIT_OK;
  }
  if (errno != ENOENT || !models_is_hub_name(name)) {
    return MODELS_FAIL(PIPIT_IO_ERROR, "cannot open %s: %m", name);
  }
  char *cached;
  pipit_status status = models_find_cached(name, &cached);
  if (status != PIPIT_OK) {
    return MODELS_FAIL(status, "there is no file or folder %s: %s", name, pipit_last_error());
  }
  *is_folder = true;
  snprintf(path->text, sizeof path->text, "%s", cached);
  free(cached);
  return PIPIT_OK;
}
