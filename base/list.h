/* An intrusive circular list. A link that is in no list points at itself. */
#ifndef SUMFS_BASE_LIST_H
#define SUMFS_BASE_LIST_H

#include <stdbool.h>

struct list {
    struct list *prev, *next;
};

#define list_for_each(link, head)                                                                  \
    for (struct list * (link) = (head)->next; (link) != (head); (link) = (link)->next)

static inline void list_init(struct list *list)
{
    list->prev = list->next = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_remove(struct list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    list_init(link);
}

/* Moves link from whichever list it is in to the end of head's. */
static inline void list_append(struct list *head, struct list *link)
{
    list_remove(link);
    link->prev = head->prev;
    link->next = head;
    head->prev->next = link;
    head->prev = link;
}

#endif
