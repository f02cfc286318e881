// What pairs of vertices share. A warp has a pair: its lanes go along the shorter row, and look for
// each of their columns in the longer one.

KERNEL intersect_pairs(Rows rows, GLOBAL const u64* worth, GLOBAL const u32* pairs, i64 count,
                       GLOBAL u64* shared, GLOBAL u8* adjacent) {
  const i64 pair = thread_number() / LANES;
  if (pair >= count) return;
  const u32 one = pairs[2 * pair], two = pairs[2 * pair + 1];
  const Row longer = row_of(rows, 0, min(one, two)), shorter = row_of(rows, 0, max(one, two));
  GLOBAL const u32* searched = rows.columns + longer.start;
  u64 sum = 0;
  u32 low = 0;
  for (u32 place = lane_number(); place < shorter.degree; place += LANES) {
    const u32 other = rows.columns[shorter.start + place];
    for (u32 high = longer.degree; low < high;) {
      const u32 middle = (low + high) / 2;
      if (searched[middle] < other) low = middle + 1; else high = middle;
    }
    if (other == longer.vertex) {
      adjacent[pair] = 1;
    } else if (low < longer.degree && searched[low] == other && other != shorter.vertex) {
      sum += worth ? worth[other] : 1;
    }
  }
  sum = warp_sum(warp, sum);
  if (lane_number() == 0) shared[pair] += sum;
}
