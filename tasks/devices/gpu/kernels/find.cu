// A thread for each row that is not reached, which takes the first offer of a neighbour. Without a
// list, a warp's rows are one word of `reached`. `into` may be null.

constexpr int OWN_ARCS = 8;  // of its row that a lane reads alone: most searches end within them

// The neighbour, or NO_VERTEX if it offers nothing.
__device__ __forceinline__ u32 ask(const Given& given, u32 vertex, u32 other) {
  return function(given, other, vertex, 1).present ? other : NO_VERTEX;
}

// The whole warp calls this, and shares the long rows.
__device__ u32 ask_row(const Rows& rows, const Given& given, Row row) {
  u32 sender = NO_VERTEX;
  for (u32 arc = 0; arc < min(row.degree, OWN_ARCS) && sender == NO_VERTEX; ++arc) {
    sender = ask(given, row.vertex, rows.columns[row.start + arc]);
  }
  const bool unfinished = row.degree > OWN_ARCS && sender == NO_VERTEX;
  for (u32 lanes = __ballot_sync(WHOLE_WARP, unfinished); lanes; lanes &= lanes - 1) {
    const int owner = __ffs(lanes) - 1;
    const i64 start = __shfl_sync(WHOLE_WARP, row.start, owner);
    const u32 degree = __shfl_sync(WHOLE_WARP, row.degree, owner);
    const u32 vertex = __shfl_sync(WHOLE_WARP, row.vertex, owner);
    u32 found = NO_VERTEX;
    for (u32 first = OWN_ARCS; first < degree; first += LANES) {
      const u32 arc = first + lane_number();
      if (arc < degree) found = ask(given, vertex, rows.columns[start + arc]);
      if (__any_sync(WHOLE_WARP, found != NO_VERTEX)) break;
    }
    found = warp_min(found);
    if (lane_number() == owner) sender = found;
  }
  return sender;
}

extern "C" __global__ void find(Rows rows, Given given, u32* reached, const u32* firsts,
                                scalar* into) {
  u32 vertex = rows.vertex(thread_number());
  if (vertex != NO_VERTEX && has(reached, vertex)) vertex = NO_VERTEX;
  if (__all_sync(WHOLE_WARP, vertex == NO_VERTEX)) return;
  const u32 first = vertex == NO_VERTEX ? vertex : firsts[vertex];
  u32 sender = first == vertex ? NO_VERTEX : ask(given, vertex, first);
  const Row row = rows.row(thread_number(), sender == NO_VERTEX ? vertex : NO_VERTEX);
  sender = min(sender, ask_row(rows, given, row));
  const u32 found = __ballot_sync(WHOLE_WARP, sender != NO_VERTEX);
  if (sender == NO_VERTEX) return;
  if (into) into[vertex] = function(given, sender, vertex, 1).at[0];
  if (rows.vertices) {
    claim(reached, vertex);
  } else if (lane_number() == __ffs(found) - 1) {
    reached[vertex / 32] |= found;
  }
}
