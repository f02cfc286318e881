// How kernels read the first arcs of rows that are not resident. A thread takes each row, and a
// warp's rows are one word of a bitmap, so each column is read in order.

// `Heads.record` of devices/rows.py.
typedef struct {
  GLOBAL const i64* starts;
  GLOBAL const u32* cells;
  GLOBAL u32* left;
  i64 width, first_row, end_row;
} Heads;

FUNCTION i64 head_word(Heads heads) { return heads.first_row / 32 + thread_number() / 32; }

// This thread's, or NO_VERTEX.
FUNCTION u32 head_vertex(Heads heads) {
  const i64 v = 32 * head_word(heads) + lane_number();
  return heads.first_row <= v && v < heads.end_row ? v : NO_VERTEX;
}

FUNCTION u32 head_cell(Heads heads, u32 vertex, i64 place) {
  const i64 cell = heads.starts[place] + vertex - heads.first_row;
  return cell < heads.starts[place + 1] ? heads.cells[cell] : NO_VERTEX;
}

// NO_VERTEX past the end of the row or of its head.
FUNCTION u32 neighbour_at(Heads heads, u32 vertex, i64 place) {
  const u32 cell = place < heads.width ? head_cell(heads, vertex, place) : NO_VERTEX;
  return cell == NO_VERTEX ? cell : cell & ~(u32)LONGER;
}

// The whole warp calls this. Those of its vertices whose rows may go on become `left`.
FUNCTION void leave(Warp warp, Heads heads, u32 vertex) {
  bool is_longer = vertex != NO_VERTEX;
  if (is_longer && heads.width) {
    const u32 last = head_cell(heads, vertex, heads.width - 1);
    is_longer = last != NO_VERTEX && last & (u32)LONGER;
  }
  const u32 word = ballot(is_longer);
  if (lane_number() == 0 && 32 * head_word(heads) < heads.end_row) heads.left[head_word(heads)] = word;
}
