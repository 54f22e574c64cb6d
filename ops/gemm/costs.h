// The constants of the cost models that choose a product's tiling. They were fitted on an H200, to
// products with dependent launch, and with cold weights for the small ones. //tools/tune:costs
// measures another card and prints this table anew: see docs/products.md.
#ifndef OPS_GEMM_COSTS_H
#define OPS_GEMM_COSTS_H

// X(name, value). A name ends in its unit, and "kresult" is a thousand results of a tile.
// clang-format off
#define GEMM_COSTS(X)                                                                             \
  /* hopper_small.cu */                                                                           \
  X(small_launch_ns, 142)                                                                         \
  X(small_fill_ns, 841)                  /* more, as the blocks come to fill the card */          \
  X(small_fill_alone_ns, 162)            /* more again, if two cannot share a multiprocessor */   \
  X(small_wave_ns, 710)                                                                           \
  X(small_wave_refill_ns, 36)            /* more, if stages are used again */                     \
  X(small_k_tile_ns, 110)                /* the latency of a K tile's products */                 \
  X(small_k_tile_fp32_ns, 193)                                                                    \
  X(small_mma_ns_per_column, 0.79)       /* for a warpgroup and a K tile */                       \
  X(small_mma_fp32_ns_per_column, 4.1)                                                            \
  X(small_load_ns_per_kib, 5.7)                                                                   \
  X(small_load_busy_ns_per_kib, 3.3)     /* more, on a full card */                               \
  X(small_load_latency_ns, 931)                                                                   \
  X(small_load_unshared_ns, 200)         /* more, for weights that no other tile has read */      \
  X(small_split_ns, 162)                                                                          \
  X(small_split_ns_per_block, 120)                                                                \
  X(small_split_ns_per_kresult, 68)                                                               \
  X(small_store_ns_per_kresult, 177)                                                              \
  /* hopper_large.cu */                                                                           \
  X(large_launch_ns, 1000)                                                                        \
  X(large_pair_launch_ns, 629)                                                                    \
  X(large_k_tile_ns, 39)                                                                          \
  X(large_mma_ns_per_kresult, 17.96875)  /* for a K tile */                                       \
  X(large_load_ns_per_kib, 9)            /* on a full card */                                     \
  X(large_load_latency_ns, 1950)                                                                  \
  X(large_pair_factor, 0.97)             /* of a K tile's time, with multicast */                 \
  X(large_epilogue_ns, 487)                                                                       \
  X(large_epilogue_ns_per_kresult, 95)                                                            \
  X(large_ping_pong_factor, 0.94)        /* of an epilogue's time, under another's products */    \
  X(large_power_ns_per_kresult, 14.7)    /* for a K tile, at the card's power limit */            \
  X(large_power_ns_per_row, 0.63)        /* likewise, for loading a row of `a` or `b` */          \
  /* wmma.cuh */                                                                                  \
  X(wmma_block_cycles, 2000)                                                                      \
  X(wmma_store_cycles_per_kresult, 250)                                                           \
  X(wmma_split_cycles, 1200)                                                                      \
  X(wmma_load_bytes_per_cycle, 48)                                                                \
  X(wmma_mma_bytes_per_cycle, 8000)      /* a tile's results, times its bytes of K */             \
  X(wmma_tf32_factor, 4)                 /* of the products' time in fp16 */                      \
  X(wmma_fp32_factor, 12)
// clang-format on

#define GEMM_COST_FIELD(name, value) double name;
#define GEMM_COST_VALUE(name, value) value,
typedef struct gemm_costs {
  GEMM_COSTS(GEMM_COST_FIELD)
} gemm_costs;
static const gemm_costs gemm_fitted_costs = {GEMM_COSTS(GEMM_COST_VALUE)};

// A cluster must lie within one group of multiprocessors, so large ones leave about one in 11 over.
static inline int gemm_usable_multiprocessors(int multiprocessors, int cluster_size) {
  return multiprocessors - (cluster_size > 2 ? multiprocessors / 11 : 0);
}

#endif  // OPS_GEMM_COSTS_H
