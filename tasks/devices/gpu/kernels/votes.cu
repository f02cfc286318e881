// Label propagation. A warp counts the votes of a light row, and a thread block those of a heavy
// one, in a hash table in shared memory. Lanes that hold the same label vote together. A standing
// is `votes << 32 | ~label`, so the greatest wins.

enum { MOST_PROBES = 64 };  // a heavy row's table that needs more is too full

// A vertex's neighbours on one side or both, as one list.
typedef struct {
  GLOBAL const u32* first;
  GLOBAL const u32* second;
  u32 vertex, split, count;
} Voters;

FUNCTION Voters voters_of(Rows one, Rows other, bool both, u32 v) {
  const Row a = row_of(one, 0, v), b = row_of(other, 0, both ? v : NO_VERTEX);
  const Voters voters = {
      one.columns + a.start, other.columns + b.start, v, a.degree, a.degree + b.degree};
  return voters;
}

// NO_VERTEX past the end, and for a loop.
FUNCTION u32 label_of(Voters voters, GLOBAL const u32* labels, u32 index) {
  const u32 voter = index < voters.split   ? voters.first[index]
                    : index < voters.count ? voters.second[index - voters.split]
                                           : voters.vertex;
  return voter == voters.vertex ? NO_VERTEX : labels[voter];
}

FUNCTION u64 standing(u32 votes, u32 label) { return (u64)votes << 32 | ~label; }

// The whole warp calls this. Unless `tallied`, these are all the votes that any of its labels gets.
// Returns false if the table is too full.
FUNCTION bool cast_votes(Warp warp, u32 label, bool tallied, LOCAL u32* keys, LOCAL u32* votes,
                         int bits, int probes, u64* best) {
  const u32 alike = lanes_alike(label);
  if (label == NO_VERTEX || lane_number() != __ffs(alike) - 1) return true;
  u32 total = __popc(alike);
  if (tallied) {
    u32 slot = hash_slot(label, bits);
    for (u32 seen;
         (seen = atomicCAS(&keys[slot], NO_VERTEX, label)) != NO_VERTEX && seen != label;) {
      if (--probes == 0) return false;
      slot = slot + 1 & (1u << bits) - 1;
    }
    total += atomicAdd(&votes[slot], total);
  }
  *best = max(*best, standing(total, label));
  return true;
}

KERNEL __launch_bounds__(THREADS)
    vote_light(Rows one, Rows other, i64 both, i64 first_row, GLOBAL const u32* __restrict__ labels,
               GLOBAL u32* chosen, i64 distinct) {
  __shared__ u32 tables[THREADS / LANES][2][1 << LIGHT_BITS];
  const i64 v = first_row + thread_number() / LANES;
  if (v >= one.end_row) return;
  const Voters voters = voters_of(one, other, both, v);
  const bool tallied = !distinct && voters.count > LANES;
  LOCAL u32* keys = tables[threadIdx.x / LANES][0];
  LOCAL u32* votes = tables[threadIdx.x / LANES][1];
  for (int slot = lane_number(); tallied && slot < 1 << LIGHT_BITS; slot += LANES) {
    keys[slot] = NO_VERTEX;
    votes[slot] = 0;
  }
  sync_warp();
  u64 best = standing(0, labels[v]);
  for (u32 first = 0; first < voters.count; first += LANES) {
    const u32 label = label_of(voters, labels, first + lane_number());
    cast_votes(warp, label, tallied, keys, votes, LIGHT_BITS, 1 << LIGHT_BITS, &best);
  }
  best = warp_max(warp, best);
  if (lane_number() == 0) chosen[v] = ~(u32)best;
}

// If the labels overfill the table, they are divided into more classes, each counted on its own.
KERNEL vote_heavy(Rows one, Rows other, i64 both, i64 first_row,
                  GLOBAL const u32* __restrict__ labels, GLOBAL u32* chosen, i64 distinct) {
  __shared__ u32 keys[1 << HEAVY_BITS], votes[1 << HEAVY_BITS];
  __shared__ u64 winner;
  const u32 v = first_row + blockIdx.x;
  const Voters voters = voters_of(one, other, both, v);
  const int bits = min(32 - __clz(2 * voters.count + 1), HEAVY_BITS);
  u64 best = standing(0, labels[v]);
  if (threadIdx.x == 0) winner = 0;
  for (u32 classes = 1, turn = 0; turn < classes;) {
    for (u32 slot = threadIdx.x; slot < 1 << bits && !distinct; slot += blockDim.x) {
      keys[slot] = NO_VERTEX;
      votes[slot] = 0;
    }
    __syncthreads();
    bool fits = true;
    for (u32 first = threadIdx.x - lane_number(); first < voters.count; first += 4 * blockDim.x) {
      u32 batch[4];  // in flight together
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        batch[i] = label_of(voters, labels, first + i * blockDim.x + lane_number());
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const bool counted = __umulhi(batch[i] * 0x85EBCA6Bu, classes) == turn;
        fits &= cast_votes(warp, counted ? batch[i] : NO_VERTEX, !distinct, keys, votes, bits,
                           MOST_PROBES, &best);
      }
      if (!all_lanes(fits)) break;
    }
    if (__syncthreads_and(fits)) {
      ++turn;
    } else {
      classes *= 4;
      turn *= 4;
    }
  }
  best = warp_max(warp, best);
  if (lane_number() == 0) atomicMax(&winner, best);
  __syncthreads();
  if (threadIdx.x == 0) chosen[v] = ~(u32)winner;
}
