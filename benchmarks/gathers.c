// What tested subscripts cost: a sparse product whose columns stay, and the same with one sent again each time.
#include "../examples/example.h"
#include "../examples/sparse_matrix.h"

static void product(int rows, const int *first, const int *column, const real *value, const real *x, real *y) {
  KERNEL(name("product"), csr_rows(i, k))
  for (int i = 0; i < rows; i++) {
    real sum = 0;
    for (int k = first[i]; k < first[i + 1]; k++) sum += value[k] * x[column[k]];
    y[i] = sum;
  }
}

static void send_one(const void *element) {
  const char *bytes = element;
#pragma nomp update(to: bytes[0, 4])
}

int main(int argc, char **argv) {
  const int rows = argument(argc, argv, 1, 1003);
  int *first, *column;
  const int entries = banded_pattern(rows, 0, &first, &column);
  real *value = random_array(entries), *x = random_array(rows), *y = random_array(rows);
  TIMED("steady", send_one(value); product(rows, first, column, value, x, y));
  TIMED("changing", send_one(column); product(rows, first, column, value, x, y));
  print_checksum("product", y, rows);
}
