// The groups of a level, while its vertices move between them a batch at a time.

#define TIE 1e-9  // of a vertex's arcs: a smaller gain may be only rounding

typedef struct {
  GLOBAL u32* labels;
  GLOBAL double* totals;        // of the members' strengths
  GLOBAL const u32* within;     // when refining, the communities that no group may leave
  GLOBAL u64* choices;          // the `standing` of each vertex of the batch, or 0 if it stays
  GLOBAL u32* traffic;          // two for each group: the `share` that would arrive, and depart
  double scale;                 // makes a product of strengths an expected weight
  double weight;                // of the whole graph
  GLOBAL const u8* due;         // whether a vertex is asked in this pass
  GLOBAL u8* due_next;
  i64 seed, batch;
} Groups;

FUNCTION u32 drawn_for(Groups groups, u32 v) {
  const u32 mixed = (v + (u32)groups.seed) * 0x85EBCA6Bu;
  return (mixed ^ mixed >> 15) * 0xC2B2AE35u;
}

FUNCTION bool is_in_batch(Groups groups, u32 v) {
  return __umulhi(drawn_for(groups, v), BATCHES) == groups.batch;
}

// From 0 to 1, whatever its batch.
FUNCTION double lot_of(Groups groups, u32 v) { return drawn_for(groups, v) * BATCHES / 4294967296.0; }

// NO_VERTEX for a loop, and for a neighbour whose group `v` may not join.
FUNCTION u32 label_beside(Groups groups, u32 v, u32 other) {
  if (other == v || (groups.within && groups.within[other] != groups.within[v])) return NO_VERTEX;
  return groups.labels[other];
}

// The weight that chance would put between a vertex and a group.
FUNCTION double expected(Groups groups, double leaving, double entering, i64 group) {
  return groups.scale * (leaving * groups.totals[2 * group + 1] + entering * groups.totals[2 * group]);
}

// The greatest gain wins, and then the least label.
FUNCTION u64 standing(double gain, u32 group) {
  return (u64)__float_as_int((float)gain) << 32 | ~group;
}

// Of the graph's weight, in units of 2^-30, and rounded up.
FUNCTION u32 share_of(Level level, Groups groups, u32 v) {
  return (u32)(strength_of(level.strengths, v) / groups.weight * (1 << 29)) + 1;
}
