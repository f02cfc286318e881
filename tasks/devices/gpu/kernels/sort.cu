// One pass of a stable radix sort of 64-bit keys, for a back end whose arrays have no sort of their
// own. A warp takes SORTED_TILE keys. `sign` is the bit to flip so that they compare as unsigned.

enum { DIGITS = 1 << DIGIT_BITS };

FUNCTION u32 digit_of(u64 key, u64 sign, i64 shift) { return (key ^ sign) >> shift & (DIGITS - 1); }

// `counts` has a row for each digit, and in it a place for each tile.
KERNEL count_digits(GLOBAL const u64* keys, i64 count, u64 sign, i64 shift, GLOBAL u32* counts) {
  __shared__ u32 tallies[THREADS / LANES][DIGITS];
  const i64 tile = thread_number() / LANES, tiles = (count + SORTED_TILE - 1) / SORTED_TILE;
  if (tile >= tiles) return;
  LOCAL u32* mine = tallies[threadIdx.x / LANES];
  for (int digit = lane_number(); digit < DIGITS; digit += LANES) mine[digit] = 0;
  sync_warp();
  const i64 end = min((tile + 1) * SORTED_TILE, count);
  for (i64 item = tile * SORTED_TILE + lane_number(); item < end; item += LANES) {
    atomicAdd(&mine[digit_of(keys[item], sign, shift)], 1u);
  }
  sync_warp();
  for (int digit = lane_number(); digit < DIGITS; digit += LANES) {
    counts[digit * tiles + tile] = mine[digit];
  }
}

// `ends` is the running total of `counts`. `order`, which may be null, moves with the keys.
KERNEL place_digits(GLOBAL const u64* keys, i64 count, u64 sign, i64 shift, GLOBAL const u32* ends,
                    GLOBAL const u32* order, GLOBAL u64* placed, GLOBAL u32* placed_order) {
  __shared__ u32 places[THREADS / LANES][DIGITS];
  const i64 tile = thread_number() / LANES, tiles = (count + SORTED_TILE - 1) / SORTED_TILE;
  if (tile >= tiles) return;
  const int lane = lane_number();
  LOCAL u32* next = places[threadIdx.x / LANES];
  for (int digit = lane; digit < DIGITS; digit += LANES) {
    next[digit] = digit || tile ? ends[digit * tiles + tile - 1] : 0;
  }
  sync_warp();
  const i64 end = min((tile + 1) * SORTED_TILE, count);
  for (i64 first = tile * SORTED_TILE; first < end; first += LANES) {
    const bool real = first + lane < end;
    const u64 key = real ? keys[first + lane] : 0;
    const u32 digit = digit_of(key, sign, shift);
    u32 alike = ballot(real);
    for (int bit = 0; bit < DIGIT_BITS; ++bit) {
      const u32 ones = ballot(digit >> bit & 1);
      alike &= digit >> bit & 1 ? ones : ~ones;
    }
    const u32 place = next[digit] + __popc(alike & ((1u << lane) - 1));
    sync_warp();
    if (real) placed[place] = key;
    if (real && order) placed_order[place] = order[first + lane];
    if (real && alike >> lane == 1) next[digit] = place + 1;
    sync_warp();
  }
}
