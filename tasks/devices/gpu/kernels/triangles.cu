// Triangles: a thread block for each row. It hashes the row's earlier neighbours in shared memory,
// CORNERS at a time. Each warp then takes one of them as the middle corner, and looks up that
// vertex's own earlier neighbours. Tallies stay in shared memory until the row is done.

enum { CORNERS = 512 };
enum { CORNER_SLOTS = 4 * CORNERS };  // most lookups miss, and should do so at the first slot

FUNCTION u32 hash_slot(u32 key, int bits) { return key * 0x9E3779B1u >> (32 - bits); }

KERNEL count_triangles(Rows rows, Rows others, i64 weighted, GLOBAL u64* counts) {
  __shared__ u32 keys[CORNER_SLOTS], tallies[CORNERS], weighed[CORNERS];
  __shared__ u16 places[CORNER_SLOTS];
  const Row row = item_row(rows, blockIdx.x);
  GLOBAL const u32* mine = rows.columns + row.start;
  GLOBAL const i64* my_weights = (GLOBAL const i64*)rows.weights + row.start;
  if (row.degree < 2 || mine[1] >= row.vertex) return;
  u32 earlier = 0;
  for (u32 first = 0; earlier == first && first < row.degree; first += blockDim.x) {
    const u32 place = first + threadIdx.x;
    earlier += __syncthreads_count(place < row.degree && mine[place] < row.vertex);
  }

  const int lane = lane_number();
  u64 own = 0, own_weight = 0;
  for (u32 first = 0; first + 1 < earlier; first += CORNERS) {
    const u32 count = min(earlier - first, CORNERS);
    const int bits = min(32 - __clz(8 * count - 1), 31 - __clz(CORNER_SLOTS));
    const u32 mask = (1u << bits) - 1;
    for (u32 slot = threadIdx.x; slot <= mask; slot += blockDim.x) keys[slot] = NO_VERTEX;
    __syncthreads();
    for (u32 place = threadIdx.x; place < count; place += blockDim.x) {
      u32 slot = hash_slot(mine[first + place], bits);
      while (atomicCAS(&keys[slot], NO_VERTEX, mine[first + place]) != NO_VERTEX) {
        slot = slot + 1 & mask;
      }
      places[slot] = place;
      tallies[place] = weighed[place] = 0;
    }
    __syncthreads();

    for (u32 place = first + 1 + threadIdx.x / LANES;
         place < earlier; place += blockDim.x / LANES) {
      const u32 middle = mine[place], bound = mine[min(place, first + count) - 1];
      if (middle < others.first_row || middle >= others.end_row) continue;
      const i64 end = others.offsets[middle + 1];
      u32 closed = 0, closed_weight = 0;
      for (i64 arc = others.offsets[middle] + lane; arc < end; arc += LANES) {
        const u32 corner = others.columns[arc];
        if (corner > bound) break;
        u32 slot = hash_slot(corner, bits);
        while (keys[slot] != corner && keys[slot] != NO_VERTEX) slot = slot + 1 & mask;
        if (keys[slot] != corner) continue;
        ++closed;
        atomicAdd(&tallies[places[slot]], 1);
        if (weighted) {
          own_weight += ((GLOBAL const i64*)others.weights)[arc];
          closed_weight += my_weights[first + places[slot]];
          atomicAdd(&weighed[places[slot]], (u32)my_weights[place]);
        }
      }
      own += closed;
      if (!any_lane(closed)) continue;
      closed = warp_sum(warp, closed);
      if (weighted) closed_weight = warp_sum(warp, closed_weight);
      if (lane == 0) atomicAdd(&counts[(i64)2 * middle], (u64)closed);
      if (lane == 0 && weighted) atomicAdd(&counts[(i64)2 * middle + 1], (u64)closed_weight);
    }
    __syncthreads();
    for (u32 place = threadIdx.x; place < count; place += blockDim.x) {
      GLOBAL u64* total = &counts[(i64)2 * mine[first + place]];
      if (tallies[place]) atomicAdd(total, (u64)tallies[place]);
      if (weighed[place]) atomicAdd(total + 1, (u64)weighed[place]);
    }
  }
  own = warp_sum(warp, own);
  own_weight = warp_sum(warp, own_weight);
  if (lane == 0 && own) atomicAdd(&counts[(i64)2 * row.vertex], own);
  if (lane == 0 && own_weight) atomicAdd(&counts[(i64)2 * row.vertex + 1], own_weight);
}
