#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 48, COLUMNS = 40 };

// With a `pitch`, the rows lie that far apart in one block.
static double **matrix(int pitch) {
  double **a = malloc(ROWS * sizeof *a), *block = pitch ? calloc(ROWS * pitch + COLUMNS, sizeof *block) : 0;
  for (int r = 0; r < ROWS; r++) {
    a[r] = block ? block + r * pitch : malloc(COLUMNS * sizeof **a);
    for (int c = 0; c < COLUMNS; c++) a[r][c] = (r * 7 + c * 3) % 11;
  }
  return a;
}

static void show(const char *title, double **a) {
  double sum = 0;
  for (int r = 0; r < ROWS; r++)
    for (int c = 0; c < COLUMNS; c++) sum += a[r][c] * ((r + 2 * c) % 5 + 1);
  printf("%s %.3f\n", title, sum);
}
