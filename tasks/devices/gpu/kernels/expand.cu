// An advance, with three ways to divide the arcs of a list of rows among threads. Each calls
// `visit(rows, vertex, arc)` once for every arc.
//
//   local    A thread block takes THREADS consecutive items, and works through their arcs together.
//   even     All arcs are numbered by a running total of the degrees, and divided equally.
//   strided  A block takes items a grid's width apart, which parts the hubs. It expands light rows
//            as `local` does, and cuts heavy ones into equal tiles for a second kernel.

// An `Advance` of operator_kernels.py.
struct Visit {
  Given given;
  scalar* into;
  u32* changed;

  __device__ __forceinline__ void operator()(const Rows& rows, u32 vertex, i64 arc) const {
    const u32 other = rows.columns[arc], receiver = PULLS ? vertex : other;
    const weight_type weight = WEIGHTED ? ((const weight_type*)rows.weights)[arc] : 1;
    const Result offer = function(given, PULLS ? other : vertex, receiver, weight);
    if (!offer.present) return;
    if (BY_FIRST) {
      if (claim(changed, receiver) && into) into[receiver] = offer.at[0];
    } else if (merge(&into[receiver], offer.at[0]) && changed) {
      claim(changed, receiver);
    }
  }
};

struct Tile {
  u32 item;
  u32 number;  // within its row
};

// The first of `count` ascending totals that is above `value`.
__device__ i64 first_above(const i64* totals, i64 count, i64 value) {
  i64 low = 0;
  while (count > 0) {
    const i64 half = count / 2;
    const bool further = totals[low + half] <= value;
    low += further ? half + 1 : 0;
    count = further ? count - half - 1 : half;
  }
  return low;
}

__device__ void expand_together(const Rows& rows, Row row, const Visit& visit) {
  __shared__ i64 ends[THREADS], shifts[THREADS], warp_ends[THREADS / LANES];
  __shared__ u32 vertices[THREADS];
  i64 end = warp_scan((i64)row.degree);
  if (lane_number() == LANES - 1) warp_ends[threadIdx.x / LANES] = end;
  __syncthreads();
  for (int warp = 0; warp < threadIdx.x / LANES; ++warp) end += warp_ends[warp];
  ends[threadIdx.x] = end;
  shifts[threadIdx.x] = row.start + row.degree - end;
  vertices[threadIdx.x] = row.vertex;
  __syncthreads();
  for (i64 number = threadIdx.x; number < ends[THREADS - 1]; number += THREADS) {
    int owner = 0;
    for (int step = THREADS / 2; step > 0; step /= 2) {
      if (ends[owner + step - 1] <= number) owner += step;
    }
    visit(rows, vertices[owner], shifts[owner] + number);
  }
}

// `tiles` is null for `local`. Otherwise `tile_count` receives how many were listed.
extern "C" __global__ void expand_blocks(Rows rows, Tile* tiles, u64* tile_count, Visit visit) {
  const i64 item = tiles ? (i64)threadIdx.x * gridDim.x + blockIdx.x : thread_number();
  Row row = rows.row(item);
  if (tiles && row.degree > HEAVY_ROW) {
    const u32 count = (row.degree + HEAVY_ROW - 1) / HEAVY_ROW;
    Tile* mine = tiles + atomicAdd(tile_count, (u64)count);
    for (u32 number = 0; number < count; ++number) mine[number] = {(u32)item, number};
    row.degree = 0;
  }
  expand_together(rows, row, visit);
}

extern "C" __global__ void expand_tiles(Rows rows, const Tile* tiles, const u64* count, Visit visit) {
  for (u64 index = blockIdx.x; index < *count; index += gridDim.x) {
    const Row row = rows.row(tiles[index].item);
    const u32 first = tiles[index].number * HEAVY_ROW, end = min(first + HEAVY_ROW, row.degree);
    for (u32 arc = first + threadIdx.x; arc < end; arc += THREADS) {
      visit(rows, row.vertex, row.start + arc);
    }
  }
}

extern "C" __global__ void list_degrees(Rows rows, i64* degrees) {
  if (thread_number() < rows.count) degrees[thread_number()] = rows.row(thread_number()).degree;
}

// `ends` is the running total of the degrees. A block finds the items that its HEAVY_ROW arcs
// span, so that each thread searches only those.
extern "C" __global__ void expand_evenly(Rows rows, const i64* ends, Visit visit) {
  const i64 total = ends[rows.count - 1];
  for (i64 first = (i64)blockIdx.x * HEAVY_ROW; first < total; first += gridDim.x * HEAVY_ROW) {
    const i64 end = min(first + HEAVY_ROW, total);
    const i64 bound = first_above(ends, rows.count, lane_number() % 2 ? end - 1 : first);
    const i64 low = __shfl_sync(WHOLE_WARP, bound, 0), high = __shfl_sync(WHOLE_WARP, bound, 1);
    for (i64 number = first + threadIdx.x; number < end; number += THREADS) {
      const i64 item = low + first_above(ends + low, high - low, number);
      const Row row = rows.row(item);
      visit(rows, row.vertex, row.start + row.degree - ends[item] + number);
    }
  }
}
