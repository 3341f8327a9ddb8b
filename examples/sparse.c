// A sparse matrix times a vector. Usage: sparse [rows] [1 for rows of very uneven length]
#include "example.h"
#include "sparse_matrix.h"

static void product(int rows, const int *first, const int *column, const real *value, const real *x, real *y) {
  KERNEL(name("product"), csr_rows(i, k))
  for (int i = 0; i < rows; i++) {
    real sum = 0;
    for (int k = first[i]; k < first[i + 1]; k++) sum += value[k] * x[column[k]];
    y[i] = sum;
  }
}

static void skewed_product(int rows, const int *first, const int *column, const real *value, const real *x, real *y) {
  KERNEL(name("skewed_product"), csr_rows(i, k, lanes=2, longest=64))
  for (int i = 0; i < rows; i++) {
    real sum = 0;
    for (int k = first[i]; k < first[i + 1]; k++) sum += value[k] * x[column[k]];
    y[i] = sum;
  }
}

int main(int argc, char **argv) {
  const int rows = argument(argc, argv, 1, 1003), skewed = argument(argc, argv, 2, 0);
  int *first, *column;
  const int entries = banded_pattern(rows, skewed, &first, &column);
  real *value = random_array(entries), *x = random_array(rows), *y = random_array(rows);
  TIMED("product", (skewed ? skewed_product : product)(rows, first, column, value, x, y));
  print_checksum("product", y, rows);
}
