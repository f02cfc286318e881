// target[i] = source[order[i]], for rows of `row_words` 32-bit words. A thread moves one word.
KERNEL gather(GLOBAL const u32* source, GLOBAL const u32* order, i64 row_words, i64 words,
              GLOBAL u32* target) {
  const i64 word = thread_number();
  if (word < words) target[word] = source[order[word / row_words] * row_words + word % row_words];
}

// target[places[i] - first] = source[i], for those that fall among its `rows`. A thread takes a row.
KERNEL scatter(GLOBAL const u32* source, GLOBAL const u32* places, i64 count, i64 row_words,
               i64 first, i64 rows, GLOBAL u32* target) {
  const i64 item = thread_number(), place = item < count ? places[item] - first : rows;
  if (place < 0 || place >= rows) return;
  for (i64 word = 0; word < row_words; ++word) {
    target[place * row_words + word] = source[item * row_words + word];
  }
}
