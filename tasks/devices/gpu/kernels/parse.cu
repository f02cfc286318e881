// Parses text in which every line is the same number of plain numbers, with one mark between each
// two. A thread takes the lines that start in its TEXT_BYTES bytes. The text ends with a line feed.
//
// It accepts only what the CPU's parser reads the same way, and otherwise sets `messy`: that parser
// then takes the text, and words any error.

enum { MAX_ID_DIGITS = 18 };
enum { MAX_WEIGHT_DIGITS = 15 };  // then one division of exact doubles rounds correctly

typedef struct {
  i64 count, src, dst, weight;  // the last is -1 if there is none
  i64 mark, other_mark;
} Fields;

typedef struct {
  u32 messy, fractions, wide_ids;
} Findings;

FUNCTION bool starts_line(GLOBAL const u8* text, i64 place) {
  return place == 0 || text[place - 1] == '\n';
}

KERNEL count_lines(GLOBAL const u8* text, i64 size, GLOBAL int* counts) {
  const i64 first = thread_number() * TEXT_BYTES;
  if (first >= size) return;
  int count = 0;
  for (i64 place = first; place < min(first + TEXT_BYTES, size); ++place) {
    count += starts_line(text, place);
  }
  counts[thread_number()] = count;
}

// `totals` is the running total of `counts`.
KERNEL parse_lines(GLOBAL const u8* text, i64 size, GLOBAL const int* totals, Fields fields,
                   GLOBAL i64* src, GLOBAL i64* dst, GLOBAL double* weights,
                   GLOBAL Findings* findings) {
  i64 place = thread_number() * TEXT_BYTES;
  if (place >= size) return;
  const int end = totals[thread_number()];
  int line = place ? totals[thread_number() - 1] : 0;
  while (line < end && !starts_line(text, place)) ++place;

  for (; line < end; ++line) {
    for (int field = 0; field < fields.count; ++field) {
      const bool negative = text[place] == '-';
      place += negative;
      const bool padded = text[place] == '0' && text[place + 1] - (u32)'0' < 10;
      u64 number = 0;
      int digits = 0, decimals = 0;
      double scale = 1;
      for (; text[place] - (u32)'0' < 10; ++digits) number = 10 * number + text[place++] - '0';
      bool plain = digits > 0 && !padded;
      if (text[place] == '.') {
        for (++place; text[place] - (u32)'0' < 10; ++decimals, scale *= 10) {
          number = 10 * number + text[place++] - '0';
        }
        plain &= decimals > 0;
      }
      plain &= digits + decimals <= MAX_ID_DIGITS && (number || !negative);
      const i64 value = negative ? -(i64)number : (i64)number;

      if (field == fields.src || field == fields.dst) {
        plain &= !decimals;
        if (field == fields.src) src[line] = value;
        if (field == fields.dst) dst[line] = value;
        if (value != (int)value && !findings->wide_ids) findings->wide_ids = 1;
      }
      if (field == fields.weight) {
        plain &= digits + decimals <= MAX_WEIGHT_DIGITS;
        weights[line] = (double)value / scale;
        if (decimals && !findings->fractions) findings->fractions = 1;
      }

      if (field + 1 < fields.count) {
        plain &= text[place] == fields.mark || text[place] == fields.other_mark;
      } else {
        place += text[place] == '\r';
        plain &= text[place] == '\n';
      }
      if (!plain) {
        findings->messy = 1;
        return;
      }
      ++place;
    }
  }
}
