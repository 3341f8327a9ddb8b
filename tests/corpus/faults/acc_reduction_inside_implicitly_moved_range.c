// A reduction's result reaches the host, also where it lies between the elements that the loop reads.
// flags: -fopenacc
#include <stdio.h>

static void sum_column(int rows, const double *column, double *total) {
#pragma acc parallel loop reduction(+: total[0:1])
  for (int i = 0; i < rows; i++)
    total[0] += column[i * 10];
}

int main(void) {
  static double table[500];
  for (int i = 0; i < 500; i++)
    table[i] = i % 19;
  sum_column(50, table, &table[9]);
  printf("%g\n", table[9]);
  return 0;
}
