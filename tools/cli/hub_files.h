// Which of a hub repository's files a command still lacks.
#ifndef TOOLS_CLI_HUB_FILES_H
#define TOOLS_CLI_HUB_FILES_H

#include "tools/cli/files.h"
#include "tools/cli/hub_name.h"
#include "tools/cli/print.h"

typedef struct hub_gaps {
  text_list names;        // to ask for next; the repository may lack some of them
  bool suspected;         // there is a sign that a needed file is missing
  const char *essential;  // the first of the names that the command cannot do without, or NULL
  char *onnx_choice;      // one of several ONNX files between which the user must choose, or NULL
} hub_gaps;

// `folder` is the repository's snapshot in the cache, or NULL if it has none. The keys of `asked`
// are files that a download has already tried. What they hold can lead to more, as an index does to
// its shards, so call this again after each download.
hub_gaps hub_find_gaps(const char *folder, hub_need need, const json_t *asked);
void hub_gaps_free(hub_gaps *gaps);

#endif  // TOOLS_CLI_HUB_FILES_H
