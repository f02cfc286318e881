// A warp's sweep of one slice. It is compiled twice, with SWEEP_SLICE as its name: Column is u16 in
// a dense tile, where `sent` starts at the segment, and u32 in a sparse one.

FUNCTION Value add_arc(Value total, Column column, scalar weight,
                       GLOBAL const Value* __restrict__ sent, LOCAL const Value* cached) {
  if (column == (Column)~0u) return total;  // padding
  const bool near = sizeof(Column) == 2 && (CACHED >= SEGMENT || column < CACHED);
  return merge(total, combine2(weight, either(near, cached + column, sent + column)));
}

LONG_FUNCTION void SWEEP_SLICE(Slice slice, GLOBAL const char* data,
                               GLOBAL const Value* __restrict__ sent, LOCAL const Value* cached,
                               GLOBAL Value* combined) {
  enum { GROUP = 16 / sizeof(Column) };
  const int lane = lane_number();
  const int width = slice.width;
  const int grouped = width / GROUP * GROUP;
  GLOBAL const u16* rows = (GLOBAL const u16*)(data + slice.address);
  GLOBAL const Column* columns = (GLOBAL const Column*)(rows + LANES);
  GLOBAL const scalar* weights = (GLOBAL const scalar*)(columns + LANES * width);
  Value total = identity();

  // Ask for the row and the last few columns first: a short slice then costs one memory latency.
  const u16 row = __ldcs(rows + lane);
  Column last[GROUP - 1];
#pragma unroll
  for (int i = 0; i < GROUP - 1; ++i) {
    last[i] = grouped + i < width ? __ldcs(columns + (grouped + i) * LANES + lane) : (Column)~0u;
  }

#pragma unroll 2  // 1 KB of loads for each warp hide the latency of device memory
  for (int step = 0; step < grouped; step += GROUP) {
    STREAMED(Column, GROUP, group, columns + step * LANES + lane * GROUP, true);
    STREAMED(scalar, GROUP, weight, weights + step * LANES + lane * GROUP, WEIGHTED);
#pragma unroll
    for (int i = 0; i < GROUP; ++i) {
      total = add_arc(total, group.at[i], WEIGHTED ? weight.at[i] : (scalar)1, sent, cached);
    }
  }

#pragma unroll
  for (int i = 0; i < GROUP - 1; ++i) {
    const bool weighted = WEIGHTED && grouped + i < width;
    const scalar weight = weighted ? __ldcs(weights + (grouped + i) * LANES + lane) : (scalar)1;
    total = add_arc(total, last[i], weight, sent, cached);
  }
  merge_atomically(combined + slice.first_row + row, total);
}

#undef Column
#undef SWEEP_SLICE
