// Each source's best matches among the vertices two steps away. A thread block takes one source
// after another. It has a sum for each column of the slab, which is 0 between sources, and a list
// of those that it has touched. It scores them in turn, and holds any that beats the last of the
// best so far. When it holds enough, it sorts them and drops all but the best.

#if HELD_MATCHES  // so many fit in shared memory
#define HELD LOCAL
#else
#define HELD GLOBAL
#endif

typedef struct {
  GLOBAL const weight_type* worth;
  GLOBAL const u32* rank;
  i64 top, exclude_adjacent;
  i64 enough;  // to sort. There is room for a block's threads more.
} Choice;

// `Best` of devices/matching.py.
typedef struct {
  GLOBAL const i64* starts;
  GLOBAL u32* counts;
  GLOBAL u32* ranks;
  GLOBAL double* scores;
} Best;

// Each block has `width` of the first two, and `room` of the others unless they are shared memory.
typedef struct {
  GLOBAL weight_type* sums;
  GLOBAL u32* touched;
  GLOBAL u32* ranks;
  GLOBAL double* scores;
  i64 width, room;
} Scratch;

FUNCTION bool is_better(double score, u32 rank, double other_score, u32 other_rank) {
  return score > other_score || (score == other_score && rank < other_rank);
}

// The whole block calls this. In this form of the bitonic network every exchange puts the better
// first, so the places beyond `count` need not exist.
FUNCTION void sort_best_first(HELD double* scores, HELD u32* ranks, u32 count) {
  for (u32 run = 1; run < count; run *= 2) {
    for (u32 gap = run; gap; gap /= 2) {
      for (u32 pair = threadIdx.x, low; (low = 2 * pair - (pair & gap - 1)) < count;
           pair += blockDim.x) {
        const u32 high = gap == run ? low ^ 2 * run - 1 : low + gap;
        if (high >= count) continue;
        const double score = scores[high];
        const u32 rank = ranks[high];
        if (!is_better(score, rank, scores[low], ranks[low])) continue;
        scores[high] = scores[low], ranks[high] = ranks[low];
        scores[low] = score, ranks[low] = rank;
      }
      __syncthreads();
    }
  }
}

// Every warp reads the same LANES middles, and takes its share of their arcs laid end to end.
FUNCTION void tally(Warp warp, Rows rows, GLOBAL const u32* middles, Row source,
                    GLOBAL const weight_type* worth, GLOBAL weight_type* sums, GLOBAL u32* touched,
                    LOCAL u32* count) {
  const int lane = lane_number();
  for (u32 first = 0; first < source.degree; first += LANES) {
    const u32 mine = first + lane < source.degree ? middles[first + lane] : source.vertex;
    const Row row = row_of(rows, 0, mine == source.vertex ? NO_VERTEX : mine);
    const weight_type my_worth = sizeof(weight_type) == 8 ? worth[mine] : 1;
    const i64 end = warp_scan(warp, (i64)row.degree), total = from_lane(end, LANES - 1);
    const i64 shift = row.start + row.degree - end;
    for (i64 place = threadIdx.x; place - lane < total; place += blockDim.x) {
      int owner = 0;
      for (int gap = LANES / 2; gap; gap /= 2) {
        if (from_lane(end, owner + gap - 1) <= place) owner += gap;
      }
      const u32 middle = from_lane(mine, owner);
      const i64 arc = place + from_lane(shift, owner);
      const weight_type each = sizeof(weight_type) == 8 ? from_lane(my_worth, owner) : 1;
      const u32 other = place < total ? rows.columns[arc] : middle;
      if (other != middle && other != source.vertex && atomicAdd(&sums[other], each) == 0) {
        touched[atomicAdd(count, 1u)] = other;
      }
    }
  }
}

KERNEL __launch_bounds__(MATCH_THREADS)
    best_matches(Rows rows, i64 first_column, i64 end_column, Rows sources, Given given,
                 Choice choice, Scratch scratch, Best best, GLOBAL u32* tickets) {
  __shared__ u32 ticket, listed, held;
#if HELD_MATCHES
  __shared__ double scores[HELD_MATCHES];
  __shared__ u32 ranks[HELD_MATCHES];
#else
  GLOBAL double* scores = scratch.scores + blockIdx.x * scratch.room;
  GLOBAL u32* ranks = scratch.ranks + blockIdx.x * scratch.room;
#endif
  GLOBAL weight_type* sums = scratch.sums + (blockIdx.x * scratch.width - first_column);
  GLOBAL u32* touched = scratch.touched + blockIdx.x * scratch.width;
  const u32 top = choice.top;
  while (true) {
    if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1u), listed = 0;
    __syncthreads();
    const u32 item = ticket;
    if (item >= sources.count) return;
    const Row source = item_row(sources, item);
    GLOBAL const u32* middles = sources.columns + source.start;
    const i64 start = best.starts[item];
    u32 count = best.counts[item];
    if (threadIdx.x == 0) held = count;
    for (u32 place = threadIdx.x; place < count; place += blockDim.x) {
      scores[place] = best.scores[start + place], ranks[place] = best.ranks[start + place];
    }
    tally(warp, rows, middles, source, choice.worth, sums, touched, &listed);
    __syncthreads();
    const u32 candidates = listed, adjacent = choice.exclude_adjacent ? source.degree : 0;
    for (u32 place = threadIdx.x; place < adjacent; place += blockDim.x) {
      const u32 other = middles[place];
      if (first_column <= other && other < end_column) __stcg(&sums[other], (weight_type)0);
    }
    __syncthreads();

    for (u32 first = 0, sorted = count; first < candidates; first += blockDim.x) {
      const u32 place = first + threadIdx.x, other = place < candidates ? touched[place] : 0;
      const weight_type sum = place < candidates ? __ldcg(&sums[other]) : 0;
      bool is_held = false;
      if (sum) {
        __stcg(&sums[other], (weight_type)0);
        const double score = function(given, source.vertex, other, sum).at[0];
        if (sorted < top || score >= scores[top - 1]) {
          const u32 rank = choice.rank[other];
          is_held = sorted < top || is_better(score, rank, scores[top - 1], ranks[top - 1]);
          if (is_held) {
            const u32 slot = atomicAdd(&held, 1u);
            scores[slot] = score, ranks[slot] = rank;
          }
        }
      }
      count += __syncthreads_count(is_held);
      if (count >= choice.enough || (first + blockDim.x >= candidates && count > sorted)) {
        sort_best_first(scores, ranks, count);
        sorted = count = min(count, top);
        if (threadIdx.x == 0) held = count;
        __syncthreads();
      }
    }
    for (u32 place = threadIdx.x; place < count; place += blockDim.x) {
      best.scores[start + place] = scores[place], best.ranks[start + place] = ranks[place];
    }
    if (threadIdx.x == 0) best.counts[item] = count;
  }
}
