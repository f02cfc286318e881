// target[i] = source[order[i]], for rows of `row_words` 32-bit words. A thread moves one word.
KERNEL gather(GLOBAL const u32* source, GLOBAL const u32* order, i64 row_words, i64 words,
              GLOBAL u32* target) {
  const i64 word = thread_number();
  if (word < words) target[word] = source[order[word / row_words] * row_words + word % row_words];
}
