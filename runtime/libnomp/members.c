/* Members of a struct, or rows of an array, may be mapped one by one, while a kernel takes one block.

   For the launch, the block is put together from the members' device copies and the host's other bytes. */
#include "check.h"
#include "directives.h"

bool members_are_mapped;

/* The range with all the mappings that it touches, or nothing if it need not be put together. */
static struct range block_around(struct range range) {
  struct range block = range, rest = range;
  bool has_member = false;
  for (const struct mapping *each; (each = mapping_lowest(rest)); rest.start = each->host.end) {
    has_member |= each->is_member;
    block = (struct range){MIN(block.start, each->host.start), MAX(block.end, each->host.end)};
  }
  return has_member && !mapping_holding(range) && host_has(block) ? block : (struct range){0, 0};
}

static int gather(struct mapping *block, const struct hidden *parts) {
  TRY(mapping_transfer(block, block->host, NOMP_TO));
  for (; parts; parts = parts->next) {
    const struct mapping *part = parts->mapping;
    TRY(device_copy(place_of(block, part->host.start), part->first, part->host.end - part->host.start));
  }
  return 0;
}

static int scatter(const struct mapping *block, const struct hidden *parts) {
  size_t size = block->host.end - block->host.start;
  char *host = (char *)block->host.start, *after = allocate(size, 1);
  int status = device_read(after, block->first, size);
  for (; parts && !status; parts = parts->next) {
    struct mapping *part = parts->mapping;
    size_t at = part->host.start - block->host.start, bytes = part->host.end - part->host.start;
    status = device_write(part->first, after + at, bytes, true);
    part->version++;
    memcpy(after + at, host + at, bytes);
  }
  for (size_t k = 0; k < size && !status; k++)
    if (host[k] != after[k])
      host[k] = after[k];
  free(after);
  return status;
}

int with_whole_structs(const struct directive_launch *launch, size_t k,
                       int (*run)(const struct directive_launch *)) {
  const struct signature *signature = &launch->kernel->signature;
  struct range range = {0, 0};
  for (; k < signature->count && is_empty(range); k++)
    range =
        block_around(parameter_reach(launch->kernel, k, (uintptr_t)launch->arguments[k], launch->sizes[k]));
  if (is_empty(range))
    return run(launch);
  struct hidden *parts = NULL;
  struct mapping *block;
  for (struct mapping *part; (part = mapping_overlapping(range)); mapping_hide(part, &parts))
    forgo_checks(part);
  int status = mapping_create_mixed(signature->parameters[k - 1].label, range, &block);
  if (!status) {
    block->is_member = true;
    forgo_checks(block);
    mapping_link(block, (uintptr_t)launch->arguments[k - 1]);
    status = gather(block, parts);
    uint64_t version = block->version;
    status = status ? status : with_whole_structs(launch, k, run);
    status = status || block->version == version ? status : scatter(block, parts);
    mapping_drop(block);
  }
  mappings_reveal(parts);
  return status;
}
