/* Heap blocks come from heap.c, and static variables from the symbol tables of the program's files. */
#include "allocations.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A writable or constant part of a loaded file, with its variables in order. */
static struct segment {
  struct range range, *variables;
  size_t count;
  struct segment *next;
} *segments;

static bool has(struct range range, uintptr_t address) { return range.start <= address && address < range.end; }

static bool fits(size_t offset, size_t bytes, size_t size) { return offset <= size && bytes <= size - offset; }

static void add_variables(struct segment *segment, const ElfW(Sym) *symbols, size_t count, uintptr_t base) {
  segment->variables = reallocate(segment->variables, segment->count + count + 1, sizeof(struct range));
  for (const ElfW(Sym) *each = symbols; each < symbols + count; each++) {
    struct range range = range_from(base + each->st_value, 0, (int64_t)each->st_size);
    if (ELF64_ST_TYPE(each->st_info) == STT_OBJECT && overlap(range, segment->range))
      segment->variables[segment->count++] = common(range, segment->range);
  }
}

/* The file may have been replaced since it was loaded, so its program headers must match. */
static void read_symbols(struct segment *segment, const struct dl_phdr_info *loaded, const char *file,
                         size_t size) {
  const ElfW(Ehdr) *header = (const void *)file;
  size_t headers = loaded->dlpi_phnum * sizeof(ElfW(Phdr));
  if (size < sizeof *header || !fits(header->e_phoff, headers, size) ||
      memcmp(file + header->e_phoff, loaded->dlpi_phdr, headers) ||
      !fits(header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)), size))
    return;
  const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
  for (const ElfW(Shdr) *each = sections; each < sections + header->e_shnum; each++)
    if ((each->sh_type == SHT_SYMTAB || each->sh_type == SHT_DYNSYM) && fits(each->sh_offset, each->sh_size, size))
      add_variables(segment, (const void *)(file + each->sh_offset), each->sh_size / sizeof(ElfW(Sym)),
                    loaded->dlpi_addr);
}

/* Symbols that overlap name one object. */
static void put_in_order(struct segment *segment) {
  size_t kept = 0;
  if (segment->count)
    qsort(segment->variables, segment->count, sizeof(struct range), by_start);
  for (const struct range *each = segment->variables; each < segment->variables + segment->count; each++)
    if (kept && each->start < segment->variables[kept - 1].end)
      segment->variables[kept - 1].end = MAX(segment->variables[kept - 1].end, each->end);
    else
      segment->variables[kept++] = *each;
  segment->count = kept;
}

