#include "batch/arena.h"

#include "base/util.h"

void arena_init(struct arena *arena, size_t bytes)
{
    list_init(&arena->claims);
    arena->latest = &arena->claims;
    arena->bytes = bytes;
}

static const struct arena_claim *claim_at(const struct arena *arena, const struct list *link)
{
    return link == &arena->claims ? NULL : CONTAINER_OF(link, struct arena_claim, link);
}

bool arena_claim(struct arena *arena, struct arena_claim *claim, size_t bytes)
{
    struct list *link = arena->latest;

    do {
        const struct arena_claim *before = claim_at(arena, link);
        const struct arena_claim *after = claim_at(arena, link->next);
        size_t start = before ? before->offset + before->bytes : 0;

        link = link->next;
        if ((after ? after->offset : arena->bytes) - start >= bytes) {
            *claim = (struct arena_claim){.offset = start, .bytes = bytes};
            list_init(&claim->link);
            list_append(link, &claim->link);
            arena->latest = &claim->link;
            return true;
        }
    } while (link != arena->latest);
    return false;
}

void arena_release(struct arena *arena, struct arena_claim *claim)
{
    if (arena->latest == &claim->link)
        arena->latest = claim->link.prev;
    list_remove(&claim->link);
}
