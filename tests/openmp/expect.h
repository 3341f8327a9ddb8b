/* Each program holds the specification's answers, prints those that it did not get, and fails if any. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static int failures;

#define EXPECT(got, want)                                                                                    \
  ((got) == (want) ? 0 : (failures++, printf("line %d: %s is %g\n", __LINE__, #got, (double)(got))))
