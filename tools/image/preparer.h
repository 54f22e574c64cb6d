// Preparers, for pipit's own code, which has recipes where applications have options.
#ifndef TOOLS_IMAGE_PREPARER_H
#define TOOLS_IMAGE_PREPARER_H

#include "tools/image/frame.h"
#include "tools/image/prepare.h"

// `options` may be NULL.
PIPIT_MUST_USE pipit_status image_recipe_of_options(const pipit_image_options *options,
                                                    image_recipe *recipe);
PIPIT_MUST_USE pipit_status image_layout_of_input(const pipit_port *input, image_layout *layout);

// `runner` may be NULL.
PIPIT_MUST_USE pipit_status preparer_create(const pipit_runner *runner, const image_layout *layout,
                                            const image_recipe *recipe, pipit_preparer **preparer);
// The tensor, with no data, that one picture of this size makes.
PIPIT_MUST_USE pipit_status preparer_measure(const image_layout *layout, const image_recipe *recipe,
                                             image_size own, pipit_tensor *tensor);
// That of the last run.
const image_placement *preparer_placement(const pipit_preparer *preparer);

// Gives `buffer`, a tensor of bytes or an empty one, at least this many. The contents are lost.
PIPIT_MUST_USE pipit_status buffer_reserve(pipit_tensor *buffer, pipit_memory memory, int device,
                                           size_t bytes);

// Makes a host tensor of a picture of 1, 3 or 4 channels. The caller frees its data, also after a
// failure.
PIPIT_MUST_USE pipit_status image_prepare(const image *picture, const image_recipe *recipe,
                                          const image_layout *layout, pipit_tensor *tensor);

#endif  // TOOLS_IMAGE_PREPARER_H
