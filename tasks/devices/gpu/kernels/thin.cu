// Thin levels of a breadth-first search, one after another in one launch. All its thread blocks
// are resident, and meet at a barrier after each level. A level's time is the length of its chain
// of dependent memory accesses, so the kernel is written to keep that chain short. A level takes
// about 5 microseconds on an H100, where an advance would wait for the host after each. A device
// that cannot promise to keep several blocks resident runs one.
//
// Levels follow each other in `queue`, which has room for every vertex. GROUP lanes share a row.
// One atomic adds a warp's finds to the level's tally, `load << COUNT_BITS | vertices`, and gives
// it their places. Three tallies take turns, so that one can be cleared while none is reading it.

enum { GROUP = 4 };
enum { COUNT_BITS = 24 };
enum { GROUP_ARCS = 2 * GROUP };  // of a row: the whole warp takes the rest
enum { NARROW_LEVELS = 256 };  // in a row, before the host is offered them

typedef struct {
  u64 tallies[3];
  u64 arrivals;
  u64 depth, first, end, load;  // where it stopped
} Thin;

FUNCTION void meet(GLOBAL u64* arrivals, u64 expected) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(arrivals, (u64)1);
    while (*(GLOBAL volatile u64*)arrivals < expected) {
    }
    __threadfence();
  }
  __syncthreads();
}

// The level that is being found, whose vertices are listed from `first`.
typedef struct {
  GLOBAL u32* visited;
  GLOBAL u32* queue;
  GLOBAL const u32* degrees;
  GLOBAL u64* tree;
  GLOBAL u64* tally;
  i64 depth, first, most;
} Level;

// A row of over HEAVY_ROW arcs counts as too great a load, so that the host takes its level.
FUNCTION void visit(Warp warp, Level level, Rows rows, bool real, u32 vertex, i64 arc) {
  const int lane = lane_number();
  const u32 other = real ? rows.columns[arc] : 0, bit = 1u << other % 32;
  const u32 degree = real ? level.degrees[other] : 0;
  const bool won = real && !(atomicOr(&level.visited[other / 32], bit) & bit);
  const u32 winners = ballot(won);
  if (!winners) return;
  const u32 load = !won ? 0 : degree > HEAVY_ROW ? (u32)level.most + 1 : degree + 1;
  const u64 brought = warp_sum(warp, load);
  u64 place = lane == 0 ? atomicAdd(level.tally, brought << COUNT_BITS | __popc(winners)) : 0;
  if (won && level.tree) level.tree[other] = (u64)level.depth << 32 | vertex;
  place = from_lane(place, 0) & ((1 << COUNT_BITS) - 1);
  if (won) __stcg(&level.queue[level.first + place + __popc(winners & ((1u << lane) - 1))], other);
}

KERNEL __launch_bounds__(THREADS)
    stay(Rows rows, GLOBAL u32* visited, GLOBAL u32* queue, GLOBAL const u32* degrees,
         GLOBAL u64* tree, i64 count, i64 depth, i64 limit, i64 narrow, i64 most,
         GLOBAL Thin* state) {
  const int lane = lane_number();
  i64 first = 0, end = count, load = 0;
  for (int level = 0, narrow_levels = 0;; ++level) {
    GLOBAL u64* tally = &state->tallies[level % 3];
    if (thread_number() == 0) state->tallies[(level + 1) % 3] = 0;
    ++depth;

    const Level next = {visited, queue, degrees, tree, tally, depth, end, most};
    const i64 groups = (i64)gridDim.x * THREADS / GROUP;
    // Consecutive warps' worth of rows go to different blocks, so a small level has many processors.
    const i64 turn = threadIdx.x / LANES * gridDim.x + blockIdx.x;
    for (i64 base = first + turn * (LANES / GROUP); base < end; base += groups) {
      const i64 item = base + lane / GROUP;
      const u32 listed = item < end ? __ldcg(&queue[item]) : NO_VERTEX;
      const Row row = row_of(rows, item, listed < rows.end_row ? listed : NO_VERTEX);
      for (u32 arc = lane % GROUP; any_lane(arc < min(row.degree, GROUP_ARCS));
           arc += GROUP) {
        visit(warp, next, rows, arc < row.degree, row.vertex, row.start + arc);
      }
      u32 longer = ballot(row.degree > GROUP_ARCS && lane % GROUP == 0);
      for (; longer; longer &= longer - 1) {
        const int owner = __ffs(longer) - 1;
        const i64 start = from_lane(row.start, owner);
        const u32 degree = from_lane(row.degree, owner);
        const u32 vertex = from_lane(row.vertex, owner);
        for (u32 arc = GROUP_ARCS; arc < degree; arc += LANES) {
          visit(warp, next, rows, arc + lane < degree, vertex, start + arc + lane);
        }
      }
    }

    meet(&state->arrivals, (level + (u64)1) * gridDim.x);
    const u64 found = __ldcg(tally);
    const i64 next_load = found >> COUNT_BITS;
    first = end;
    end += found & ((1 << COUNT_BITS) - 1);
    narrow_levels = next_load < narrow ? narrow_levels + 1 : 0;
    if (first == end || depth == limit || next_load > most || narrow_levels == NARROW_LEVELS) break;
    load += next_load;
  }
  if (thread_number() == 0) {
    state->depth = depth;
    state->first = first;
    state->end = end;
    state->load = load;
  }
}
