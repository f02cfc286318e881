// The graph of a labelling. Each group gets a stretch of one hash table, from `starts[group]`. The
// slots in use, taken in order, are then its row. Loops are left out.

KERNEL count_room(Level level, GLOBAL const u32* labels, GLOBAL i64* room) {
  const i64 v = thread_number();
  if (v < level.size) atomicAdd(&room[labels[v] + 1], 2 * degree_of(level, v));
}

KERNEL tally_arcs(Level level, i64 side, i64 arcs, GLOBAL const u32* labels,
                  GLOBAL const double* totals, GLOBAL const i64* starts, GLOBAL u32* table) {
  const i64 arc = thread_number();
  if (arc >= arcs) return;
  const Rows rows = side_of(level, side);
  const u32 other = labels[rows.columns[arc]];
  const u32 group = labels[place_of(rows.offsets, level.size, arc)];
  if (group == other) return;
  const u32 slots = starts[group + 1] - starts[group];
  const double amount = weight_of(level, rows, arc) * grain_of(strength_of(totals, group));
  add_global(table + 2 * starts[group], slots, other, (u32)(amount + 0.5), slots);
}

// A word of `used` has a bit for each of 32 slots, and the next of `counts` how many are set.
KERNEL count_used(GLOBAL const u32* table, i64 slots, GLOBAL u32* used, GLOBAL i64* counts) {
  const i64 slot = thread_number();
  const u32 bits = ballot(slot < slots && table[2 * slot]);
  if (lane_number() == 0 && slot <= slots) {
    used[slot / 32] = bits;
    counts[slot / 32 + 1] = __popc(bits);
  }
}

FUNCTION i64 used_before(GLOBAL const u32* used, GLOBAL const i64* before, i64 slot) {
  return before[slot / 32] + __popc(used[slot / 32] & (1u << slot % 32) - 1);
}

KERNEL write_rows(GLOBAL const u32* table, GLOBAL const u32* used, GLOBAL const i64* before,
                  GLOBAL const double* totals, GLOBAL const i64* starts, i64 count,
                  GLOBAL i64* offsets, GLOBAL u32* columns, GLOBAL float* weights) {
  const i64 slot = thread_number();
  if (slot <= count) offsets[slot] = used_before(used, before, starts[slot]);
  if (slot >= starts[count] || !table[2 * slot]) return;
  const i64 arc = used_before(used, before, slot);
  columns[arc] = table[2 * slot] - 1;
  weights[arc] = table[2 * slot + 1] / grain_of(strength_of(totals, place_of(starts, count, slot)));
}