static void add_segment(const struct dl_phdr_info *loaded, struct range range) {
  struct segment *segment = allocate(1, sizeof *segment);
  *segment = (struct segment){.range = range, .next = segments};
  segments = segment;
  struct stat facts;
  int fd = open(*loaded->dlpi_name ? loaded->dlpi_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return;
  size_t size = fstat(fd, &facts) ? 0 : (size_t)facts.st_size;
  void *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (file == MAP_FAILED)
    return;
  read_symbols(segment, loaded, file, size);
  munmap(file, size);
  put_in_order(segment);
}

struct range loaded_segment(const struct dl_phdr_info *module, size_t k) {
  const ElfW(Phdr) *header = &module->dlpi_phdr[k];
  return range_from(module->dlpi_addr + header->p_vaddr, 0, header->p_type == PT_LOAD ? (int64_t)header->p_memsz : 0);
}

static int add_segment_if_it_has(struct dl_phdr_info *loaded, size_t size, void *address) {
  (void)size;
  for (size_t k = 0; k < loaded->dlpi_phnum; k++) {
    struct range range = loaded_segment(loaded, k);
    if (has(range, (uintptr_t)address)) {
      add_segment(loaded, range);
      return true;
    }
  }
  return false;
}

static const struct segment *known_segment(uintptr_t address) {
  const struct segment *segment = segments;
  while (segment && !has(segment->range, address))
    segment = segment->next;
  return segment;
}

/* The variable that holds the byte, or else the gap between those that have symbols. */
static struct range part_of(const struct segment *segment, uintptr_t address) {
  size_t low = 0, high = segment->count;
  while (low < high)
    if (segment->variables[(low + high) / 2].end <= address)
      low = (low + high) / 2 + 1;
    else
      high = (low + high) / 2;
  if (low < segment->count && has(segment->variables[low], address))
    return segment->variables[low];
  return (struct range){low ? segment->variables[low - 1].end : segment->range.start,
                        low < segment->count ? segment->variables[low].start : segment->range.end};
}

/* The frames of this function's callers. */
static struct range live_stack(void) {
  static __thread struct range stack;
  pthread_attr_t attributes;
  void *start;
  size_t size;
  if (!stack.end && !pthread_getattr_np(pthread_self(), &attributes)) {
    if (!pthread_attr_getstack(&attributes, &start, &size))
      stack = range_from((uintptr_t)start, 0, (int64_t)size);
    pthread_attr_destroy(&attributes);
  }
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  return has(stack, here) ? (struct range){here, stack.end} : (struct range){0, 0};
}

bool is_on_stack(uintptr_t address) { return has(live_stack(), address); }

/* Unlike a library, it is never unloaded. */
static struct range program;

static int note_program(struct dl_phdr_info *loaded, size_t size, void *unused) {
  (void)size, (void)unused;
  for (size_t k = 0; k < loaded->dlpi_phnum; k++)
    program = hull(program, loaded_segment(loaded, k));
  return true; /* the program comes first */
}

__attribute__((constructor)) static void find_program(void) { dl_iterate_phdr(note_program, NULL); }

bool is_on_live_page(uintptr_t address) {
  return has(program, address) || heap_has_edge_near(address) || is_on_stack(address);
}

struct range object_at(uintptr_t address) {
  const struct segment *segment = known_segment(address);
  if (segment)
    return part_of(segment, address);
  if (has(live_stack(), address))
    return (struct range){0, 0};
  struct range block = heap_block_at(address);
  return is_empty(block) && dl_iterate_phdr(add_segment_if_it_has, (void *)address) ? part_of(segments, address)
                                                                                    : block;
}

struct range named_object_at(uintptr_t address) {
  struct range object = object_at(address);
  const struct segment *segment = known_segment(address);
  bool is_gap = segment && !bsearch(&object, segment->variables, segment->count, sizeof object, by_start);
  return is_gap ? (struct range){0, 0} : object;
}

bool is_unbroken(struct range range) {
  if (covers(program, range) || covers(live_stack(), range) || covers(heap_block_at(range.start), range))
    return true;
  uintptr_t first = range.start & -(uintptr_t)sysconf(_SC_PAGESIZE);
  return may_read(range) && !msync((void *)first, range.end - first, MS_ASYNC);
}

static struct range pages_around(uintptr_t address) {
  FILE *table = may_read(range_from(address, 0, 1)) ? fopen("/proc/self/maps", "re") : NULL;
  struct range range = {0, 0};
  char reads = 0;
  while (table && !has(range, address) &&
         fscanf(table, "%" SCNxPTR "-%" SCNxPTR " %c%*[^\n]", &range.start, &range.end, &reads) == 3)
    ;
  if (table)
    fclose(table);
  return has(range, address) && reads == 'r' ? range : (struct range){0, 0};
}

struct range allocation_around(uintptr_t pointer) {
  struct range found = object_at(pointer);
  if (!is_empty(found))
    return found;
  if (has(live_stack(), pointer))
    return live_stack();
  /* Between two blocks, it is the end of one, or the `block - 1` of an array that counts from 1. */
  struct range below = heap_block_at(pointer - sizeof(long)), above = heap_block_at(pointer + sizeof(long));
  return is_empty(above) ? pages_around(pointer) : (struct range){below.end ? below.start : pointer, above.end};
}

bool allocation_watch(struct range allocation) {
  if (known_segment(allocation.start) || allocation.end == live_stack().end)
    return true;
  struct range last = heap_block_at(allocation.end - 1);
  struct range first = last.start == allocation.start ? last : heap_block_at(allocation.start);
  heap_watch(first);
  heap_watch(last);
  return last.end == allocation.end && last.start <= MAX(first.end, allocation.start) + 2 * sizeof(long);
}
