// An advance, with three ways to divide the arcs of a list of rows among threads. Each calls
// `visit_arc` once for every arc.
//
//   local    A thread block takes THREADS consecutive items, and works through their arcs together.
//   even     All arcs are numbered by a running total of the degrees, and divided equally.
//   strided  A block takes items a grid's width apart, which parts the hubs. It expands light rows
//            as `local` does, and cuts heavy ones into equal tiles for a second kernel.

// An `Advance` of operator_kernels.py.
typedef struct {
  Given given;
  GLOBAL scalar* into;
  GLOBAL u32* changed;
} Visit;

// Says whether the offer changed the value.
FUNCTION bool merge(GLOBAL scalar* place, scalar offer) {
#if BY_MIN
  return offer < *place && offer < atomicMin(place, offer);
#else
  atomicAdd(place, offer);
  return true;
#endif
}

FUNCTION void visit_arc(Visit visit, Rows rows, u32 vertex, i64 arc) {
  const u32 other = rows.columns[arc], receiver = PULLS ? vertex : other;
  const weight_type weight = WEIGHTED ? ((GLOBAL const weight_type*)rows.weights)[arc] : 1;
  const Result offer = function(visit.given, PULLS ? other : vertex, receiver, weight);
  if (!offer.present) return;
  if (BY_FIRST) {
    if (claim(visit.changed, receiver) && visit.into) visit.into[receiver] = offer.at[0];
  } else if (merge(&visit.into[receiver], offer.at[0]) && visit.changed) {
    claim(visit.changed, receiver);
  }
}

typedef struct {
  u32 item;
  u32 number;  // within its row
} Tile;

// The first of `count` ascending totals that is above `value`.
FUNCTION i64 first_above(GLOBAL const i64* totals, i64 count, i64 value) {
  i64 low = 0;
  while (count > 0) {
    const i64 middle = count / 2;
    const bool further = totals[low + middle] <= value;
    low += further ? middle + 1 : 0;
    count = further ? count - middle - 1 : middle;
  }
  return low;
}

// `tiles` is null for `local`. Otherwise `tile_count` receives how many were listed.
KERNEL expand_blocks(Rows rows, GLOBAL Tile* tiles, GLOBAL u64* tile_count, Visit visit) {
  __shared__ i64 ends[THREADS], shifts[THREADS], warp_ends[THREADS / LANES];
  __shared__ u32 vertices[THREADS];
  const i64 item = tiles ? (i64)threadIdx.x * gridDim.x + blockIdx.x : thread_number();
  Row row = item_row(rows, item);
  if (tiles && row.degree > HEAVY_ROW) {
    const u32 count = (row.degree + HEAVY_ROW - 1) / HEAVY_ROW;
    GLOBAL Tile* mine = tiles + atomicAdd(tile_count, (u64)count);
    for (u32 number = 0; number < count; ++number) {
      const Tile tile = {(u32)item, number};
      mine[number] = tile;
    }
    row.degree = 0;
  }

  i64 end = warp_scan(warp, (i64)row.degree);
  if (lane_number() == LANES - 1) warp_ends[threadIdx.x / LANES] = end;
  __syncthreads();
  for (int before = 0; before < threadIdx.x / LANES; ++before) end += warp_ends[before];
  ends[threadIdx.x] = end;
  shifts[threadIdx.x] = row.start + row.degree - end;
  vertices[threadIdx.x] = row.vertex;
  __syncthreads();
#pragma unroll 1
  for (i64 number = threadIdx.x; number < ends[THREADS - 1]; number += THREADS) {
    int owner = 0;
    for (int step = THREADS / 2; step > 0; step /= 2) {
      if (ends[owner + step - 1] <= number) owner += step;
    }
    visit_arc(visit, rows, vertices[owner], shifts[owner] + number);
  }
}

KERNEL expand_tiles(Rows rows, GLOBAL const Tile* tiles, GLOBAL const u64* count, Visit visit) {
  for (u64 index = blockIdx.x; index < *count; index += gridDim.x) {
    const Row row = item_row(rows, tiles[index].item);
    const u32 first = tiles[index].number * HEAVY_ROW, end = min(first + HEAVY_ROW, row.degree);
    for (u32 arc = first + threadIdx.x; arc < end; arc += THREADS) {
      visit_arc(visit, rows, row.vertex, row.start + arc);
    }
  }
}

KERNEL list_degrees(Rows rows, GLOBAL i64* degrees) {
  const i64 item = thread_number();
  if (item < rows.count) degrees[item] = item_row(rows, item).degree;
}

// `ends` is the running total of the degrees. A block finds the items that its HEAVY_ROW arcs
// span, so that each thread searches only those.
KERNEL expand_evenly(Rows rows, GLOBAL const i64* ends, Visit visit) {
  const i64 total = ends[rows.count - 1];
  for (i64 first = (i64)blockIdx.x * HEAVY_ROW; first < total; first += gridDim.x * HEAVY_ROW) {
    const i64 end = min(first + HEAVY_ROW, total);
    const i64 bound = first_above(ends, rows.count, lane_number() % 2 ? end - 1 : first);
    const i64 low = from_lane(bound, 0), high = from_lane(bound, 1);
    for (i64 number = first + threadIdx.x; number < end; number += THREADS) {
      const i64 item = low + first_above(ends + low, high - low, number);
      const Row row = item_row(rows, item);
      visit_arc(visit, rows, row.vertex, row.start + row.degree - ends[item] + number);
    }
  }
}
