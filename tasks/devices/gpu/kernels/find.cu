// A thread for each row that is not reached, which takes the first offer of a neighbour. Without a
// list, a warp's rows are one word of `reached`. `firsts` and `into` may be null.

enum { OWN_ARCS = 8 };  // of its row that a lane reads alone: most searches end within them

// The neighbour, or NO_VERTEX if it offers nothing.
FUNCTION u32 ask(Given given, u32 vertex, u32 other) {
  return function(given, other, vertex, 1).present ? other : NO_VERTEX;
}

// The whole warp calls this, and shares the long rows.
FUNCTION u32 ask_row(Warp warp, Rows rows, Given given, Row row) {
  u32 sender = NO_VERTEX;
  for (u32 arc = 0; arc < min(row.degree, OWN_ARCS) && sender == NO_VERTEX; ++arc) {
    sender = ask(given, row.vertex, rows.columns[row.start + arc]);
  }
  const bool unfinished = row.degree > OWN_ARCS && sender == NO_VERTEX;
  for (u32 lanes = ballot(unfinished); lanes; lanes &= lanes - 1) {
    const int owner = __ffs(lanes) - 1;
    const i64 start = from_lane(row.start, owner);
    const u32 degree = from_lane(row.degree, owner);
    const u32 vertex = from_lane(row.vertex, owner);
    u32 found = NO_VERTEX;
    for (u32 first = OWN_ARCS; first < degree; first += LANES) {
      const u32 arc = first + lane_number();
      if (arc < degree) found = ask(given, vertex, rows.columns[start + arc]);
      if (any_lane(found != NO_VERTEX)) break;
    }
    found = warp_min(warp, found);
    if (lane_number() == owner) sender = found;
  }
  return sender;
}

KERNEL find(Rows rows, Given given, GLOBAL u32* reached, GLOBAL const u32* firsts,
            GLOBAL scalar* into) {
  u32 vertex = vertex_of(rows, thread_number());
  if (vertex != NO_VERTEX && has(reached, vertex)) vertex = NO_VERTEX;
  if (all_lanes(vertex == NO_VERTEX)) return;
  const u32 first = vertex == NO_VERTEX || !firsts ? vertex : firsts[vertex];
  u32 sender = first == vertex ? NO_VERTEX : ask(given, vertex, first);
  const Row row = row_of(rows, thread_number(), sender == NO_VERTEX ? vertex : NO_VERTEX);
  const u32 later = ask_row(warp, rows, given, row);
  sender = min(sender, later);
  const u32 found = ballot(sender != NO_VERTEX);
  if (sender == NO_VERTEX) return;
  if (into) into[vertex] = function(given, sender, vertex, 1).at[0];
  if (rows.vertices) {
    claim(reached, vertex);
  } else if (lane_number() == __ffs(found) - 1) {
    reached[vertex / 32] |= found;
  }
}

KERNEL find_in_heads(Heads heads, Given given, GLOBAL u32* reached, GLOBAL scalar* into) {
  u32 vertex = head_vertex(heads), sender = NO_VERTEX;
  if (vertex != NO_VERTEX && has(reached, vertex)) vertex = NO_VERTEX;
  for (i64 place = 0; vertex != NO_VERTEX && sender == NO_VERTEX; ++place) {
    const u32 other = neighbour_at(heads, vertex, place);
    if (other == NO_VERTEX) break;
    sender = ask(given, vertex, other);
  }
  if (sender != NO_VERTEX && into) into[vertex] = function(given, sender, vertex, 1).at[0];
  const u32 found = ballot(sender != NO_VERTEX);
  if (found && lane_number() == 0) reached[head_word(heads)] |= found;
  leave(warp, heads, sender == NO_VERTEX ? vertex : NO_VERTEX);
}
