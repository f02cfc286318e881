// A hash table of sums by label, in the memory that SPACE names. A slot is two words: the label
// plus one, or 0 if it is empty, and the sum. `me` counts the `team` of threads that share it.

// Returns false if that takes more than `probes`.
FUNCTION bool IN_SPACE(add)(SPACE u32* table, u32 slots, u32 label, u32 amount, u32 probes) {
  for (u32 slot = __umulhi(label * 0x9E3779B1u, slots); probes--;) {
    SPACE u32* place = table + 2 * (i64)slot;
    const u32 seen = *place ? *place : atomicCAS(place, 0u, label + 1);
    if (!seen || seen == label + 1) {
      atomicAdd(place + 1, amount);
      return true;
    }
    slot = slot + 1 == slots ? 0 : slot + 1;
  }
  return false;
}

FUNCTION void IN_SPACE(empty)(SPACE u32* table, u32 slots, int me, int team) {
  for (i64 word = me; word < 2 * (i64)slots; word += team) table[word] = 0;
}

FUNCTION bool IN_SPACE(add_row)(SPACE u32* table, u32 slots, Level level, Groups groups, u32 v,
                                u32 probes, int me, int team) {
  const double grain = grain_of(strength_of(level.strengths, v));
  for (int side = 0; side < level.side_count; ++side) {
    const Rows rows = side_of(level, side);
    const i64 stop = rows.offsets[v + 1];
    for (i64 first = rows.offsets[v] + me; first < stop; first += 4 * team) {
      u32 labels[4];  // in flight together
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        labels[i] = label_beside(groups, v, first + i * team < stop ? rows.columns[first + i * team] : v);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (labels[i] == NO_VERTEX) continue;
        const u32 amount = (u32)(weight_of(level, rows, first + i * team) * grain + 0.5);
        if (!IN_SPACE(add)(table, slots, labels[i], amount, probes)) return false;
      }
    }
  }
  return true;
}

// The best `standing` among this thread's slots, or 0 if none gains.
FUNCTION u64 IN_SPACE(best)(SPACE const u32* table, u32 slots, Level level, Groups groups, u32 v,
                            int me, int team) {
  const u32 own = groups.labels[v];
  const double leaving = level.strengths[2 * (i64)v], entering = level.strengths[2 * (i64)v + 1];
  const double worth = 1 / grain_of(leaving + entering);
  double staying = 2 * groups.scale * leaving * entering - expected(groups, leaving, entering, own);
  u32 slot = __umulhi(own * 0x9E3779B1u, slots);
  for (u32 left = slots; left && table[2 * (i64)slot] && table[2 * (i64)slot] != own + 1; --left) {
    slot = slot + 1 == slots ? 0 : slot + 1;
  }
  if (table[2 * (i64)slot] == own + 1) staying += worth * table[2 * (i64)slot + 1];
  u64 best = 0;
  for (i64 each = me; each < slots; each += team) {
    const u32 group = table[2 * each] - 1;
    if (group == NO_VERTEX || group == own) continue;
    const double gain =
        worth * table[2 * each + 1] - expected(groups, leaving, entering, group) - staying;
    if (gain > TIE * (leaving + entering)) best = max(best, standing(gain, group));
  }
  return best;
}

#undef SPACE
#undef IN_SPACE
