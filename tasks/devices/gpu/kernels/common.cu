// Shared by every source. sources.py puts the constants of layout.py and edges.py before it.
//
// Kernels are written in the C that CUDA, HIP and OpenCL have in common: no templates, references
// or lambdas, and no `long long`. They use CUDA's names for built-ins, and a header in dialects/
// defines those that its compiler lacks, with these:
//
//   KERNEL, FUNCTION   start a kernel, and a function that kernels call
//   GLOBAL, LOCAL      mark a pointer to device memory, and one to shared memory
//   either             reads through one of two such pointers
//   __shared__         is allowed only at the top level of a kernel
//   ballot, from_lane, sync_warp
//                      work on a warp, which is LANES threads on any device. All its lanes must get
//                      there. A FUNCTION that uses them takes the kernel's `warp` as an argument.
//
// A block may have fewer threads than it asks for, down to one warp.

#ifndef LONG_FUNCTION  // one that a dialect need not force inline
#define LONG_FUNCTION FUNCTION
#endif

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;

// The SLICE and SUBROW records of layout.py.
typedef struct ALIGNED(16) {
  i64 address;
  u32 first_row;
  u16 width;
  u16 segment;
} Slice;

typedef struct ALIGNED(8) {
  u32 start;
  u16 row;
  u16 length;
} Subrow;

FUNCTION i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

FUNCTION int lane_number() { return threadIdx.x % LANES; }

// What follows from the ballot and the shuffle, for a dialect that has nothing faster. A value from
// past either end of the warp is not defined.
#ifndef any_lane
#define any_lane(vote) (ballot(vote) != 0)
#define all_lanes(vote) (ballot(!(vote)) == 0)
#define from_below(value, gap) from_lane(value, lane_number() - (gap))
#define from_above(value, gap) from_lane(value, lane_number() + (gap))
#define from_across(value, gap) from_lane(value, lane_number() ^ (gap))
#endif

#ifndef lanes_alike
#define lanes_alike(value) lanes_with(warp, value)
FUNCTION u32 lanes_with(Warp warp, u32 value) {
  u32 mine = 0;
  for (u32 left = ~0u; left;) {
    const u32 chosen = from_lane(value, __ffs(left) - 1), alike = ballot(value == chosen);
    if (value == chosen) mine = alike;
    left &= ~alike;
  }
  return mine;
}
#endif

#ifndef greater_bytes
FUNCTION u32 greater_bytes(u32 a, u32 b) {
  u32 word = 0;
  for (u32 byte = 0xff; byte; byte <<= 8) word |= max(a & byte, b & byte);
  return word;
}
#endif

#define WARP_EXTREME(T, name, pick)                                                    \
  FUNCTION T name(Warp warp, T value) {                                                \
    for (int gap = LANES / 2; gap > 0; gap /= 2) {                                     \
      const T other = from_across(value, gap);                                         \
      value = pick(value, other);                                                      \
    }                                                                                  \
    return value;                                                                      \
  }

// `warp_scan` gives the total over this lane and those below it.
#define WARP_FOLDS(T)                                                                  \
  FUNCTION T warp_scan(Warp warp, T value) {                                           \
    for (int gap = 1; gap < LANES; gap *= 2) {                                         \
      const T below = from_below(value, gap);                                          \
      if (lane_number() >= gap) value += below;                                        \
    }                                                                                  \
    return value;                                                                      \
  }                                                                                    \
  FUNCTION T warp_sum(Warp warp, T value) {                                            \
    for (int gap = LANES / 2; gap > 0; gap /= 2) value += from_across(value, gap);     \
    return value;                                                                      \
  }                                                                                    \
  WARP_EXTREME(T, warp_min, min) WARP_EXTREME(T, warp_max, max)
WARP_FOLDS(int) WARP_FOLDS(u32) WARP_FOLDS(i64) WARP_FOLDS(u64) WARP_FOLDS(double)
