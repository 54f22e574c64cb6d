#include "engine/graph/region.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Blocks start small, since a model with many branches has many tiny plans.
enum { FIRST_BLOCK_BYTES = 4 * 1024, BLOCK_BYTES = 32 * 1024, FIRST_CAPACITY = 4 };

typedef struct region_block {
  struct region_block *next;
  size_t used, capacity;
  _Alignas(16) unsigned char bytes[];
} region_block;

void *region_alloc(region *memory, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) return NULL;
  bytes = (bytes + 15) & ~(size_t)15;
  region_block *block = memory->blocks;
  if (!block || block->capacity - block->used < bytes) {
    // A large request gets a block of its own, behind the one that is being filled.
    size_t usual = memory->bytes < BLOCK_BYTES ? FIRST_BLOCK_BYTES : BLOCK_BYTES;
    bool large = bytes > usual / 4;
    size_t capacity = large ? bytes : usual;
    memory->exhausted |= memory->limit && capacity > memory->limit - memory->bytes;
    if (memory->exhausted) return NULL;
    region_block **link = large && block ? &block->next : &memory->blocks;
    block = calloc(1, sizeof *block + capacity);
    if (!block) return NULL;
    memory->bytes += block->capacity = capacity;
    block->next = *link;
    *link = block;
  }
  block->used += bytes;
  return block->bytes + block->used - bytes;
}

void *region_copy(region *memory, const void *source, size_t bytes) {
  void *copy = region_alloc(memory, bytes, 1);
  return copy && bytes ? memcpy(copy, source, bytes) : copy;
}

void *region_grow(region *memory, void *items, int count, size_t size) {
  if (count == 0) return region_alloc(memory, FIRST_CAPACITY, size);
  if (count < FIRST_CAPACITY || (count & (count - 1))) return items;
  void *larger = region_alloc(memory, 2 * (size_t)count, size);
  return larger ? memcpy(larger, items, (size_t)count * size) : NULL;
}

void region_free(region *memory) {
  while (memory->blocks) {
    region_block *next = memory->blocks->next;
    free(memory->blocks);
    memory->blocks = next;
  }
  memory->bytes = 0;
}
