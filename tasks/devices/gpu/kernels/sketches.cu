// Sketches of sets of vertices: a warp for each vertex, and a lane for each word of its sketch.

enum { REGISTERS = 4 * LANES };

// The lanes read 32 neighbours at once, and then the sketches of those that have changed.
KERNEL merge_sketches(Rows rows, GLOBAL const u32* __restrict__ old, GLOBAL u32* fresh,
                      GLOBAL const u32* changed, i64 exact) {
  const Row row = item_row(rows, thread_number() / LANES);
  const int lane = lane_number();
  u32 word = 0;
  for (u32 first = 0; first < row.degree; first += LANES) {
    const u32 other =
        first + lane < row.degree ? rows.columns[row.start + first + lane] : NO_VERTEX;
    u32 lanes = ballot(other != NO_VERTEX && has(changed, other));
    while (lanes) {
      u32 theirs[4];  // in flight together
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const i64 neighbour = from_lane(other, max(__ffs(lanes) - 1, 0));
        theirs[i] = lanes ? old[LANES * neighbour + lane] : 0;
        lanes &= lanes - 1;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) word = exact ? word | theirs[i] : greater_bytes(word, theirs[i]);
    }
  }
  if (!word) return;
  GLOBAL u32* mine = &fresh[(i64)LANES * row.vertex + lane];
  *mine = exact ? *mine | word : greater_bytes(*mine, word);
}

// The estimate is HyperLogLog's (Flajolet et al. 2007). For few members it counts empty registers.
KERNEL measure_sketches(GLOBAL u32* old, GLOBAL const u32* fresh, GLOBAL float* sizes,
                        GLOBAL u32* grown, i64 count, i64 exact) {
  const i64 v = thread_number() / LANES;
  if (v >= count) return;
  const u32 word = fresh[thread_number()];
  const bool differs = any_lane(word != old[thread_number()]);
  if (lane_number() == 0) grown[v] = differs;
  if (!differs) return;
  old[thread_number()] = word;
  double size = warp_sum(warp, __popc(word));
  if (!exact) {
    double total = 0;
    int zeros = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      total += ldexp(1.0, -(int)(word >> shift & 0xff));
      zeros += (word >> shift & 0xff) == 0;
    }
    zeros = warp_sum(warp, zeros);
    size = 0.7213 / (1 + 1.079 / REGISTERS) * REGISTERS * REGISTERS / warp_sum(warp, total);
    if (zeros && size <= 2.5 * REGISTERS) size = REGISTERS * log((double)REGISTERS / zeros);
  }
  if (lane_number() == 0) sizes[v] = size;
}
