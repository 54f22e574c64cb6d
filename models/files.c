#include "models/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "models/status.h"

models_path models_path_join(const char *folder, const char *name) {
  models_path path;
  bool slash = *folder && folder[strlen(folder) - 1] != '/';
  (void)!snprintf(path.text, sizeof path.text, "%s%s%s", folder, slash ? "/" : "", name);
  return path;
}

bool models_has_file(const char *folder, const char *name) {
  struct stat about;
  return lstat(models_path_join(folder, name).text, &about) == 0;
}

// The name decides, and not where a link leads: in the cache, each file is a link to ../../blobs.
bool models_stays_in_folder(const char *name) {
  if (!*name || *name == '/') return false;
  for (const char *part = name; *part; part += strspn(part, "/")) {
    size_t length = strcspn(part, "/");
    if (length == 2 && !strncmp(part, "..", 2)) return false;
    part += length;
  }
  return true;
}

static bool starts_with(models_bytes file, const char *prefix) {
  return file.size >= strlen(prefix) && !memcmp(file.data, prefix, strlen(prefix));
}

static pipit_status map_descriptor(int descriptor, models_bytes *file) {
  struct stat about;
  if (fstat(descriptor, &about) != 0) return MODELS_FAIL(PIPIT_IO_ERROR, "%m");
  if (!S_ISREG(about.st_mode)) return MODELS_FAIL(PIPIT_IO_ERROR, "it is not an ordinary file");
  MODELS_REQUIRE(about.st_size > 0, "the file is empty; download or save it again");
  void *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) {
    pipit_status status = errno == ENOMEM ? PIPIT_OUT_OF_MEMORY : PIPIT_IO_ERROR;
    return MODELS_FAIL(status, "%m");
  }
  models_bytes mapped = {data, (size_t)about.st_size};
  if (starts_with(mapped, "version https://git-lfs")) {
    models_file_unmap(mapped);
    return MODELS_FAIL(PIPIT_INVALID,
                       "this is a Git LFS pointer, not the data; run 'git lfs pull'");
  }
  *file = mapped;
  return PIPIT_OK;
}

pipit_status models_file_map(const char *path, models_bytes *file) {
  *file = (models_bytes){0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe must not make us wait
  if (descriptor < 0) return MODELS_FAIL(PIPIT_IO_ERROR, "cannot open %s: %m", path);
  pipit_status status = map_descriptor(descriptor, file);
  close(descriptor);
  return models_status_in(path, status);
}

void models_file_unmap(models_bytes file) {
  if (file.data) munmap((void *)file.data, file.size);
}

pipit_status models_json_parse(models_bytes text, json_t **value) {
  *value = NULL;
  MODELS_REQUIRE(text.size <= MODELS_MOST_JSON_BYTES, "the file is over the limit of %zu MiB",
                 MODELS_MOST_JSON_BYTES >> 20);
  MODELS_REQUIRE(!memchr(text.data, 0, text.size),
                 "the file is UTF-16 or not text at all; save it as UTF-8");
  size_t mark = starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
  json_error_t error;
  *value = json_loadb(text.data + mark, text.size - mark, JSON_DECODE_INT_AS_REAL, &error);
  MODELS_REQUIRE(*value || json_error_code(&error) != json_error_invalid_utf8,
                 "line %d is not UTF-8; save the file as UTF-8", error.line);
  MODELS_REQUIRE(*value, "line %d is not valid JSON: %s", error.line, error.text);
  return PIPIT_OK;
}

pipit_status models_json_read(const char *folder, const char *name, json_t **object) {
  *object = NULL;
  if (!models_has_file(folder, name)) return PIPIT_OK;
  models_path path = models_path_join(folder, name);
  models_bytes file;
  MODELS_TRY(models_file_map(path.text, &file));
  pipit_status status = models_json_parse(file, object);
  models_file_unmap(file);
  if (status == PIPIT_OK && !json_is_object(*object)) {
    json_decref(*object);
    *object = NULL;
    status = MODELS_FAIL(PIPIT_INVALID, "it is not a JSON object");
  }
  return models_status_in(path.text, status);
}
