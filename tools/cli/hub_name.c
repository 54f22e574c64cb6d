#include "tools/cli/hub_name.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "models/folder.h"
#include "tools/cli/hub_files.h"

static bool is_one_of(const char *word, const char *const *words) {
  for (; word && *words; words++) {
    if (!strcasecmp(word, *words)) return true;
  }
  return false;
}

// Whether a name that is no path was more likely meant as one than as a model of the hub.
static bool looks_like_a_path(const char *name) {
  static const char *const extensions[] = {".onnx", ".ort", ".safetensors", ".json", ".bin",
                                           ".pt",   ".pth", ".gguf",        ".npy",  ".tflite",
                                           ".png",  ".jpg", ".jpeg",        ".txt",  NULL};
  char *owner = must_have(strndup(name, strcspn(name, "/")));
  bool local = !strchr(name, '/') || is_folder(owner);
  free(owner);
  return local || is_one_of(strrchr(name, '.'), extensions);
}

// The variable that forbids downloads, or NULL.
static const char *offline_variable(void) {
  static const char *const yes[] = {"1", "on", "yes", "true", NULL};
  const char *value = getenv("HF_HUB_OFFLINE");
  const char *variable = value && *value ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
  return is_one_of(getenv(variable), yes) ? variable : NULL;
}

// Returns an errno. hf's progress goes to standard error; its standard output is only a path.
static int run_and_wait(char *const *arguments, int *wait_status) {
  posix_spawn_file_actions_t actions;
  int error = posix_spawn_file_actions_init(&actions);
  if (error) return error;
  pid_t child;
  error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (!error)
    error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  if (!error) error = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  return error || waitpid(child, wait_status, 0) == child ? error : errno;
}

// As a user would type it. The caller frees the result.
static char *command_text(char *const *arguments) {
  char *text = NULL;
  size_t size;
  FILE *stream = must_have(open_memstream(&text, &size));
  for (char *const *word = arguments; *word; word++) {
    fprintf(stream, "%s%s", word == arguments ? "" : " ", *word);
  }
  fclose(stream);
  return must_have(text);
}

static pipit_status run_hf(const char *name, char *const *arguments, const char *command,
                           const char *later_files) {
  int wait_status = 0, error = run_and_wait(arguments, &wait_status);
  if (error == ENOENT) {
    return OP_FAIL(PIPIT_IO_ERROR,
                   "%s is not a path, and fetching it from Hugging Face takes the hf program. Run: "
                   "pip install -U huggingface_hub && %s%s",
                   name, command, later_files);
  }
  if (error) return OP_FAIL(PIPIT_IO_ERROR, "cannot run hf: %s", strerror(error));
  if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 0) return PIPIT_OK;
  return OP_FAIL(PIPIT_IO_ERROR,
                 "%s is not a path, and hf could not download it. Check the name and the network; "
                 "a private or gated model needs 'hf auth login'",
                 name);
}

static pipit_status download(const char *name, hub_need need, const hub_gaps *gaps) {
  const text_list *files = &gaps->names;
  const char *offline = offline_variable(),
             *lacking = gaps->essential ? gaps->essential : files->items[0];
  if (offline) {
    return OP_FAIL(
        PIPIT_IO_ERROR,
        "%s is not a path, the Hugging Face cache lacks its %s, and %s forbids a download", name,
        lacking, offline);
  }
  char **arguments = must_have(calloc(files->count + 5, sizeof *arguments));
  memcpy(arguments, (const char *[]){"hf", "download", name}, 3 * sizeof *arguments);
  memcpy(arguments + 3, files->items, files->count * sizeof *arguments);
  // Of several files hf skips those that the repository lacks, but a single one must exist.
  if (files->count == 1) arguments[4] = MODELS_CONFIG;
  char *command = command_text(arguments);
  notice("downloading: %s", command);
  // These are likely to follow the config, so a command for the user to run has them already.
  bool before_weights = (need & HUB_MODEL) && !strcmp(lacking, MODELS_CONFIG);
  const char *later =
      need & HUB_GENERATION ? " " MODELS_WEIGHTS : " 1_Pooling/config.json " MODELS_WEIGHTS;
  pipit_status status = run_hf(name, arguments, command, before_weights ? later : "");
  free(command);
  free(arguments);
  return status;
}

// Makes one download, or sets `*done`. A download may move the branch to another folder.
static pipit_status fill_gaps(const char *name, hub_need need, const hub_gaps *gaps, char **folder,
                              bool *done) {
  OP_REQUIRE(
      !gaps->onnx_choice,
      "%s has no model.onnx, so choose among its ONNX files. Fetch one, as with 'hf download "
      "%s %s', and give pipit the path that hf prints",
      name, name, gaps->onnx_choice);
  *done = !gaps->suspected || !gaps->names.count;
  if (*done) return PIPIT_OK;
  pipit_status status = download(name, need, gaps);
  if (status == PIPIT_OK) {
    free(*folder);
    return models_find_cached(name, folder);
  }
  if (gaps->essential) return status;
  notice("warning: going on with the cached files of %s, which may be incomplete", name);
  *done = true;
  return PIPIT_OK;
}

// `*folder` starts as the cached one, or NULL. No file is asked for twice, so this ends.
static pipit_status complete(const char *name, hub_need need, char **folder) {
  json_t *asked = json_object();
  pipit_status status = PIPIT_OK;
  for (bool done = false; !done && status == PIPIT_OK;) {
    hub_gaps gaps = hub_find_gaps(*folder, need, asked);
    status = fill_gaps(name, need, &gaps, folder, &done);
    for (size_t i = 0; i < gaps.names.count; i++) {
      json_object_set_new(asked, gaps.names.items[i], json_true());
    }
    hub_gaps_free(&gaps);
  }
  json_decref(asked);
  OP_TRY(status);
  OP_REQUIRE(*folder && is_folder(*folder), "%s has none of the files that pipit reads", name);
  return PIPIT_OK;
}

pipit_status hub_resolve(const char *argument, hub_need need, char **path) {
  *path = NULL;
  bool is_name = strcmp(argument, "builtin") && access(argument, F_OK) != 0 &&
                 models_is_hub_name(argument) &&
                 (models_find_cached(argument, path) == PIPIT_OK || !looks_like_a_path(argument));
  if (!is_name) {
    *path = format_text("%s", argument);
    return PIPIT_OK;
  }
  pipit_status status = complete(argument, need, path);
  if (status != PIPIT_OK) {
    free(*path);
    *path = NULL;
  }
  return status;
}
