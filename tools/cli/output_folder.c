#include "tools/cli/output_folder.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/npy.h"
#include "tools/cli/sources.h"

// N for a file named exactly output_N.npy, and otherwise -1.
static long output_index(const char *path) {
  const char *name = path_name(path);
  long index = strtol(name + strcspn(name, "0123456789"), NULL, 10);
  char expected[40];
  snprintf(expected, sizeof expected, "output_%ld.npy", index);
  return strcmp(name, expected) ? -1 : index;
}

// A link is the user's own, whatever it leads to.
static bool is_earlier_result(const char *path) {
  struct stat about;
  return lstat(path, &about) == 0 && S_ISREG(about.st_mode) && npy_is_from_pipit(path);
}

static pipit_status check_file(const char *path, int count, const json_t *sources) {
  long index = output_index(path);
  if (index < 0) return PIPIT_OK;
  if (index < count) return sources_protect(sources, "--output-dir", path);
  bool is_read = sources_name_of(sources, path);
  OP_REQUIRE(!is_read && is_earlier_result(path),
             "%s would pass for a result of this run, which has %d output%s, and cannot be removed "
             "because %s; move it, or choose another --output-dir",
             path, count, plural(count),
             is_read ? "this command reads it" : "pipit did not write it");
  return PIPIT_OK;
}

pipit_status output_folder_check(const char *folder, int count, const json_t *sources) {
  text_list files = {0};
  char *resolved = path_once_made(folder);
  pipit_status status = is_folder(resolved) ? folder_list(resolved, false, &files) : PIPIT_OK;
  for (size_t i = 0; i < files.count && status == PIPIT_OK; i++) {
    status = check_file(files.items[i], count, sources);
  }
  text_list_free(&files);
  free(resolved);
  return status;
}

static pipit_status keep_users_file(const char *path) {
  struct stat about;
  bool has_content = stat(path, &about) == 0 && S_ISREG(about.st_mode) && about.st_size;
  if (!has_content || npy_is_from_pipit(path)) return PIPIT_OK;
  char backup[PATH_MAX + 16];
  int number = 0;
  do {
    snprintf(backup, sizeof backup, "%s.~%d~", path, ++number);
  } while (lstat(backup, &about) == 0);
  if (rename(path, backup) != 0) return OP_FAIL(PIPIT_IO_ERROR, "cannot rename %s: %m", path);
  notice("pipit did not write %s, so it keeps that file as %s", path, path_name(backup));
  return PIPIT_OK;
}

pipit_status output_folder_write(const char *folder, int index, const pipit_tensor *dense) {
  char *path = format_text("%s/output_%d.npy", folder, index);
  pipit_status status = keep_users_file(path);
  if (status == PIPIT_OK) status = npy_write(path, dense);
  free(path);
  return status;
}

pipit_status output_folder_remove_stale(const char *folder, int first) {
  text_list files = {0};
  pipit_status status = is_folder(folder) ? folder_list(folder, false, &files) : PIPIT_OK;
  for (size_t i = 0; i < files.count && status == PIPIT_OK; i++) {
    const char *path = files.items[i];
    if (output_index(path) < first || !is_earlier_result(path)) continue;
    if (unlink(path) == 0) {
      notice("removed %s, a result of an earlier run", path);
    } else {
      status = OP_FAIL(PIPIT_IO_ERROR, "cannot remove %s, a result of an earlier run: %m", path);
    }
  }
  text_list_free(&files);
  return status;
}
