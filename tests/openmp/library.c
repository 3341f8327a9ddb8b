#include <omp.h>

int table[4] = {10, 20};
#pragma omp declare target(table)

#pragma omp declare target
int where(void) { return omp_is_initial_device(); }

void bump(int *cell) { ++*cell, table[1]++; }
#pragma omp end declare target
