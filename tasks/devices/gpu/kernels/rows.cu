// How the operators' kernels read CSR rows and bitmaps.

typedef struct {
  u32 vertex;  // NO_VERTEX if the item is not among the rows
  u32 degree;
  i64 start;
} Row;

// `Rows.record` of devices/rows.py.
typedef struct {
  GLOBAL const u32* vertices;
  i64 count;
  GLOBAL const i64* offsets;
  GLOBAL const u32* columns;
  GLOBAL const void* weights;
  i64 first_row, end_row, packed;
} Rows;

FUNCTION u32 vertex_of(Rows rows, i64 item) {
  if (item >= rows.count) return NO_VERTEX;
  const u32 v = rows.vertices ? rows.vertices[item] : (rows.first_row & ~(i64)31) + item;
  return rows.first_row <= v && v < rows.end_row ? v : NO_VERTEX;
}

FUNCTION Row row_of(Rows rows, i64 item, u32 v) {
  Row row = {v, 0, 0};
  if (v == NO_VERTEX) return row;
  GLOBAL const i64* place = &rows.offsets[rows.packed ? item : v];
  row.degree = place[1] - place[0];
  row.start = place[0];
  return row;
}

FUNCTION Row item_row(Rows rows, i64 item) { return row_of(rows, item, vertex_of(rows, item)); }

FUNCTION bool has(GLOBAL const u32* bits, u32 v) { return bits[v / 32] >> v % 32 & 1; }

// Sets the bit, and says whether this thread was the one that did.
FUNCTION bool claim(GLOBAL u32* bits, u32 v) {
  return !has(bits, v) && !(atomicOr(&bits[v / 32], 1u << v % 32) >> v % 32 & 1);
}
