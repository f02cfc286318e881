// Calls a vertex function. A warp has `span` words of the bitmaps, and each of its first lanes
// reads one. It then takes the words that are not empty in turn, with a lane for each bit.
// `first` and `second` are null for every vertex, and `kept` and `totals` may be null.

FUNCTION i64 fold(i64 left, i64 right) {
  return BY_MIN ? min(left, right) : left + right;
}

KERNEL map_vertices(Given given, GLOBAL const u32* first, GLOBAL const u32* second, i64 vertices,
                    i64 span, GLOBAL u32* kept, GLOBAL i64* totals) {
  const i64 NOTHING = BY_MIN ? 0x7fffffffffffffff : 0;
  const int lane = lane_number();
  const i64 base = thread_number() / LANES * span, index = base + lane;
  const bool has_word = lane < span && 32 * index < vertices;
  u32 word = has_word ? ~0u >> max(32 * index + 32 - vertices, (i64)0) : 0, passed = 0;
  if (has_word && first) word &= first[index] | second[index];

  i64 mine[RESULTS];
  for (int i = 0; i < RESULTS; ++i) mine[i] = NOTHING;
  for (u32 filled = ballot(word); filled; filled &= filled - 1) {
    const int owner = __ffs(filled) - 1;
    const bool is_among = from_lane(word, owner) >> lane & 1;
    Result result = {false};
    if (is_among) result = function(given, 32 * (base + owner) + lane, 0, 1);
    for (int i = 0; i < RESULTS && result.present; ++i) mine[i] = fold(mine[i], result.at[i]);
    const u32 present = ballot(result.present);
    if (lane == owner) passed = present;
  }
  if (has_word && kept) kept[index] = passed;

  for (int i = 0; i < RESULTS && totals; ++i) {
    const i64 total = BY_MIN ? warp_min(warp, mine[i]) : warp_sum(warp, mine[i]);
    if (lane != 0 || total == NOTHING) continue;
    if (!BY_MIN) atomicAdd(&totals[i], total);
    if (BY_MIN && total < totals[i]) atomicMin(&totals[i], total);
  }
}
