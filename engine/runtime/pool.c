// A pool cuts slabs from the system into blocks. Their records are kept apart from the memory,
// which may be a GPU's: the free ones in a list, and the others in a tree by address.
#include "engine/runtime/pool.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "engine/pipit.h"
#include "engine/runtime/device.h"

// Under ASan, all of a host slab but the bytes that were asked for is poisoned.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define RED_ZONE POOL_ALIGNMENT
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)0
#define RED_ZONE 0
#endif

#define SLAB_UNIT ((size_t)2 << 20)  // a GPU's page
// So that a small, lasting block does not hold a huge slab back from being trimmed.
#define MAX_SLAB_RATIO 64
// Idle slabs go back unasked once the reserve is this much more than twice the peak use.
#define SPARE_BYTES ((size_t)64 << 20)

typedef struct pool_block {
  char *start;
  size_t bytes, slab_bytes;
  size_t requested;
  bool used;
  struct pool_block *below, *above;  // in its slab
  LIST_ENTRY(pool_block) free;
} pool_block;

typedef struct memory_pool {
  pipit_memory memory;
  int device;
  LIST_HEAD(, pool_block) free_blocks;
  void *used_blocks;
  size_t limit;
  pipit_pool_stats stats;
} memory_pool;

static memory_pool pools[PIPIT_DEVICE + DEVICE_MAX_COUNT];
// A fork takes all the locks, so there are few: GPUs past the eighth share them.
static pthread_mutex_t locks[PIPIT_DEVICE + 8] = {[0 ... PIPIT_DEVICE + 7] =
                                                      PTHREAD_MUTEX_INITIALIZER};

static void lock_all(void) {
  for (int i = 0; i < OP_COUNT(locks); i++) pthread_mutex_lock(&locks[i]);
}

static void unlock_all(void) {
  for (int i = 0; i < OP_COUNT(locks); i++) pthread_mutex_unlock(&locks[i]);
}

// A child has none of the other threads, so none may hold a lock at a fork. The handler that is
// registered first runs last, and a pool's lock is the last that any thread takes.
__attribute__((constructor(101))) static void prepare_for_forks(void) {
  pthread_atfork(lock_all, unlock_all, unlock_all);
}

static pipit_status lock_pool(pipit_memory memory, int device, memory_pool **pool) {
  OP_REQUIRE((unsigned)memory <= PIPIT_DEVICE, "%d is not a kind of memory", (int)memory);
  int own = memory == PIPIT_DEVICE ? device : 0;
  OP_REQUIRE(own >= 0 && own < DEVICE_MAX_COUNT, "there is no GPU %d", device);
  *pool = &pools[(int)memory + own];
  pthread_mutex_lock(&locks[(*pool - pools) % OP_COUNT(locks)]);
  (*pool)->memory = memory;
  (*pool)->device = device;
  return PIPIT_OK;
}

static void unlock_pool(const memory_pool *pool) {
  pthread_mutex_unlock(&locks[(pool - pools) % OP_COUNT(locks)]);
}

// ---- The system's side

static pipit_status enter(const memory_pool *pool, int *capture_mode) {
  return device_enter(pool->memory == PIPIT_DEVICE ? pool->device : device_in_use(pool->device),
                      capture_mode);
}

static pipit_status system_alloc(const memory_pool *pool, size_t bytes, void **data) {
  if (pool->memory == PIPIT_HOST) {
    // Huge pages spare a large tensor most of its page faults and TLB misses.
    bool huge = bytes > SLAB_UNIT;
    if (posix_memalign(data, huge ? SLAB_UNIT : POOL_ALIGNMENT, bytes)) return PIPIT_OUT_OF_MEMORY;
    if (huge) madvise(*data, bytes, MADV_HUGEPAGE);
    return PIPIT_OK;
  }
  int capture_mode;
  OP_TRY(enter(pool, &capture_mode));
  pipit_status status = device_memory_create(pool->memory, bytes, data);
  device_leave(capture_mode);
  return status;
}

static void system_free(const memory_pool *pool, const pool_block *slab) {
  int capture_mode;
  if (pool->memory == PIPIT_HOST) {
    free(slab->start);
  } else if (enter(pool, &capture_mode) == PIPIT_OK) {
    device_memory_destroy(pool->memory, slab->start);
    device_leave(capture_mode);
  }
}

// ---- Blocks

static int by_address(const void *a, const void *b) {
  uintptr_t x = (uintptr_t)((const pool_block *)a)->start,
            y = (uintptr_t)((const pool_block *)b)->start;
  return (x > y) - (x < y);
}

