// Moves a block's arcs from CSR into the layout of layout.py. A warp writes one slice, and each lane
// one subrow. Weights are moved as `weight_words` 32-bit words, so one kernel serves every type.
extern "C" __global__ void pack(const u32* columns, const u32* words, int weight_words,
                                const Subrow* subrows, const Slice* slices, i64 subrow_count,
                                char* data) {
  if (thread_number() >= subrow_count) return;
  const int lane = threadIdx.x % LANES;
  const Subrow subrow = subrows[thread_number()];
  const Slice slice = slices[thread_number() / LANES];
  const bool sparse = slice.segment >= SPARSE, tight = slice.width == TIGHT;
  const u32 base = sparse ? 0 : slice.segment * SEGMENT;
  const int width = min(slice.width, MAX_SUBROW);
  const int group = sparse ? 4 : tight ? 16 : 8;
  const int grouped = width / group * group;

  u16* rows = reinterpret_cast<u16*>(data + slice.address);
  u16* narrow = rows + LANES;
  u32* wide = reinterpret_cast<u32*>(narrow);
  unsigned char* steps = reinterpret_cast<unsigned char*>(narrow + (tight ? LANES : 0));
  u32* weights = reinterpret_cast<u32*>(steps + LANES * width * (16 / group));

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
