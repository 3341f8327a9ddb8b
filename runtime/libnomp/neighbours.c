/* Whether anything but the calling thread may write to the program's arrays while a kernel has them. */
#include <link.h>
#include <unistd.h>

#include "kept.h"

extern int omp_in_parallel(void) __attribute__((weak));

static int imports_concurrency(struct dl_phdr_info *program, size_t size, void *found) {
  static const char *const names[] = {"pthread_create", "thrd_create", "MPI_Irecv", "MPI_Recv_init",
                                      "MPI_Win",        "aio_read",    "fork"};
  uintptr_t table = 0;
  size = 0;
  for (const ElfW(Phdr) *each = program->dlpi_phdr; each < program->dlpi_phdr + program->dlpi_phnum; each++)
    for (const ElfW(Dyn) *entry = (const void *)(program->dlpi_addr + each->p_vaddr);
         each->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
      table = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : table;
      size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
  table += table < program->dlpi_addr ? program->dlpi_addr : 0; /* only some loaders relocate it */
  for (size_t k = 0; k < COUNT(names); k++)
    *(bool *)found |= memmem((const void *)table, size, names[k], strlen(names[k])) != NULL;
  return true; /* the executable comes first */
}

bool shares_memory(void) {
  static bool is_known, is_concurrent;
  static __thread pid_t thread;
  if (!is_known)
    dl_iterate_phdr(imports_concurrency, &is_concurrent);
  is_known = true;
  if (!thread)
    is_concurrent |= (thread = gettid()) != getpid();
  return is_concurrent || (omp_in_parallel && omp_in_parallel());
}

void merge_changes(char *host, const char *before, const char *after, size_t size) {
  enum { BLOCK = 64 };
  for (size_t start = 0; start < size; start += BLOCK) {
    size_t end = MIN(start + BLOCK, size);
    if (memcmp(after + start, before + start, end - start))
      for (size_t k = start; k < end; k++)
        if (after[k] != before[k])
          host[k] = after[k];
  }
}