// Leaves `bytes` in a free block, and makes another of the rest.
static pipit_status split(pool_block *block, size_t bytes) {
  if (block->bytes == bytes) return PIPIT_OK;
  pool_block *rest = malloc(sizeof *rest);
  if (!rest) return OP_NO_MEMORY();
  *rest = (pool_block){block->start + bytes, block->bytes - bytes, block->slab_bytes,
                       .below = block, .above = block->above};
  if (rest->above) rest->above->below = rest;
  block->above = rest;
  block->bytes = bytes;
  LIST_INSERT_AFTER(block, rest, free);
  return PIPIT_OK;
}

static void merge_with_above(pool_block *block) {
  pool_block *above = block ? block->above : NULL;
  if (!above || block->used || above->used) return;
  block->bytes += above->bytes;
  block->above = above->above;
  if (block->above) block->above->below = block;
  LIST_REMOVE(above, free);
  free(above);
}

// Among equals it takes the lowest, so that like runs get the same addresses.
static pool_block *best_fit(const memory_pool *pool, size_t bytes, size_t largest_slab) {
  pool_block *best = NULL;
  for (pool_block *block = LIST_FIRST(&pool->free_blocks); block; block = LIST_NEXT(block, free)) {
    if (block->bytes < bytes || block->slab_bytes > largest_slab) continue;
    if (!best || block->bytes < best->bytes ||
        (block->bytes == best->bytes && by_address(block, best) < 0))
      best = block;
  }
  return best;
}

static void trim(memory_pool *pool) {
  for (pool_block *block = LIST_FIRST(&pool->free_blocks), *next; block; block = next) {
    next = LIST_NEXT(block, free);
    if (block->bytes < block->slab_bytes) continue;
    system_free(pool, block);
    pool->stats.reserved_bytes -= block->bytes;
    LIST_REMOVE(block, free);
    free(block);
  }
}

static bool within_limit(const memory_pool *pool, size_t more) {
  return pool->limit == 0 || pool->stats.reserved_bytes + more <= pool->limit;
}

static pipit_status add_slab(memory_pool *pool, size_t bytes, pool_block **block) {
  if (!within_limit(pool, bytes)) return PIPIT_OUT_OF_MEMORY;
  void *slab = NULL;
  pool_block *record = malloc(sizeof *record);
  pipit_status status = record ? system_alloc(pool, bytes, &slab) : PIPIT_OUT_OF_MEMORY;
  if (status != PIPIT_OK) {
    free(record);
    return status;
  }
  if (pool->memory == PIPIT_HOST) ASAN_POISON_MEMORY_REGION(slab, bytes);
  pool->stats.reserved_bytes += bytes;
  pool->stats.system_allocations++;
  *record = (pool_block){slab, bytes, bytes};
  LIST_INSERT_HEAD(&pool->free_blocks, record, free);
  *block = record;
  return PIPIT_OK;
}

// Fails with PIPIT_OUT_OF_MEMORY and no message, or with another status and its message.
static pipit_status find_room(memory_pool *pool, size_t bytes, pool_block **block) {
  *block = best_fit(pool, bytes, OP_MAX(bytes * MAX_SLAB_RATIO, SLAB_UNIT));
  if (*block) return PIPIT_OK;
  if (pool->stats.reserved_bytes > 2 * pool->stats.peak_used_bytes + SPARE_BYTES) trim(pool);
  pipit_status status = add_slab(pool, OP_ROUND_UP(bytes, SLAB_UNIT), block);
  if (status != PIPIT_OUT_OF_MEMORY) return status;
  *block = best_fit(pool, bytes, SIZE_MAX);
  if (*block) return PIPIT_OK;
  trim(pool);
  return add_slab(pool, bytes, block);
}

// ---- Allocating

typedef struct size_text {
  char text[32];
} size_text;

static size_text describe_size(size_t bytes) {
  size_text result;
  if (bytes < (1 << 20)) {
    snprintf(result.text, sizeof result.text, "%zu bytes", bytes);
  } else {
    bool huge = bytes >= (1 << 30);
    snprintf(result.text, sizeof result.text, "%.1f %s", (double)bytes / (huge ? 0x1p30 : 0x1p20),
             huge ? "GiB" : "MiB");
  }
  return result;
}

