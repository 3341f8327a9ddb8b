// The host cannot read the struct, and so must ask the device for the pointer in it.
#include <openacc.h>
#include <stdio.h>

struct vector {
  int length, *values;
};

int main(void) {
  struct vector host = {100, acc_malloc(100 * sizeof(int))}, *v = acc_malloc(sizeof host);
  acc_memcpy_to_device(v, &host, sizeof host);
#pragma acc parallel loop deviceptr(v)
  for (int i = 0; i < v->length; i++)
    v->values[i] = i;
  int last;
  acc_memcpy_from_device(&last, host.values + 99, sizeof last);
  printf("%d\n", last);
}
