// Heat flow on a plate whose rows are shared among the ranks. Only the halo rows leave a device.
// NOMP_CC=mpicc nomp-cc -O2 heat.c -o heat && mpirun -n 4 ./heat [rows [columns [steps]]]
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int argument(int argc, char **argv, int position, int otherwise) {
  return position < argc ? atoi(argv[position]) : otherwise;
}

/* Rows 1 to `rows` are this rank's own. Rows 0 and `rows + 1` are its neighbours', or the cold edge. */
static void exchange_halos(int rows, int columns, double (*u)[columns], int above, int below) {
#pragma nomp update(from: u[1, 2], u[rows, rows + 1])
  MPI_Sendrecv(u[1], columns, MPI_DOUBLE, above, 0, u[rows + 1], columns, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  MPI_Sendrecv(u[rows], columns, MPI_DOUBLE, below, 1, u[0], columns, MPI_DOUBLE, above, 1, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
#pragma nomp update(to: u[0, 1], u[rows + 1, rows + 2])
}

static void diffuse(int rows, int columns, double (*u)[columns], double (*next)[columns]) {
#pragma nomp for name("diffuse")
  for (int j = 1; j <= rows; j++)
    for (int i = 1; i < columns - 1; i++)
      next[j][i] = u[j][i] + 0.2 * (u[j - 1][i] + u[j + 1][i] + u[j][i - 1] + u[j][i + 1] - 4 * u[j][i]);
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const long all_rows = argument(argc, argv, 1, 203);
  const int columns = argument(argc, argv, 2, 150), steps = argument(argc, argv, 3, 100);
  if (all_rows < ranks || columns < 3) {
    fprintf(stderr, "the plate needs a row for each rank, and three columns\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  const int first = all_rows * rank / ranks, rows = all_rows * (rank + 1) / ranks - first;
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;

  double (*u)[columns] = calloc(rows + 2, sizeof *u), (*next)[columns] = calloc(rows + 2, sizeof *next);
  for (int j = 1; j <= rows; j++)
    for (int i = 1; i < columns - 1; i++) u[j][i] = ((first + j) / 16 + i / 16) % 3 * 50.0;
#pragma nomp update(to: u[0, rows + 2], next[0, rows + 2])

  double start = MPI_Wtime();
  for (int step = 0; step < steps; step++) {
    if (step == 1) { // the first step loads the kernel
      MPI_Barrier(MPI_COMM_WORLD);
      start = MPI_Wtime();
    }
    exchange_halos(rows, columns, u, above, below);
    diffuse(rows, columns, u, next);
    double (*old)[columns] = u;
    u = next, next = old;
  }
#pragma nomp sync
  MPI_Barrier(MPI_COMM_WORLD);
  const double seconds = MPI_Wtime() - start;

  double energy = 0, total;
#pragma nomp for name("energy") reduce("energy", "+")
  for (int j = 1; j <= rows; j++)
    for (int i = 0; i < columns; i++) energy += u[j][i] * u[j][i];
  MPI_Reduce(&energy, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("energy %.10e\n", total);
    fprintf(stderr, "seconds %.6f\n", seconds);
  }
#pragma nomp update(free: u[0, rows + 2], next[0, rows + 2])
  free(u);
  free(next);
  MPI_Finalize();
}
