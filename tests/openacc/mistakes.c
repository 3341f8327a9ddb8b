/* `nomp-lint` reports each marked line under that rule, and nothing else. */
int helper(int), table[8];
#pragma acc declare copy(table)  // error: misplaced-clause
#pragma acc routine(nothing) seq  // error: misplaced-pragma
#pragma acc routine(helper) gang vector  // error: conflicting-clauses
#pragma acc update self(table)  // error: misplaced-pragma

void syntax(int n, double *a, double x) {
#pragma acc paralel  // error: unknown-directive
#pragma acc enter copyin(a[0:n])  // error: unknown-directive
#pragma acc enter data copyin(a[0:n]  // error: directive-syntax
#pragma acc enter data copyin(a[0:n:2])  // error: directive-syntax
#pragma acc enter data copin(a[0:n])  // error: unknown-clause
#pragma acc enter data copyout(a[0:n])  // error: misplaced-clause
#pragma acc enter data async  // error: missing-clause
#pragma acc enter data copyin(zero: a[0:n])  // error: clause-arguments
#pragma acc enter data copyin()  // error: clause-arguments
#pragma acc enter data copyin(n + 1)  // error: clause-arguments
#pragma acc enter data copyin(b[0:n])  // error: unknown-name
#pragma acc enter data copyin(a[0:m])  // error: unknown-name
#pragma acc enter data copyin(a[:])  // error: bad-section
#pragma acc enter data copyin(x[0:1])  // error: bad-section
#pragma acc enter data attach(x)  // error: clause-arguments
#pragma acc update self(x) if(n) if(n)  // error: conflicting-clauses
#pragma acc update device_type(nvidia) self(x)  // error: misplaced-clause
#pragma acc wait(x)  // error: clause-arguments
#pragma acc wait(devnum: 0: queues: 1, n > 0 ? 2 : 3) async(n) if(x)
#pragma acc enter data pcopyin(readonly: a[:n]), create(zero: table[2:]) wait(1) async
#pragma acc set default_async(1) device_num(0) device_type(nvidia)
}

void loops(int n, double *a, double x) {
#pragma acc parallel loop seq vector  // error: conflicting-clauses
  for (int i = 0; i < n; i++) a[i] = 0;
#pragma acc parallel loop collapse(2)  // error: loop-nest
  for (int i = 0; i < n; i++) a[i] = 0;
#pragma acc parallel loop collapse(n)  // error: clause-arguments
  for (int i = 0; i < n; i++) a[i] = 0;
#pragma acc parallel loop reduction(x)  // error: clause-arguments
  for (int i = 0; i < n; i++) a[i] = 0;
#pragma acc parallel loop reduction(&: x)  // error: clause-arguments
  for (int i = 0; i < n; i++) a[i] = 0;
#pragma acc parallel loop private(x) reduction(+: x)  // error: conflicting-clauses
  for (int i = 0; i < n; i++) a[i] = 0;
#pragma acc serial num_gangs(2)  // error: misplaced-clause
  a[0] = 0;
#pragma acc kernels loop  // error: misplaced-pragma
  while (n--) a[n] = 0;
#pragma acc parallel loop vector
  for (int i = 0; i < n; i++)
#pragma acc loop gang  // error: nonconforming
    for (int j = 0; j < n; j++) a[i * n + j] = 0;
#pragma acc parallel loop default(none) copy(a[0:n]) firstprivate(n)
  for (int i = 0; i < n; i++) a[i] = x;  // error: default-none
#pragma acc parallel loop
  for (int i = 0; i < n; i++) {
#pragma acc atomic capture  // error: atomic-form
    a[0] += 1;
  }
#pragma acc kernels loop gang(num: 4, static: *) tile(*) device_type(nvidia) vector(length: 32)
  for (int i = 0; i < n; i++) {
#pragma acc cache(readonly: a[i:1])
    a[i] = 0;
  }
}

void tolerated_when_compiling(int n, int *a) {
#pragma acc parallel loop vector(32)  // error: nonconforming
  for (int i = 0; i < n; i++) a[i] = 0;
#pragma acc parallel loop tile(n)  // error: nonconforming
  for (int i = 0; i < n; i++) {
#pragma acc atomic
    a[i] %= 3;  // error: nonconforming
  }
  if (n)
#pragma acc wait  // error: nonconforming
    n--;
#pragma acc data copy(a[0:n])
  for (;;) {
    if (a[0]) break;
    if (a[1]) return;  // error: nonconforming
  }
}

double races(int n, double *a, double **rows) {
  double sum = 0;
#pragma acc parallel loop
  for (int i = 1; i < n; i++) a[i] = a[i - 1];  // error: race
#pragma acc parallel loop
  for (int i = 1; i < n; i++) a[0] = 1;  // warning: race
#pragma acc parallel loop seq
  for (int i = 0; i < n; i++) sum += a[i];  // warning: lost-write
#pragma acc parallel loop copy(rows[0:n][0:n])
  for (int i = 0; i < n; i++) rows[i][0] = 0, rows[i]++;  // hint: varying-pointer
  return sum;
}
