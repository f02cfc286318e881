// Calls a vertex function. A warp has `span` words of the bitmaps, and each of its first lanes
// reads one. It then takes the words that are not empty in turn, with a lane for each bit.
// `first` and `second` are null for every vertex, and `kept` and `totals` may be null.

__device__ __forceinline__ i64 fold(i64 left, i64 right) {
  return BY_MIN ? min(left, right) : left + right;
}

extern "C" __global__ void map_vertices(Given given, const u32* first, const u32* second,
                                        i64 vertices, i64 span, u32* kept, i64* totals) {
  constexpr i64 NOTHING = BY_MIN ? 0x7fffffffffffffffll : 0;
  const int lane = lane_number();
  const i64 base = thread_number() / LANES * span, index = base + lane;
  const bool has_word = lane < span && 32 * index < vertices;
  u32 word = has_word ? WHOLE_WARP >> max(32 * index + 32 - vertices, 0ll) : 0, passed = 0;
  if (has_word && first) word &= first[index] | second[index];

  i64 mine[RESULTS];
  for (int i = 0; i < RESULTS; ++i) mine[i] = NOTHING;
  for (u32 filled = __ballot_sync(WHOLE_WARP, word); filled; filled &= filled - 1) {
    const int owner = __ffs(filled) - 1;
    const bool is_among = __shfl_sync(WHOLE_WARP, word, owner) >> lane & 1;
    Result result = {false};
    if (is_among) result = function(given, 32 * (base + owner) + lane, 0, 1);
    for (int i = 0; i < RESULTS && result.present; ++i) mine[i] = fold(mine[i], result.at[i]);
    const u32 present = __ballot_sync(WHOLE_WARP, result.present);
    if (lane == owner) passed = present;
  }
  if (has_word && kept) kept[index] = passed;

  for (int i = 0; i < RESULTS && totals; ++i) {
    const i64 total = BY_MIN ? warp_min(mine[i]) : warp_sum(mine[i]);
    if (lane == 0 && total != NOTHING) merge(&totals[i], total);
  }
}