static pipit_status out_of_memory(const memory_pool *pool, size_t bytes, bool limited) {
  static const char *const kinds[] = {"host", "pinned", "device"};
  char where[32] = "", cause[64] = "the system has no more to give";
  if (pool->memory == PIPIT_DEVICE) snprintf(where, sizeof where, " on GPU %d", pool->device);
  if (limited) snprintf(cause, sizeof cause, "its limit is %s", describe_size(pool->limit).text);
  return OP_FAIL(PIPIT_OUT_OF_MEMORY,
                 "out of %s memory%s: cannot allocate %s; the pool holds %s, with %s in use, and "
                 "%s. Use smaller inputs, or %s",
                 kinds[pool->memory], where, describe_size(bytes).text,
                 describe_size(pool->stats.reserved_bytes).text,
                 describe_size(pool->stats.used_bytes).text, cause,
                 limited ? "raise the limit" : "free some memory");
}

static pipit_status allocate(memory_pool *pool, size_t requested, void **data) {
  if (requested > SIZE_MAX / 2 / MAX_SLAB_RATIO) return out_of_memory(pool, requested, false);
  size_t bytes = OP_ROUND_UP(OP_MAX(requested, 1), POOL_ALIGNMENT);
  if (pool->memory == PIPIT_HOST) bytes += RED_ZONE;
  pool_block *block;
  pipit_status status = find_room(pool, bytes, &block);
  if (status == PIPIT_OUT_OF_MEMORY) {
    return out_of_memory(pool, requested, !within_limit(pool, bytes));
  }
  OP_TRY(status);
  OP_TRY(split(block, bytes));
  if (!tsearch(block, &pool->used_blocks, by_address)) {
    merge_with_above(block);
    return OP_NO_MEMORY();
  }
  LIST_REMOVE(block, free);
  block->requested = requested;
  block->used = true;
  *data = block->start;
  if (pool->memory == PIPIT_HOST) ASAN_UNPOISON_MEMORY_REGION(*data, requested);
  pool->stats.allocations++;
  pool->stats.used_bytes += requested;
  pool->stats.peak_used_bytes = OP_MAX(pool->stats.peak_used_bytes, pool->stats.used_bytes);
  return PIPIT_OK;
}

pipit_status pool_alloc(pipit_memory memory, int device, size_t bytes, void **data) {
  *data = NULL;
  memory_pool *pool;
  OP_TRY(lock_pool(memory, device, &pool));
  pipit_status status = allocate(pool, bytes, data);
  unlock_pool(pool);
  return status;
}

void pool_free(pipit_memory memory, int device, void *data) {
  memory_pool *pool;
  if (!data || lock_pool(memory, device, &pool) != PIPIT_OK) return;
  pool_block **found = tfind(&(pool_block){data}, &pool->used_blocks, by_address);
  if (found) {
    pool_block *block = *found;
    tdelete(block, &pool->used_blocks, by_address);
    LIST_INSERT_HEAD(&pool->free_blocks, block, free);
    if (memory == PIPIT_HOST) ASAN_POISON_MEMORY_REGION(data, block->bytes);
    block->used = false;
    pool->stats.used_bytes -= block->requested;
    merge_with_above(block);
    merge_with_above(block->below);
    if (!within_limit(pool, 0)) trim(pool);
  }
  unlock_pool(pool);
}

size_t pool_host_room(void) {
  const memory_pool *pool = &pools[PIPIT_HOST];
  pthread_mutex_lock(&locks[PIPIT_HOST]);
  size_t room = pool->limit ? pool->limit - OP_MIN(pool->stats.used_bytes, pool->limit - 1) : 0;
  unlock_pool(pool);
  return room;
}

// ---- The public controls

pipit_status pipit_pool_get_stats(pipit_memory memory, int device, pipit_pool_stats *stats) {
  OP_REQUIRE(stats && stats->size > sizeof stats->size,
             "set the size field of pipit_pool_stats to sizeof(pipit_pool_stats)");
  memory_pool *pool;
  OP_TRY(lock_pool(memory, device, &pool));
  pool->stats.size = stats->size;
  memcpy(stats, &pool->stats, OP_MIN(stats->size, sizeof *stats));
  unlock_pool(pool);
  return PIPIT_OK;
}

pipit_status pipit_pool_set_limit(pipit_memory memory, int device, size_t bytes) {
  memory_pool *pool;
  OP_TRY(lock_pool(memory, device, &pool));
  pool->limit = bytes;
  if (!within_limit(pool, 0)) trim(pool);
  unlock_pool(pool);
  return PIPIT_OK;
}

pipit_status pipit_pool_trim(pipit_memory memory, int device) {
  memory_pool *pool;
  OP_TRY(lock_pool(memory, device, &pool));
  trim(pool);
  unlock_pool(pool);
  return PIPIT_OK;
}
