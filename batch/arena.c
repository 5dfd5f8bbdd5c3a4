#include "batch/arena.h"

#include "base/util.h"

void arena_init(struct arena *arena, size_t bytes)
{
    list_init(&arena->claims);
    arena->latest = &arena->claims;
    arena->bytes = bytes;
}

/* The gap after a link of the list, whose head stands for both ends of the range. */
static size_t gap_start(const struct arena *arena, const struct list *link)
{
    if (link == &arena->claims)
        return 0;

    const struct arena_claim *claim = CONTAINER_OF(link, struct arena_claim, link);
    return claim->offset + claim->bytes;
}

static size_t gap_end(const struct arena *arena, const struct list *link)
{
    if (link->next == &arena->claims)
        return arena->bytes;
    return CONTAINER_OF(link->next, struct arena_claim, link)->offset;
}

bool arena_claim(struct arena *arena, struct arena_claim *claim, size_t bytes)
{
    struct list *link = arena->latest;

    while (gap_end(arena, link) - gap_start(arena, link) < bytes) {
        link = link->next;
        if (link == arena->latest)
            return false;
    }
    *claim = (struct arena_claim){.offset = gap_start(arena, link), .bytes = bytes};
    list_init(&claim->link);
    list_append(link->next, &claim->link);
    arena->latest = &claim->link;
    return true;
}

void arena_release(struct arena *arena, struct arena_claim *claim)
{
    if (arena->latest == &claim->link)
        arena->latest = claim->link.prev;
    list_remove(&claim->link);
}
