// The vertices of a batch `choose` their best groups all at once, and then `move` if that still
// gains when the others do so too.

enum { MOST_PROBES = 32 };  // a shared table that needs more is too full
enum { CROWD = 8 };         // times a vertex's own strength

// When refining, only a vertex that is still alone may move.
FUNCTION bool is_asked(Level level, Groups groups, u32 v) {
  const double strength = strength_of(level.strengths, v);
  return groups.due[v] && strength > 0 &&
         (!groups.within || (groups.labels[v] == v && strength_of(groups.totals, v) == strength));
}

// The whole team calls this. The neighbours that the vertex would leave are asked again.
FUNCTION void propose(Level level, Groups groups, u32 v, u64 best, int me, int team) {
  const u32 group = ~(u32)best;
  if (me == 0) {
    groups.choices[v] = best;
    atomicAdd(&groups.traffic[2 * (i64)group], share_of(level, groups, v));
    atomicAdd(&groups.traffic[2 * (i64)groups.labels[v] + 1], share_of(level, groups, v));
  }
  for (int side = 0; side < level.side_count && !groups.within; ++side) {
    const Rows rows = side_of(level, side);
    const i64 stop = rows.offsets[v + 1];
    for (i64 arc = rows.offsets[v] + me; arc < stop; arc += team) {
      const u32 other = rows.columns[arc];
      if (groups.labels[other] != group) groups.due_next[other] = 1;
    }
  }
}

// A block takes `span` rows that lie far apart, so that hubs are spread. A warp tallies a light
// row. The block tallies a heavy one, in `spare` if its labels overfill shared memory: that has two
// slots for each arc. The HUBS get a second launch, compiled for larger blocks.
KERNEL __launch_bounds__(BLOCK) choose(Level level, Groups groups, i64 span, GLOBAL u32* spare) {
  __shared__ u32 table[2 * SLOTS], listed[MOST_SPAN], light, heavy;
  __shared__ u64 winner;
  const int me = threadIdx.x, team = BLOCK, lane = lane_number();
  const int warp_slots = SLOTS / (team / LANES);
  if (me == 0) light = heavy = 0;
  __syncthreads();
  const i64 first_row = level.sides[0].first_row;
  const i64 row = first_row + blockIdx.x + (i64)me * gridDim.x;
  if (me < span && row < level.sides[0].end_row && is_in_batch(groups, row)) {
    if (!HUBS) groups.choices[row] = 0;
    const i64 degree = degree_of(level, row);
    if (degree && (degree > HUB_ROW) == HUBS && is_asked(level, groups, row)) {
      const bool is_light = !HUBS && 2 * degree <= warp_slots;
      listed[is_light ? atomicAdd(&light, 1u) : MOST_SPAN - 1 - atomicAdd(&heavy, 1u)] = row;
    }
  }
  __syncthreads();

  LOCAL u32* mine = table + 2 * warp_slots * (me / LANES);
  for (u32 item = me / LANES; item < light; item += team / LANES) {
    const u32 v = listed[item], slots = 2 * degree_of(level, v);
    empty_shared(mine, slots, lane, LANES);
    sync_warp();
    add_row_shared(mine, slots, level, groups, v, slots, lane, LANES);
    sync_warp();
    const u64 best = warp_max(warp, best_shared(mine, slots, level, groups, v, lane, LANES));
    if (best) propose(level, groups, v, best, lane, LANES);
    sync_warp();
  }

  for (u32 item = 0; item < heavy; ++item) {
    const u32 v = listed[MOST_SPAN - 1 - item];
    const u32 most = 2 * min(degree_of(level, v), level.size), slots = min(most, (u32)SLOTS);
    __syncthreads();
    if (me == 0) winner = 0;
    empty_shared(table, slots, me, team);
    __syncthreads();
    const u32 probes = slots < most ? MOST_PROBES : slots;
    u64 best;
    if (__syncthreads_and(add_row_shared(table, slots, level, groups, v, probes, me, team))) {
      best = best_shared(table, slots, level, groups, v, me, team);
    } else {
      GLOBAL u32* far = spare + 4 * (arcs_before(level, v) - arcs_before(level, first_row));
      empty_global(far, most, me, team);
      __syncthreads();
      add_row_global(far, most, level, groups, v, most, me, team);
      __syncthreads();
      best = best_global(far, most, level, groups, v, me, team);
    }
    best = warp_max(warp, best);
    if (lane == 0 && best) atomicMax(&winner, best);
    __syncthreads();
    if (winner) propose(level, groups, v, winner, me, team);
  }
}

// A vertex pays for the others that would join or leave with it, as if all did. In a clique all
// choose alike, and none could pay. So such a CROWD draws lots, for one place and as many more as
// would cost half the gain. When refining, a vertex joins only a group whose first member stays, so
// that every group is connected. Of two that chose each other, the lesser stays. `gained` is in
// units of 2^-40 of the graph's weight.
KERNEL move(Level level, Groups groups, GLOBAL u64* gained) {
  const i64 v = level.sides[0].first_row + thread_number();
  const bool is_mine = v < level.sides[0].end_row && is_in_batch(groups, v);
  const u64 choice = is_mine ? groups.choices[v] : 0;
  u64 gain = 0;
  if (choice) {
    const i64 group = ~(u32)choice, own = groups.labels[v];
    const double share = share_of(level, groups, v), alone = __int_as_float((int)(choice >> 32));
    const double others = (double)groups.traffic[2 * group] + groups.traffic[2 * own + 1] - 2 * share;
    const double price = groups.scale * strength_of(level.strengths, v) / 2 * groups.weight / (1 << 30);
    double left = alone - price * others;
    if (left <= 0 && others > CROWD * share && lot_of(groups, v) * others < alone / price / 2 + share) {
      left = alone / 2;
    }
    const bool is_deserted = groups.within && groups.traffic[2 * group + 1] &&
                             !(~(u32)groups.choices[group] == v && group < v);
    if (left > 0 && !is_deserted) {
      groups.labels[v] = group;
      for (int way = 0; way < 2; ++way) {
        atomicAdd(&groups.totals[2 * own + way], -level.strengths[2 * v + way]);
        atomicAdd(&groups.totals[2 * group + way], level.strengths[2 * v + way]);
      }
      gain = (u64)(left / groups.weight * ((i64)1 << 40));
    } else {
      groups.due_next[v] = 1;
    }
  }
  gain = warp_sum(warp, gain);
  if (lane_number() == 0 && gain) atomicAdd(gained, gain);
}
