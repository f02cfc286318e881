// Moves a block's arcs from CSR into the layout of layout.py. A warp writes one slice, and each lane
// one subrow. Weights are moved as `weight_words` 32-bit words, so one kernel serves every type.
KERNEL pack(GLOBAL const u32* columns, GLOBAL const u32* words, int weight_words,
            GLOBAL const Subrow* subrows, GLOBAL const Slice* slices, i64 subrow_count,
            GLOBAL char* data) {
  if (thread_number() >= subrow_count) return;
  const int lane = lane_number();
  const Subrow subrow = subrows[thread_number()];
  const Slice slice = slices[thread_number() / LANES];
  const bool sparse = slice.segment >= SPARSE, tight = slice.width == TIGHT;
  const u32 base = sparse ? 0 : slice.segment * SEGMENT;
  const int width = min(slice.width, MAX_SUBROW);
  const int group = sparse ? 4 : tight ? 16 : 8;
  const int grouped = width / group * group;

  GLOBAL u16* rows = (GLOBAL u16*)(data + slice.address);
  GLOBAL u16* narrow = rows + LANES;
  GLOBAL u32* wide = (GLOBAL u32*)(narrow);
  GLOBAL u8* steps = (GLOBAL u8*)(narrow + (tight ? LANES : 0));
  GLOBAL u32* weights = (GLOBAL u32*)(steps + LANES * width * (16 / group));

  rows[lane] = subrow.row;
  if (tight) narrow[lane] = columns[subrow.start] - base;
  for (int step = 0; step < width; ++step) {
    const int within = step % group;
    const int place =
        step < grouped ? (step - within) * LANES + lane * group + within : step * LANES + lane;
    const bool real = step < subrow.length;
    const i64 arc = (i64)subrow.start + step;
    const u32 column = real ? columns[arc] - base : ~0u;
    if (sparse) {
      wide[place] = column;
    } else if (tight) {
      steps[place] = step ? columns[arc] - columns[arc - 1] : 0;
    } else {
      narrow[place] = (u16)column;
    }
    for (int word = 0; word < weight_words; ++word) {
      weights[place * weight_words + word] = real ? words[arc * weight_words + word] : 0;
    }
  }
}
