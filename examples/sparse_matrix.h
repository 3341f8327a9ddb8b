/* Rows of 24 to 39 entries near the diagonal. If `skewed`, most have 0 to 15 and one in 64 has up to 3,000.
   Returns the number of entries. */
static inline int banded_pattern(int rows, int skewed, int **first_out, int **column_out) {
  int *first = *first_out = (int *)calloc(rows + 1, sizeof *first);
  for (int i = 0; i < rows; i++) {
    const int length = random_bits() % 16;
    first[i + 1] = first[i] + (!skewed ? 24 + length : random_bits() % 64 ? length : (int)(random_bits() % 3000));
  }
  int *column = *column_out = (int *)malloc((first[rows] + 1) * sizeof *column);
  for (int i = 0; i < rows; i++)
    for (int k = first[i]; k < first[i + 1]; k++) column[k] = (i + 4 * (k - first[i]) + random_bits() % 4) % rows;
#pragma nomp update(to: first[0, rows + 1], column[0, first[rows]])
  return first[rows];
}
