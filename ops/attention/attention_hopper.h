// What attention on Hopper's tensor cores hands to its kernels.
#ifndef OPS_ATTENTION_ATTENTION_HOPPER_H
#define OPS_ATTENTION_ATTENTION_HOPPER_H

#include <cuda.h>

#include "ops/attention/attention.h"

OP_BEGIN_C

enum {
  ATTENTION_TILE_ROWS = 64,    // a warpgroup's queries, or a stage's keys
  ATTENTION_BOX_COLUMNS = 64,  // of one copy by TMA
  ATTENTION_HEAD_UNIT = 8,     // elements in a step along a map's last axis
  ATTENTION_STAGES = 3,        // of each key group
  ATTENTION_HEADER_BYTES = 1024,
  ATTENTION_SCAN_PARTS = 32,  // of a head's keys
};

// How many warpgroups a multiprocessor has the registers for.
#define ATTENTION_RESIDENT_GROUPS(width, masked) (4 - ((width) > 64) - (masked))

typedef struct attention_hopper_job {
  attention_job job;
  int query_groups, key_groups;  // 1 or 2; a block has a warpgroup for each pair
  op_divisor query_tiles, heads;
  int queries_offset, shared_bytes;
  // For each part of each head, whether its keys and values are all finite. NULL unless blocks try
  // to skip the tiles that the mask hides.
  int *finite;
  float hiding_fill;
  CUtensorMap maps[3];  // of Q, K and V
} attention_hopper_job;

PIPIT_MUST_USE pipit_status attention_hopper_run(const op_call *call, const op_context *context);

OP_END_C

#endif  // OPS_ATTENTION_ATTENTION_HOPPER_H
