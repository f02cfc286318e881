// The near-far method. A distance is an i64, or the bits of a double, which sort as it does.

constexpr i64 UNREACHED = 0x7fffffffffffffffll, TOO_FAR = UNREACHED - 1;

__device__ i64 extended(i64 distance, const Rows& rows, i64 kind, i64 arc) {
  if (kind == INT64_WEIGHTS) return distance + min(((i64*)rows.weights)[arc], TOO_FAR - distance);
  const double weight =
      kind == FLOAT32_WEIGHTS ? ((float*)rows.weights)[arc] : ((double*)rows.weights)[arc];
  return __double_as_longlong(__longlong_as_double(distance) + weight);
}

// A thread for each word of the bitmaps.
extern "C" __global__ void select_near(const i64* distances, i64* frozen, u32* stamps,
                                       u32* improved, u32* pending, u32* frontier, i64* least,
                                       i64 words, i64 stamp, i64 bound) {
  const i64 index = thread_number();
  i64 nearest = UNREACHED;
  if (index < words) {
    const u32 fresh = improved[index], word = fresh | pending[index];
    u32 chosen = 0;
    for (u32 left = word; left; left &= left - 1) {
      const int bit = __ffs(left) - 1;
      const i64 v = 32 * index + bit, distance = distances[v];
      if (fresh >> bit & 1) stamps[v] = stamp;
      if (distance < bound) {
        frozen[v] = distance;
        chosen |= 1u << bit;
      } else {
        nearest = min(nearest, distance);
      }
    }
    improved[index] = 0;
    pending[index] = word ^ chosen;
    frontier[index] = chosen;
  }
  nearest = warp_min(nearest);
  if (lane_number() == 0 && nearest < *least) atomicMin(least, nearest);
}

struct Relax {
  i64 kind;
  i64* distances;
  const i64* frozen;
  u32* improved;

  __device__ void operator()(const Rows& rows, u32 vertex, i64 arc) const {
    const u32 other = rows.columns[arc];
    const i64 offer = extended(frozen[vertex], rows, kind, arc);
    if (offer < distances[other] && offer < atomicMin(&distances[other], offer)) {
      claim(improved, other);
    }
  }
};

// Several vertices may be fit to be the parent, and whichever writes last is.
struct Adopt {
  i64 kind;
  const i64* distances;
  const u32 *stamps, *rank;
  u32* parents;

  __device__ void operator()(const Rows& rows, u32 vertex, i64 arc) const {
    const u32 other = rows.columns[arc];
    const i64 here = distances[vertex], there = distances[other];
    if (extended(here, rows, kind, arc) != there) return;
    if (here < there || stamps[vertex] < stamps[other]) parents[other] = rank[vertex];
  }
};

EXPANSIONS(relax, Relax)
EXPANSIONS(adopt, Adopt)
