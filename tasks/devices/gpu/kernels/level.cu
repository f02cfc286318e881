// A graph whose vertices are being grouped, as `GpuGrouping` passes it.
//
// No result may depend on the order of the threads. So a row's weights are summed as integers, and
// strengths are rounded to where their sums are exact.

typedef struct {
  Rows sides[2];
  i64 side_count, size, weight_type;  // one of `WEIGHT_TYPES`
  double unit;                        // multiplies each weight
  GLOBAL const double* strengths;     // two for each vertex: leaving and entering
} Level;

FUNCTION Rows side_of(Level level, int side) { return side ? level.sides[1] : level.sides[0]; }

FUNCTION double weight_of(Level level, Rows rows, i64 arc) {
  if (level.weight_type == 0) return 1;
  if (level.weight_type == 1) return level.unit * ((GLOBAL const i64*)rows.weights)[arc];
  if (level.weight_type == 2) return level.unit * ((GLOBAL const float*)rows.weights)[arc];
  return level.unit * ((GLOBAL const double*)rows.weights)[arc];
}

// On all sides together.
FUNCTION i64 arcs_before(Level level, i64 v) {
  return level.sides[0].offsets[v] + (level.side_count > 1 ? level.sides[1].offsets[v] : 0);
}

FUNCTION i64 degree_of(Level level, i64 v) { return arcs_before(level, v + 1) - arcs_before(level, v); }

FUNCTION double strength_of(GLOBAL const double* strengths, i64 v) {
  return strengths[2 * v] + strengths[2 * v + 1];
}

// The power of two that makes a row's weights integers whose sum is under 2^31.
FUNCTION double grain_of(double strength) {
  return strength > 0 ? ldexp(1.0, 30 - ilogb(strength)) : 1.0;
}

// The last place among the first `count` whose value is no more than `item`.
FUNCTION i64 place_of(GLOBAL const i64* starts, i64 count, i64 item) {
  i64 low = 0;
  while (count > 1) {
    const i64 half_count = count / 2;
    if (starts[low + half_count] <= item) low += half_count;
    count -= half_count;
  }
  return low;
}

// A warp sums a row on each side, or with `labels` the part that stays in its group. An undirected
// graph has half on each side, where a loop counts twice.
KERNEL weigh(Level level, GLOBAL const u32* labels, GLOBAL double* totals) {
  const i64 v = level.sides[0].first_row + thread_number() / LANES;
  if (v >= level.sides[0].end_row) return;
  const u32 own = labels ? labels[v] : 0;
  for (int side = 0; side < level.side_count; ++side) {
    const Rows rows = side_of(level, side);
    const i64 stop = rows.offsets[v + 1];
    double total = 0;
#pragma unroll 4
    for (i64 arc = rows.offsets[v] + lane_number(); arc < stop; arc += LANES) {
      const u32 other = rows.columns[arc];
      const int times = (!labels || labels[other] == own) << (other == v && level.side_count == 1);
      total += times * weight_of(level, rows, arc);
    }
    total = warp_sum(warp, total) * level.side_count / 2;
    if (lane_number() < 2 && lane_number() % level.side_count == side) {
      totals[2 * v + lane_number()] = total;
    }
  }
}

KERNEL total_by_label(GLOBAL const double* strengths, GLOBAL const u32* labels, i64 size,
                      GLOBAL double* totals) {
  const i64 i = thread_number();
  if (i < 2 * size) atomicAdd(&totals[2 * (i64)labels[i / 2] + i % 2], strengths[i]);
}
