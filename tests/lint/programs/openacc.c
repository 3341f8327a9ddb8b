// Each marked line must draw its rule, and no other line any.
#include <stdio.h>

int main(void) {
  double a[100] = {0}, b[100] = {0}, c[100] = {0}, d[100] = {0}, e[100] = {0}, f[100];
#pragma acc parallel loop
  for (int i = 0; i < 100; i++) a[i] += 1;
  printf("%f", a[0]);
#pragma acc data copy(a) create(b) copyin(c[0:100])
  {
#pragma acc parallel loop copy(a)
    for (int i = 0; i < 100; i++) a[i] += b[i]; // error: uninitialised-read
    printf("%f", a[0]); // warning: stale-host
    c[3] = 1;
#pragma acc parallel loop
    for (int i = 0; i < 100; i++) c[i] *= 2; // warning: stale-device
#pragma acc update self(c[0:50])
    printf("%f", c[49]);
  }
  printf("%f", a[0]);
  printf("%f", c[50]); // warning: stale-host
#pragma acc parallel loop present(d[0:100]) // error: never-mapped
  for (int i = 0; i < 100; i++) d[i] = 0;
#pragma acc enter data copyin(e[0:101]) // error: range-past-end
#pragma acc enter data create(f)
#pragma acc kernels present(f)
  for (int i = 0; i < 100; i++) f[i] = i;
#pragma acc exit data copyout(f)
  printf("%f", f[0]);
#pragma acc parallel loop copyout(zero: f) copyout(b) copy(b)
  for (int i = 0; i < 100; i++) f[i] += b[i];
  return 0;
}
