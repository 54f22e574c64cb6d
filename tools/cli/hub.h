// A model's folder, as Hugging Face publishes it. Its JSON files are optional.
#ifndef TOOLS_CLI_HUB_H
#define TOOLS_CLI_HUB_H

#include "tools/cli/files.h"
#include "tools/image/folder.h"

#define HUB_CONFIG "config.json"
#define HUB_PREPROCESSOR_CONFIG IMAGE_PROCESSOR_CONFIG

// Fills what `recipe` leaves open from preprocessor_config.json. `remarks` gets what the user
// should be told if a picture is prepared that way.
PIPIT_MUST_USE pipit_status hub_read_recipe(const char *folder, image_recipe *recipe,
                                            text_list *remarks);
// From id2label in config.json.
PIPIT_MUST_USE pipit_status hub_read_labels(const char *folder, text_list *labels);

#endif  // TOOLS_CLI_HUB_H
