// A hand-written kernel runs in place of a loop, which stays as its reference: try NOMP_CHECK=1.
#include <stdio.h>

enum { ROWS = 1000, COLUMNS = 777 };
static double matrix[ROWS * COLUMNS], norm[ROWS];

static void squared_norms(int rows, int columns, const double *a, double *out) {
#pragma nomp for name("norms") by_hand.row_norms(i)
  for (int i = 0; i < rows; i++) {
    double sum = 0;
    for (int j = 0; j < columns; j++) sum += a[i * columns + j] * a[i * columns + j];
    out[i] = sum;
  }
}

int main(void) {
  for (int k = 0; k < ROWS * COLUMNS; k++) matrix[k] = k % 13 * 0.1;
#pragma nomp update(to: matrix)
#pragma nomp update(alloc: norm)
  squared_norms(ROWS, COLUMNS, matrix, norm);
#pragma nomp update(from: norm)
  printf("%.9e %.9e\n", norm[0], norm[ROWS - 1]);
}
