// One thread block spreads through thin levels, which would not repay their launches. It needs
// expand.cu's `merge`, and a second function, `admit`.

// `size` is the level's vertices << 40 | its arcs, so one addition gives a vertex its place and the
// number of its first arc. Returns the place.
FUNCTION u32 enlist(Rows rows, u32 v, LOCAL u64* size, LOCAL u32* vertices, LOCAL u32* starts) {
  const Row row = row_of(rows, 0, v < rows.end_row ? v : NO_VERTEX);
  const u64 before = atomicAdd(size, (u64)1 << 40 | row.degree);
  const u32 place = before >> 40;
  if (place < WALKED_VERTICES) {
    vertices[place] = v;
    starts[place] = (u32)before;
  }
  return place;
}

// `order` starts with the `count` vertices of `level`, and gains the later ones. `visit.changed` is
// empty, and `touched` has room for `most`. `sizes` gets how many levels were pushed, and then the
// `size` of those and of the next.
KERNEL __launch_bounds__(WALK_THREADS)
    walk(Rows rows, Visit visit, Admitting admitting, GLOBAL u32* order, GLOBAL u32* touched,
         i64 count, i64 level, i64 most, GLOBAL u64* sizes) {
  __shared__ u32 vertices[WALKED_VERTICES], starts[WALKED_VERTICES], changes;
  __shared__ u64 size;
  const int me = threadIdx.x;
  if (me == 0) size = 0;
  __syncthreads();
  for (int item = me; item < count; item += WALK_THREADS) {
    enlist(rows, order[item], &size, vertices, starts);
  }
  for (int step = 0;; ++step) {
    __syncthreads();
    const i64 arcs = size & ((u64)1 << 40) - 1;
    count = size >> 40;
    if (me == 0) {
      sizes[0] = step;
      sizes[step + 1] = size;
    }
    if (!count || count > WALKED_VERTICES || count + arcs > most || step == WALKED_LEVELS) return;
    __syncthreads();
    if (me == 0) size = changes = 0;
    __syncthreads();
    for (int number = me; number < arcs; number += WALK_THREADS) {
      int owner = 0;
      for (int gap = WALKED_VERTICES / 2; gap > 0; gap /= 2) {
        if (owner + gap < count && starts[owner + gap] <= number) owner += gap;
      }
      const i64 arc = rows.offsets[vertices[owner]] + number - starts[owner];
      const u32 other = rows.columns[arc];
      const weight_type weight = WEIGHTED ? ((GLOBAL const weight_type*)rows.weights)[arc] : 1;
      const Result offer = function(visit.given, vertices[owner], other, weight);
      if (offer.present && merge(&visit.into[other], offer.at[0]) && claim(visit.changed, other)) {
        touched[atomicAdd(&changes, 1u)] = other;
      }
    }
    __syncthreads();
    order += count;
    for (u32 item = me; item < changes; item += WALK_THREADS) {
      const u32 v = touched[item];
      visit.changed[v / 32] = 0;
      if (admit(admitting, v, level + step + 1, 1).present) {
        order[enlist(rows, v, &size, vertices, starts)] = v;
      }
    }
  }
}
