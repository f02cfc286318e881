// Sketches of sets of vertices: a warp for each vertex, and a lane for each word of its sketch.

constexpr int REGISTERS = 4 * LANES;

// The lanes read 32 neighbours at once, and then the sketches of those that have changed.
extern "C" __global__ void merge_sketches(Rows rows, const u32* __restrict__ old, u32* fresh,
                                          const u32* changed, i64 exact) {
  const Row row = rows.row(thread_number() / LANES);
  const int lane = lane_number();
  u32 word = 0;
  for (u32 first = 0; first < row.degree; first += LANES) {
    const u32 other = first + lane < row.degree ? rows.columns[row.start + first + lane] : NO_VERTEX;
    u32 lanes = __ballot_sync(WHOLE_WARP, other != NO_VERTEX && has(changed, other));
    while (lanes) {
      u32 theirs[4];  // in flight together
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const i64 neighbour = __shfl_sync(WHOLE_WARP, other, max(__ffs(lanes) - 1, 0));
        theirs[i] = lanes ? old[LANES * neighbour + lane] : 0;
        lanes &= lanes - 1;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) word = exact ? word | theirs[i] : __vmaxu4(word, theirs[i]);
    }
  }
  if (!word) return;
  u32* mine = &fresh[(i64)LANES * row.vertex + lane];
  *mine = exact ? *mine | word : __vmaxu4(*mine, word);
}

// The estimate is HyperLogLog's (Flajolet et al. 2007), which counts empty registers for few members.
extern "C" __global__ void measure_sketches(u32* old, const u32* fresh, float* sizes, u32* grown,
                                            i64 count, i64 exact) {
  const i64 v = thread_number() / LANES;
  if (v >= count) return;
  const u32 word = fresh[thread_number()];
  const bool differs = __any_sync(WHOLE_WARP, word != old[thread_number()]);
  if (lane_number() == 0) grown[v] = differs;
  if (!differs) return;
  old[thread_number()] = word;
  double size = warp_sum(__popc(word));
  if (!exact) {
    double total = 0;
    int zeros = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      total += ldexp(1.0, -(int)(word >> shift & 0xff));
      zeros += (word >> shift & 0xff) == 0;
    }
    zeros = warp_sum(zeros);
    size = 0.7213 / (1 + 1.079 / REGISTERS) * REGISTERS * REGISTERS / warp_sum(total);
    if (zeros && size <= 2.5 * REGISTERS) size = REGISTERS * log((double)REGISTERS / zeros);
  }
  if (lane_number() == 0) sizes[v] = size;
}
