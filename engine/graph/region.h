// Many small allocations that are freed together.
#ifndef ENGINE_GRAPH_REGION_H
#define ENGINE_GRAPH_REGION_H

#include <stdbool.h>
#include <stddef.h>

// Zero is an empty region.
typedef struct region {
  struct region_block *blocks;
  size_t bytes;    // taken from the system
  size_t limit;    // on those, unless it is 0
  bool exhausted;  // the limit has refused a request
} region;

// All return 16-byte aligned memory, or NULL when there is none.
void *region_alloc(region *memory, size_t count, size_t size);  // zeroed
void *region_copy(region *memory, const void *source, size_t bytes);
// Returns `items`, moved if need be, with room for one more than `count`. The array must have
// grown only through this function, from NULL.
void *region_grow(region *memory, void *items, int count, size_t size);
void region_free(region *memory);

#endif  // ENGINE_GRAPH_REGION_H
