/* Runs `programs` from the index in argv[1], with a line of stdout and a section of stderr for each. */
unsigned alarm(unsigned seconds);

int main(int argc, char **argv) {
  for (int k = argc > 1 ? atoi(argv[1]) : 0; programs[k]; k++) {
    alarm(60); /* ends a program that hangs */
    state = 1, digest = 0;
    printf("program");
    programs[k]();
    printf(" ended\n");
    fflush(stdout);
    fprintf(stderr, "end of program\n");
  }
  /* Oclgrind cannot be called once the program has begun to exit. */
#pragma nomp finalize
  return 0;
}
